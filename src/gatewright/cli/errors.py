"""Words the library's errors for the command line.

The library's messages and hints name Python parameters. The tables here replace them with flags, by error code.
"""

import re
from collections.abc import Callable, Iterable

from gatewright.cli.exit_status import FAILURE, SUCCESS
from gatewright.cli.rendering.output import print_error
from gatewright.engine.reuse import StaleResults
from gatewright.errors import GatewrightError, Refused
from gatewright.redaction import redact_environment_secrets

_SHEET_HINT = "Select one with --sheet NAME."
_EXPECTED_COLUMN_HINT = "Name a column expected_NAME, or pass --expect NAME=COLUMN or --scorer."
_STALE_EFFECTS_HINT = "Rows that have had an effect run again only with --repeat-effects."

HINTS_BY_CODE = {
    # Graphs and the store
    "model_name_as_role": 'Name a role, such as model="fast", and set it in gatewright.toml or --model fast=MODEL.',
    "graph_not_loadable": "Name the graph with --target.",
    "store_not_found": "Run a graph first, or name an existing store with --db.",
    "not_a_store": "Name another store with --db.",
    "store_not_writable": "Make the file and its directory writable, or name another store with --db.",
    "postgresql_required": "Pass its URL with --db, or set db in gatewright.toml.",
    "invalid_temporal_address": "Pass --temporal HOST:PORT, or set TEMPORAL_ADDRESS.",
    "listen_failed": "Pass another --port, or 0 for any free port.",
    # Input files
    "column_not_found": "Add the column, or name the column to read with --map FIELD=COLUMN.",
    "ambiguous_column": "Select one with --map FIELD=COLUMN.",
    "mapped_field_not_found": "Write --map FIELD=COLUMN.",
    "ambiguous_date_order": "Set the order with --dates dmy or --dates mdy.",
    "ambiguous_decimal_mark": "Set the decimal mark with --decimal . or --decimal ,",
    "ambiguous_sheet": _SHEET_HINT,
    "sheet_not_found": _SHEET_HINT,
    "invalid_encoding": "Save it as UTF-8, or set its encoding: --encoding cp1252 for Excel on Windows.",
    "invalid_workbook": "Save it again as .xlsx with no password, or set --format if it has another format.",
    # Runs, reviews and dead letters
    "stale_results": (
        "Pass --keep to use those results, --again to run the rows again and reuse each reply whose request is "
        "unchanged, or --fresh to reuse nothing."
    ),
    "effect_would_repeat": "To repeat the effects, add --repeat-effects. To use the stored results, pass --keep.",
    "run_not_found": "`gatewright runs list` shows the runs in the store.",
    "run_already_replaced": "Fork the run that replaced it, or omit --replace.",
    "fork_repeats_effect": "Fork from a later step with --at, or pass --repeat-effects.",
    "fork_effect_conflict": "Continue with that run, or pass --repeat-effects.",
    "redrive_repeats_effect": "Dismiss it, or fork the run with --repeat-effects.",
    "review_not_found": "`gatewright review list` shows the open reviews.",
    "edit_requires_happened": "To record the edit as the effect's result, pass --happened.",
    "dead_letter_not_found": "`gatewright dead list` shows the open dead letters.",
    # Evaluations
    "gate_has_no_score": "Return a score with each verdict, such as gw.Accept(score=0.9), or omit --max-false-pass.",
    "evaluation_needs_graph": "To measure a gate, use `gatewright calibrate`.",
    "not_a_gate": "Name a @gw.gate or a gw.judge. To measure a graph, use `gatewright eval`.",
    "effect_not_found": "Name an effect in --stand-in EFFECT=file.py:name.",
    "scorer_not_found": "Pass one of those names to --scorer, or file.py:name.",
    "corpus_required": "Pass --corpus, or name your own graphs as file.py:name.",
    "rung_not_found": "Pass one of those names, or file.py:name.",
    "no_expected_columns": _EXPECTED_COLUMN_HINT,
    "unmatched_expected_column": _EXPECTED_COLUMN_HINT,
    "unknown_expectation_name": "Use one of those names in --expect NAME=COLUMN.",
    "expected_column_not_found": "Name an existing column with --expect NAME=COLUMN.",
    "label_column_not_found": "Name an existing column with --label.",
    "ambiguous_field_name": "Rename the columns, or pass --map TYPE.FIELD=COLUMN for each field.",
    "unused_map_field": "Correct or remove that field in --map.",
    # The knowledge graph
    "unmapped_date_column": "Read it with --map start=COLUMN or --map end=COLUMN, or rename the column.",
    "episode_not_found": "`gatewright kg facts --history` shows the episodes of each fact.",
    "entity_not_merged": "`gatewright kg aliases` shows the merged entities.",
    "ontology_conflict": "Keep the declarations that the stored claims use, or load into another store with --db.",
}
"""Replaces `error.hint`."""

MESSAGES_BY_CODE = {
    "conflicting_reuse_options": "--keep uses the stored results, and --again or --fresh replaces them. Pass only one.",
    "repeat_effects_without_rerun": "--repeat-effects requires --again, --fresh or --corrected.",
    "history_with_as_of": "--history selects the facts of all times. Pass either --history or --as-of.",
}
"""Replaces both `error.message` and `error.hint`, for errors that are only about a combination of options."""

PARAMETERS_BY_CODE = {
    "invalid_pass_rate": ("pass_rate",),
    "invalid_repeats": ("repeats",),
    "invalid_error_limit": ("max_false_pass", "max_false_reject"),
    "max_false_pass_required": ("max_false_pass", "max_false_reject"),
    "invalid_date": ("as_of", "known_at"),
    "ambiguous_date": ("as_of", "known_at"),
    "invalid_argument": ("max_chars",),
}
"""The parameters that `error.message` names. Each is shown as its flag, so that the message keeps the invalid value."""


def format_error(error: GatewrightError) -> str:
    """Return the cause and the fix of `error` in terms of flags, with secrets redacted."""
    if error.code in MESSAGES_BY_CODE:
        return MESSAGES_BY_CODE[error.code]
    message = error.message
    for parameter in PARAMETERS_BY_CODE.get(error.code, ()):
        message = re.sub(rf"\b{parameter}\b", f"--{parameter.replace('_', '-')}", message)
    hint = HINTS_BY_CODE.get(error.code, error.hint)
    if isinstance(error, StaleResults) and error.has_effects:
        hint = f"{hint} {_STALE_EFFECTS_HINT}"
    return redact_environment_secrets(f"{message} {hint}" if hint else message)


def format_os_error(error: OSError) -> str:
    """Return the cause and the fix of a failed file operation."""
    cause = error.strerror or error
    if error.filename:
        return f"{error.filename} cannot be used: {cause}. Check the path and its permissions."
    return f"The output or a temporary file cannot be used: {cause}. Free some disk space, or set TMPDIR."


def apply_to_each_id(ids: Iterable[str], action: Callable[[str], None]) -> int:
    """Call `action` with each of `ids`, and return the exit status. A `Refused` error is printed and stops no other."""
    exit_status = SUCCESS
    for object_id in ids:
        try:
            action(object_id)
        except Refused as error:
            print_error(format_error(error))
            exit_status = FAILURE
    return exit_status

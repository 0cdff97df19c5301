"""The arguments and options that several commands share. A command annotates its parameter with one of these types."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter, validators

from gatewright.errors import UsageError
from gatewright.files import ReadOptions
from gatewright.types import UNLIMITED, Budget
lazy from gatewright.graph.nodes.function import DEFAULT_ROLE

DEFAULT_TABLE_LIMIT = 50
_NON_NEGATIVE = validators.Number(gte=0, lt=2**62)
_POSITIVE = validators.Number(gte=1, lt=2**31)
_ROLE_PREFIX_PATTERN = re.compile(r"[^:=]*=")
"""A model's name may contain `=`, but only after the colon that follows its provider."""

TargetArgument = Annotated[str, Parameter(help="The graph: file.py:name, module:name, or a built-in workflow's name.")]
InputFileArgument = Annotated[
    str,
    Parameter(help="A CSV, TSV, JSON, JSON Lines or xlsx file, a directory of documents, or - for standard input."),
]

DbOption = Annotated[
    str | None,
    Parameter(
        name="--db", metavar="STORE", help="The store: a path or a PostgreSQL URL. Defaults to .gatewright/store.db."
    ),
]
JsonOption = Annotated[bool, Parameter(name="--json", help="Print one JSON object per line, and nothing else.")]
VerboseOption = Annotated[
    bool, Parameter(name=("--verbose", "-v"), help="Show every run in full, even in a batch of more than 20 rows.")
]
ModelOption = Annotated[
    list[str] | None,
    Parameter(
        name="--model",
        json_list=False,
        metavar="[ROLE=]MODEL",
        help="The model for a role. Without ROLE, the model for the default role.",
    ),
]
TargetOption = Annotated[
    list[str] | None,
    Parameter(
        name="--target",
        json_list=False,
        metavar="TARGET",
        help="The graph's current location, if it differs from the one that its runs recorded.",
    ),
]
ConcurrencyOption = Annotated[
    int, Parameter(name="--concurrency", help="The number of concurrent runs.", show_default=True, validator=_POSITIVE)
]
BatchConcurrencyOption = Annotated[
    int | None,
    Parameter(
        name="--concurrency",
        help="The number of concurrent runs. Defaults to 32, or 1,000 with --temporal.",
        validator=_POSITIVE,
    ),
]
TemporalOption = Annotated[
    str | None,
    Parameter(name="--temporal", metavar="HOST:PORT", help="Execute the runs on the workers of this Temporal server."),
]
ExportPathOption = Annotated[
    Path | None,
    Parameter(
        name=("--output", "-o"), help="The .csv, .tsv, .jsonl or .xlsx file to write. Without it, print JSON Lines."
    ),
]
GraphFilterOption = Annotated[str | None, Parameter(name="--graph", metavar="NAME", help="Filter by graph name.")]
NodeFilterOption = Annotated[str | None, Parameter(name="--node", metavar="NAME", help="Filter by node name.")]
RunFilterOption = Annotated[str | None, Parameter(name="--run", metavar="ID", help="Filter by run id.")]
LimitOption = Annotated[
    int | None,
    Parameter(
        name="--limit",
        help=f"The maximum number to list. Defaults to {DEFAULT_TABLE_LIMIT}, or to no limit with --json.",
        validator=_POSITIVE,
    ),
]


@Parameter(name="*", group=Group("Reading files", sort_key=1))
@dataclass(frozen=True, kw_only=True)
class InputFileOptions:
    """The flags that control how an input file is parsed."""

    map: Annotated[
        list[str] | None,
        Parameter(json_list=False, metavar="FIELD=COLUMN", help="Read a field from a column with a different name."),
    ] = None
    dates: Annotated[
        Literal["dmy", "mdy"] | None, Parameter(help="The order of day and month in a date such as 03/04/2026.")
    ] = None
    decimal: Annotated[
        str | None, Parameter(metavar="MARK", help="The decimal mark in a number such as 1,234: a point or a comma.")
    ] = None
    sheet: Annotated[str | None, Parameter(metavar="NAME", help="The sheet of a workbook to read.")] = None
    encoding: Annotated[
        str | None, Parameter(metavar="NAME", help="The encoding of a file that is not Unicode, such as cp1252.")
    ] = None
    format: Annotated[
        Literal["csv", "tsv", "json", "jsonl", "xlsx"] | None,
        Parameter(help="The file's format, if its suffix does not identify it."),
    ] = None

    def build_read_options(self) -> ReadOptions:
        return ReadOptions(
            map=parse_assignments(self.map or (), "--map", "FIELD=COLUMN"),
            dates=self.dates,
            decimal=self.decimal,  # type: ignore[arg-type]  # `ReadOptions` validates it.
            sheet=self.sheet,
            encoding=self.encoding,
            format=self.format,
        )


@Parameter(name="*", group=Group("Budgets", sort_key=2))
@dataclass(frozen=True, kw_only=True)
class BudgetOptions:
    """The flags that cap the spend of a batch and of each of its runs."""

    max_calls: Annotated[
        int | None, Parameter(help="Pause the batch at this many requests.", validator=_NON_NEGATIVE)
    ] = None
    max_tokens: Annotated[
        int | None, Parameter(help="Pause the batch at this many tokens.", validator=_NON_NEGATIVE)
    ] = None
    max_cost: Annotated[float | None, Parameter(help="Pause the batch at this cost in US dollars.")] = None
    max_run_calls: Annotated[
        int | None, Parameter(help="Pause a run at this many requests.", validator=_NON_NEGATIVE)
    ] = None
    max_run_tokens: Annotated[
        int | None, Parameter(help="Pause a run at this many tokens.", validator=_NON_NEGATIVE)
    ] = None
    max_run_cost: Annotated[float | None, Parameter(help="Pause a run at this cost in US dollars.")] = None
    no_budget: Annotated[bool, Parameter(help="Remove the caps that an earlier command set for these rows.")] = False

    def build_batch_budget(self) -> Budget | None:
        return self._build_budget(self.max_calls, self.max_tokens, self.max_cost)

    def build_run_budget(self) -> Budget | None:
        return self._build_budget(self.max_run_calls, self.max_run_tokens, self.max_run_cost)

    def _build_budget(self, calls: int | None, tokens: int | None, cost: float | None) -> Budget | None:
        """Return None, which keeps the stored caps, if no flag was passed."""
        budget = Budget(calls=calls, tokens=tokens, cost=cost)
        if self.no_budget and budget != UNLIMITED:
            raise UsageError("--no-budget removes every cap, and a --max option sets one.", hint="Pass only one.")
        return budget if self.no_budget or budget != UNLIMITED else None


DEFAULT_FILE_OPTIONS = InputFileOptions()
DEFAULT_BUDGET_OPTIONS = BudgetOptions()


def build_batch_options(concurrency: int | None, budget_options: BudgetOptions) -> dict[str, Any]:
    """Return the keyword arguments that every `Engine` method that creates a batch accepts."""
    options = {"budget": budget_options.build_batch_budget(), "run_budget": budget_options.build_run_budget()}
    return options if concurrency is None else {**options, "concurrency": concurrency}


def resolve_limit(limit: int | None, *, as_json: bool) -> int | None:
    """Return the value of `--limit`, or its default."""
    return limit or (None if as_json else DEFAULT_TABLE_LIMIT)


def parse_models(model_specs: Sequence[str] | None) -> dict[str, str]:
    """Return the values of `--model` as model names by role."""
    assignments = [spec if _ROLE_PREFIX_PATTERN.match(spec) else f"{DEFAULT_ROLE}={spec}" for spec in model_specs or ()]
    return parse_assignments(assignments, "--model", "[ROLE=]MODEL")


def parse_assignments(assignments: Sequence[str], flag: str, syntax: str) -> dict[str, str]:
    """Parse the `NAME=VALUE` values of a repeatable option. `flag` and `syntax` appear in error messages."""
    values_by_name: dict[str, str] = {}
    for assignment in assignments:
        name, _, value = (part.strip() for part in assignment.partition("="))
        if not name or not value:
            raise UsageError(f"{flag} takes {syntax}, got {assignment!r}.")
        if values_by_name.setdefault(name, value) != value:
            raise UsageError(f"{flag} sets {name} to both {values_by_name[name]} and {value}.", hint="Pass only one.")
    return values_by_name

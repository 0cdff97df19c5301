"""Registers the commands, dispatches to them, and converts exceptions to exit statuses."""

import gc
import io
import sys
from collections.abc import Sequence
from typing import NamedTuple
lazy from importlib.metadata import version

from cyclopts import App, CycloptsError, Group, Parameter

from gatewright.cli.exit_status import BROKEN_PIPE, FAILURE, INTERRUPTED, SUCCESS, USAGE_ERROR
from gatewright.errors import GatewrightError, Refused
from gatewright.redaction import redact_process_errors
lazy from gatewright.cli.errors import format_error, format_os_error
lazy from gatewright.cli.rendering.output import print_error, print_note, reserve_stdout_for_json
lazy from gatewright.cli.signals import INTERRUPTED_MESSAGE, SignalInterrupt, enable_forced_exit
lazy from gatewright.output_streams import discard_output, get_disconnected_descriptors, is_disconnected_output_error

_GC_THRESHOLD = 50_000
"""At the default threshold, the garbage collector repeatedly traverses the objects of the providers' SDKs."""
_HELP_FLAGS = frozenset({"--help", "-h"})


class CommandEntry(NamedTuple):
    """A top-level command. `import_path` is `module:attribute`, relative to `gatewright.cli.commands`."""

    name: str
    import_path: str
    summary: str


COMMANDS_BY_GROUP = {
    "Build": [
        CommandEntry("init", "init:create_project", "Create a starter graph with sample inputs and tests."),
        CommandEntry("check", "check:check_graph", "Run a graph's static checks, and show the bounds on its calls."),
        CommandEntry("draw", "draw:draw_graph", "Draw a graph as Mermaid or SVG."),
        CommandEntry("doctor", "doctor:diagnose_setup", "Check the installation, the store and each configured model."),
    ],
    "Run": [
        CommandEntry("run", "run:run_graph", "Run a graph on each row of a file. Repeat the command to resume."),
        CommandEntry("resume", "resume:resume_runs", "Continue the runs that have not ended."),
        CommandEntry("worker", "worker:start_worker", "Execute the runs that a Temporal server assigns."),
    ],
    "Manage": [
        CommandEntry("runs", "runs:app", "List, show, cancel, fork and prune runs, and show their statistics."),
        CommandEntry("review", "review:app", "Decide open reviews. With no subcommand, prompt for each one."),
        CommandEntry("dead", "dead:app", "List, redrive, dismiss and export dead letters."),
        CommandEntry("console", "console:serve_console", "Serve the web console and the HTTP API."),
    ],
    "Evaluate": [
        CommandEntry("eval", "evaluation:evaluate_graph", "Measure a graph's pass rate and cost on a golden set."),
        CommandEntry("ladder", "evaluation:compare_rungs", "Find the simplest design that reaches a pass rate."),
        CommandEntry("calibrate", "evaluation:calibrate_gate", "Measure a gate's error rates against labels."),
    ],
    "Knowledge": [CommandEntry("kg", "kg.app:app", "Build and query a temporal knowledge graph.")],
}


def build_app() -> App:
    """Return the cyclopts application. No command's module is imported yet, so that `--help` starts quickly."""
    app = App(
        name="gatewright",
        help="Typed, checked, durable LLM workflow graphs with quality gates.",
        help_format="plaintext",
        version=_get_version,
        default_parameter=Parameter(negative=(), show_default=False),
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    for title, entries in COMMANDS_BY_GROUP.items():
        group = Group.create_ordered(title)
        for index, entry in enumerate(entries):
            import_path = f"gatewright.cli.commands.{entry.import_path}"
            app.command(import_path, name=entry.name, help=entry.summary, group=group, sort_key=index)
    app["--help"].group = app["--version"].group = Group.create_ordered("Options")
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a `gatewright` command.

    Args:
        arguments: The command-line arguments, without the program's name. If None, `sys.argv` is used, and the command
            may change process-wide state, such as the settings of the garbage collector.

    Returns:
        The exit status: 1 for a refused action, 2 for a usage error, and otherwise the status of the command.
    """
    owns_process = arguments is None
    tokens = list(sys.argv[1:] if arguments is None else arguments)
    if owns_process:
        gc.set_threshold(_GC_THRESHOLD)
        redact_process_errors()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        exit_status = _dispatch_command(tokens, owns_process=owns_process)
        sys.stdout.flush()
    except OSError as error:
        if not _is_output_closed(error):
            raise
        # The interpreter flushes the streams again at exit, and would report the same error.
        discard_output([sys.stdout.fileno(), *get_disconnected_descriptors()])
        return BROKEN_PIPE
    return exit_status


def _dispatch_command(tokens: list[str], *, owns_process: bool) -> int:
    app = build_app()
    if tokens in ([], ["--help"], ["-h"], ["--version"]):
        return int(app(tokens) or SUCCESS)
    try:
        if owns_process:
            enable_forced_exit()
            # Import the command, then exempt everything imported so far from garbage collection. This must happen
            # before the user's code is loaded, because its objects may need to be finalized.
            app.parse_commands(tokens)
            gc.freeze()
        if "--json" in tokens and _HELP_FLAGS.isdisjoint(tokens):
            with reserve_stdout_for_json():
                return _call_command(app, tokens)
        return _call_command(app, tokens)
    except CycloptsError as error:
        error.verbose = False
        command = " ".join(["gatewright", *app.parse_commands(tokens)[0]])
        print_error(f"{error}\nSee `{command} --help`.")
        return USAGE_ERROR
    except GatewrightError as error:
        print_error(format_error(error))
        return FAILURE if isinstance(error, Refused) else USAGE_ERROR
    except OSError as error:
        if _is_output_closed(error):
            raise
        print_error(format_os_error(error))
        return USAGE_ERROR
    except KeyboardInterrupt as interrupt:
        print_note(INTERRUPTED_MESSAGE)
        return interrupt.exit_status if isinstance(interrupt, SignalInterrupt) else INTERRUPTED


def _call_command(app: App, tokens: list[str]) -> int:
    return int(app(tokens, exit_on_error=False, print_error=False) or SUCCESS)


def _is_output_closed(error: OSError) -> bool:
    return isinstance(error, BrokenPipeError) or is_disconnected_output_error(error)


def _get_version() -> str:
    return version("gatewright")

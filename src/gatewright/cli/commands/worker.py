"""`gatewright worker`: executes the runs that a Temporal server assigns."""

from typing import Annotated

from cyclopts import Parameter, validators

from gatewright.cli.engine_factory import open_engine
from gatewright.cli.options import DbOption, ModelOption, TargetArgument
from gatewright.cli.rendering.output import print_note
from gatewright.cli.targets import load_graph


def start_worker(
    target: TargetArgument,
    /,
    *more_targets: Annotated[str, Parameter(help="More graphs to serve.")],
    temporal: Annotated[
        str | None, Parameter(metavar="HOST:PORT", help="The Temporal server. Defaults to Temporal's own settings.")
    ] = None,
    db: DbOption = None,
    model_specs: ModelOption = None,
    concurrency: Annotated[
        int,
        Parameter(
            help="The number of concurrent runs for each graph.",
            show_default=True,
            validator=validators.Number(gte=1, lte=10_000),
        ),
    ] = 32,
) -> None:
    """Execute the runs that a Temporal server assigns. SIGTERM or Ctrl-C stops it after the steps in flight."""
    # Imported here so that `--help` works without the extra, and a missing extra is reported before a store is created.
    from gatewright.distributed import Worker

    graphs = [load_graph(graph_target) for graph_target in (target, *more_targets)]
    graph_names = ", ".join(graph.name for graph in graphs)
    with open_engine(db, model_specs, create=True) as engine:
        worker = Worker(engine, graphs, temporal=temporal, concurrency=concurrency)
        worker.run(lambda: print_note(f"Serving {graph_names} from {engine.database.name}."))
    print_note("Drained.")

"""Creates the `Engine` that a command's options describe."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gatewright.cli.options import parse_models
from gatewright.cli.rendering.output import print_note
from gatewright.cli.targets import load_graph
from gatewright.engine.engine import Engine
from gatewright.models.settings import load_settings
lazy from gatewright.distributed import Engine as DistributedEngine
lazy from gatewright.knowledge import Knowledge, Ontology


def open_engine(
    db: str | None,
    model_specs: Sequence[str] | None = None,
    *,
    create: bool = False,
    targets: Sequence[str] | None = None,
    temporal: str | None = None,
) -> Engine:
    """Return an engine for the values of `--db`, `--model`, `--target` and `--temporal`.

    Only a command that starts new work passes `create=True`, so that a mistyped `--db` creates no empty store.
    """
    graphs = [load_graph(target) for target in targets or ()]
    options: dict[str, Any] = {"models": parse_models(model_specs), "graphs": graphs, "create": create}
    location = load_settings().store_location if db is None else db
    # If `location` is a URL, this path exists neither before nor after the store is opened.
    store_path = os.path.expanduser(location)
    did_store_exist = os.path.exists(store_path)
    if temporal is None:
        engine = Engine(location, **options)
    else:
        engine = DistributedEngine(location, temporal=temporal, **options)
    if not did_store_exist and os.path.exists(store_path):
        print_note(f"Created a new store at {Path(store_path).absolute()}.")
    return engine


@contextmanager
def open_knowledge(
    db: str | None, model_specs: Sequence[str] | None = None, *, ontology_path: Path | None = None, create: bool = False
) -> Iterator[Knowledge]:
    """Yield the store's knowledge graph. The ontology is loaded first, so that an invalid one creates no store."""
    ontology = Ontology.load(ontology_path) if ontology_path else None
    with open_engine(db, model_specs, create=create) as engine:
        yield Knowledge(engine, ontology)

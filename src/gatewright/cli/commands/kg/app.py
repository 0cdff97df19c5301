"""Registers the subcommands of `gatewright kg`, in the order in which `--help` lists them."""

from collections.abc import Callable

from cyclopts import App

from gatewright.cli.commands.kg import entities, facts, ingestion

_COMMANDS_BY_NAME: dict[str, Callable[..., int | None]] = {
    "ingest": ingestion.ingest_episodes,
    "add": ingestion.add_claims,
    "facts": facts.list_facts,
    "ask": facts.ask_question,
    "retract": ingestion.retract_episode,
    "restore": ingestion.restore_episode,
    "search": entities.search_entities,
    "merges": entities.list_merge_proposals,
    "merge": entities.merge_entities,
    "keep-apart": entities.reject_merge,
    "unmerge": entities.unmerge_entity,
    "alias": entities.add_alias,
    "aliases": entities.list_aliases,
    "export": facts.export_facts,
    "ontology": ingestion.show_ontology,
}


def _build_app() -> App:
    kg_app = App(name="kg")
    for index, (name, command) in enumerate(_COMMANDS_BY_NAME.items()):
        kg_app.command(command, name=name, sort_key=index)
    return kg_app


app = _build_app()

"""The `kg` commands that search, merge and alias entities."""

from typing import Annotated

from cyclopts import Parameter

from gatewright.cli.engine_factory import open_knowledge
from gatewright.cli.options import DbOption, JsonOption, LimitOption, resolve_limit
from gatewright.cli.rendering.formatting import format_command
from gatewright.cli.rendering.output import print_json, print_note, print_result
from gatewright.cli.rendering.tables import print_limit_note, print_table
from gatewright.knowledge import Entity

_EntityArgument = Annotated[
    str, Parameter(help="An entity's name, an id from its claims, or the #number that `kg search` shows.")
]
_EntityTypeOption = Annotated[
    str | None, Parameter(name="--type", metavar="NAME", help="The entity type, if the name is ambiguous.")
]


def _format_entity(entity: Entity) -> str:
    return f"{entity.name} (#{entity.id})"


def search_entities(
    text: Annotated[str, Parameter(help="Words from a name, an alias or a quote.")],
    /,
    *,
    limit: Annotated[int, Parameter(help="The maximum number to list.", show_default=True)] = 20,
    db: DbOption = None,
    as_json: JsonOption = False,
) -> None:
    """Search for entities."""
    with open_knowledge(db) as knowledge:
        entities = knowledge.search(text, limit)
    if not entities:
        print_note("No entity matches.")
    elif as_json:
        for entity in entities:
            print_json(entity.model_dump())
    else:
        rows = [
            (_format_entity(entity), entity.type, entity.external_id, ", ".join(entity.aliases)) for entity in entities
        ]
        print_table(["Entity", "Type", "Id", "Aliases*"], rows)


def list_merge_proposals(*, limit: LimitOption = None, db: DbOption = None, as_json: JsonOption = False) -> None:
    """List the pairs of similar names that may be one entity."""
    limit = resolve_limit(limit, as_json=as_json)
    with open_knowledge(db) as knowledge:
        proposals = knowledge.proposals(limit)
    if not proposals:
        print_note("No merge is proposed.")
    elif as_json:
        for proposal in proposals:
            print_json(proposal.model_dump())
    else:
        rows = [
            (_format_entity(proposal.entity), _format_entity(proposal.into), proposal.into.type, proposal.reason)
            for proposal in proposals
        ]
        print_table(["Entity", "Merge into", "Type", "Reason*"], rows)
        print_limit_note(len(proposals), limit, "first")
        first_pair = f"#{proposals[0].entity.id}", f"#{proposals[0].into.id}"
        merge_command = format_command("kg merge", db, *first_pair)
        print_note(f"To decide: {merge_command} or {format_command('kg keep-apart', db, *first_pair)}")


def merge_entities(
    entity: _EntityArgument, into: _EntityArgument, /, *, entity_type: _EntityTypeOption = None, db: DbOption = None
) -> None:
    """Merge the first entity into the second, whose name is kept."""
    with open_knowledge(db) as knowledge:
        knowledge.merge(entity, into, type=entity_type)
    type_arguments = ["--type", entity_type] if entity_type else []
    print_result(f"Merged {entity} into {into}.")
    print_note(f"To undo the merge: {format_command('kg unmerge', db, entity, *type_arguments)}")


def reject_merge(
    entity: _EntityArgument, other: _EntityArgument, /, *, entity_type: _EntityTypeOption = None, db: DbOption = None
) -> None:
    """Reject a proposed merge."""
    with open_knowledge(db) as knowledge:
        knowledge.keep_apart(entity, other, type=entity_type)
    print_result(f"{entity} and {other} remain separate entities.")


def unmerge_entity(entity: _EntityArgument, /, *, entity_type: _EntityTypeOption = None, db: DbOption = None) -> None:
    """Undo a merge, or remove an alias."""
    with open_knowledge(db) as knowledge:
        knowledge.unmerge(entity, type=entity_type)
    print_result(f"{entity} is a separate entity again.")


def add_alias(
    name: Annotated[str, Parameter(help="The alias.")],
    entity: _EntityArgument,
    /,
    *,
    entity_type: _EntityTypeOption = None,
    db: DbOption = None,
) -> None:
    """Add an alias for an entity. With --type, the entity does not have to exist yet."""
    with open_knowledge(db, create=entity_type is not None) as knowledge:
        knowledge.alias(name, entity, type=entity_type)
    print_result(f"{name} is now an alias of {entity}.")


def list_aliases(*, db: DbOption = None, as_json: JsonOption = False) -> None:
    """List aliases and merged entities."""
    with open_knowledge(db) as knowledge:
        alias_pairs = knowledge.aliases()
    if not alias_pairs:
        print_note("There are no aliases or merges.")
    elif as_json:
        for alias, entity in alias_pairs:
            print_json({"entity": alias.model_dump(), "into": entity.model_dump()})
    else:
        rows = [(_format_entity(alias), _format_entity(entity), entity.type) for alias, entity in alias_pairs]
        print_table(["Name", "Alias of", "Type"], rows)

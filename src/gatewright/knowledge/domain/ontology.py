"""The ontology: the entity types, and the relations that are allowed between them."""

import json
import re
import tomllib
from collections.abc import Iterable
from difflib import get_close_matches
from functools import cache, lru_cache
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from gatewright.errors import UsageError
from gatewright.knowledge.domain.names import compute_name_key, fold_text

_DEFAULT_ONTOLOGY_PATH = Path(__file__).with_name("default_ontology.toml")
_COMPANY_TYPES = ("organization", "organisation", "company")
_MAX_TERM_LENGTH = 100


@lru_cache(maxsize=4096)
def normalize_term(name: str) -> str:
    """Return the stored form of the name of a type or a relation: "Works at" and "WORKS_AT" become "works_at"."""
    return re.sub(r"[ _-]+", "_", fold_text(name))


def format_suggestion(name: str, valid_names: Iterable[str]) -> str:
    """Return a hint with the valid name that is closest to `name`, or with all of them if none is close."""
    choices = list(valid_names)
    close_matches = get_close_matches(name[:_MAX_TERM_LENGTH], choices, 1)
    return f"Did you mean {close_matches[0]}?" if close_matches else f"Choose from {', '.join(choices)}."


def _normalize_type_names(value: Any) -> Any:
    """Convert one type name, or a list of them, to a list of terms. Leave other values for validation to reject."""
    names = [value] if isinstance(value, str) else value
    if type(names) not in (list, tuple):
        return value
    return [normalize_term(name) if isinstance(name, str) else name for name in names]


def _normalize_declarations(value: Any) -> Any:
    """Convert a list of names, or a dict of descriptions or declarations, to a dict of declarations by term."""
    if isinstance(value, list | tuple) and all(isinstance(name, str) for name in value):
        value = {name: {} for name in value}
    if not isinstance(value, dict):
        return value
    declarations: dict[str, Any] = {}
    for name, declaration in value.items():
        term = normalize_term(str(name))
        if not term or not term.isprintable() or len(term) > _MAX_TERM_LENGTH:
            raise ValueError(f"a name must have 1 to {_MAX_TERM_LENGTH} printable characters, got {name!r}")
        if term in declarations:
            raise ValueError(f"{term} is declared twice. Remove one declaration")
        declarations[term] = {"description": declaration} if isinstance(declaration, str) else declaration
    return declarations


class _Declaration(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, value: Any) -> Any:
        if isinstance(value, dict):
            for key in value:
                if key not in cls.model_fields:
                    raise ValueError(f"unknown key {key!r}. {format_suggestion(str(key), cls.model_fields)}")
        return value


class EntityType(_Declaration):
    """A type of entity.

    Attributes:
        description: A description for the extraction prompt.
        company: Whether names match without suffixes such as "Inc." Defaults to True for a type that is named
            organization, organisation or company.
    """

    description: str = ""
    company: bool | None = None


class Relation(_Declaration):
    """A relation between entities.

    Attributes:
        subject: The type, or the list of types, that the subject may have.
        object: The type, or the list of types, that the object may have.
        one_at_a_time: Whether a new object closes the subject's previous fact of this relation.
        description: A description for the extraction prompt.
    """

    subject: Annotated[tuple[str, ...], BeforeValidator(_normalize_type_names), Field(min_length=1)]
    object: Annotated[tuple[str, ...], BeforeValidator(_normalize_type_names), Field(min_length=1)]
    one_at_a_time: bool = False
    description: str = ""


class ExampleFact(_Declaration):
    """A fact that the model should extract from the text of an `Example`."""

    quote: str
    subject: str
    subject_type: str
    relation: str
    object: str
    object_type: str
    ended: bool = False
    start: str | None = None
    end: str | None = None


class Example(_Declaration):
    """A few-shot example for the extraction prompt: a text and its facts."""

    text: str
    facts: tuple[ExampleFact, ...] = ()


class Ontology(_Declaration):
    """The types and relations that claims may use.

    Attributes:
        types: A list of type names, or a dict from each name to its description or its `EntityType`.
        relations: A dict from each relation's name to its `Relation`.
        min_confidence: The confidence below which a claim goes to review.
        examples: Few-shot examples for the extraction prompt.
    """

    types: Annotated[dict[str, EntityType], BeforeValidator(_normalize_declarations), Field(min_length=1)]
    relations: Annotated[dict[str, Relation], BeforeValidator(_normalize_declarations), Field(min_length=1)]
    min_confidence: float = Field(0.6, ge=0, le=1)
    examples: tuple[Example, ...] = ()

    @model_validator(mode="after")
    def _reject_undeclared_terms(self) -> Self:
        for name, relation in self.relations.items():
            for entity_type in (*relation.subject, *relation.object):
                if entity_type not in self.types:
                    suggestion = format_suggestion(entity_type, self.types)
                    raise ValueError(f"{name} uses the undeclared type {entity_type!r}. {suggestion}")
        for example in self.examples:
            for fact in example.facts:
                terms = map(normalize_term, (fact.subject_type, fact.relation, fact.object_type))
                if violation := self.find_violation(*terms):
                    raise ValueError(f"the example fact {fact.quote!r} is invalid. {violation}")
        return self

    def __hash__(self) -> int:
        return hash(tuple(self.relations))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Load an ontology from a file.

        Args:
            path: A TOML file in UTF-8.

        Returns:
            The validated ontology.

        Raises:
            UsageError: The file cannot be read, is not TOML, or is not a valid ontology.
        """
        try:
            return cls.model_validate(tomllib.loads(Path(path).read_text("utf-8-sig")))
        except OSError as error:
            raise UsageError(
                f"Cannot read the ontology {path}: {error.strerror}.",
                code="ontology_unreadable",
                hint="Check the path.",
            ) from None
        except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            raise UsageError(
                f"The ontology {path} is not TOML in UTF-8: {error}.",
                code="ontology_syntax_error",
                hint="Correct the file.",
            ) from None
        except ValidationError as error:
            lines = [f"The ontology {path} is invalid."]
            for detail in error.errors():
                location = ".".join(map(str, detail["loc"])) or "Top level"
                lines.append(f"  {location}: {detail['msg'].removeprefix('Value error, ')}")
            raise UsageError("\n".join(lines), code="invalid_ontology") from None

    def to_toml(self) -> str:
        """Return the ontology as TOML that `load` accepts."""
        data = self.model_dump(mode="json", exclude_defaults=True)
        lines = [f"min_confidence = {self.min_confidence}"]
        for table in ("types", "relations"):
            lines += ["", f"[{table}]", *_format_toml_assignments(data[table])]
        for example in data.get("examples", ()):
            lines += ["", "[[examples]]", *_format_toml_assignments({"text": example["text"]})]
            for fact in example.get("facts", ()):
                lines += ["", "[[examples.facts]]", *_format_toml_assignments(fact)]
        return "\n".join(lines) + "\n"

    def find_violation(self, subject_type: str, relation: str, object_type: str) -> str | None:
        """Return why no claim may have these three normalized terms, or None if the ontology allows them."""
        declaration = self.relations.get(relation)
        if declaration is None:
            return f"The ontology has no relation {relation!r}. {format_suggestion(relation, self.relations)}"
        for side, entity_type, allowed_types in (
            ("subject", subject_type, declaration.subject),
            ("object", object_type, declaration.object),
        ):
            if entity_type not in self.types:
                return f"The ontology has no type {entity_type!r}. {format_suggestion(entity_type, self.types)}"
            if entity_type not in allowed_types:
                return f"The {side} of {relation} must be of the type {' or '.join(allowed_types)}, not {entity_type}."
        return None

    def is_company(self, entity_type: str) -> bool:
        """Return whether the names of `entity_type` match without company suffixes."""
        declaration = self.types.get(entity_type)
        if declaration is None or declaration.company is None:
            return entity_type in _COMPANY_TYPES
        return declaration.company

    def compute_name_key(self, name: str, entity_type: str) -> str:
        """Return the key that all spellings of `name` share among the entities of `entity_type`."""
        return compute_name_key(name, self.is_company(entity_type))


def _format_toml_assignments(table: dict[str, Any]) -> list[str]:
    assignments = []
    for key, value in table.items():
        is_bare_key = key.isascii() and key.isidentifier()
        assignments.append(f"{key if is_bare_key else _format_toml_value(key)} = {_format_toml_value(value)}")
    return assignments


def _format_toml_value(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{{', '.join(_format_toml_assignments(value))}}}"
    # JSON strings, booleans and arrays are also valid TOML.
    return json.dumps(value, ensure_ascii=False)


@cache
def default_ontology() -> Ontology:
    """Return the built-in ontology of people, organizations, projects, services, technologies, places and events."""
    return Ontology.load(_DEFAULT_ONTOLOGY_PATH)

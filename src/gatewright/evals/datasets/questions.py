"""Parsing of the expected answers, citations and refusals in a golden file of questions."""

from pydantic import AliasChoices, BaseModel, ConfigDict, Field

from gatewright._text import quote_value
from gatewright.evals.datasets.cases import Case
from gatewright.evals.datasets.dataset import Dataset, remove_extra_fields
from gatewright.patterns.retrieval import Retriever

_ANSWER_COLUMNS = ("answer", "expected_answer", "expected")
_DOCUMENT_ID_COLUMNS = ("expected_doc_ids", "expected_doc_id")


class ExpectedAnswer(BaseModel):
    """The columns of a question that hold expected values.

    Attributes:
        answers: The acceptable answers.
        answer: The same under a singular column name. A text cell is one answer, even if it contains commas.
        expected_doc_ids: The documents of which the answer must cite at least one.
        expect_refusal: Whether the graph must refuse to answer.
    """

    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True)

    answers: list[str] | None = None
    answer: str | list[str] | None = Field(None, validation_alias=AliasChoices(*_ANSWER_COLUMNS))
    expected_doc_ids: list[str] | None = Field(None, validation_alias=AliasChoices(*_DOCUMENT_ID_COLUMNS))
    expect_refusal: bool | None = None


def read_expected_answers(dataset: Dataset, cases: list[Case], retriever: Retriever | None) -> None:
    """Set `expected` of each case to a dict with the keys `answers`, `expected_doc_ids` and `expect_refusal`."""
    rows = dataset.read_rows(ExpectedAnswer, dataset.consume_map(ExpectedAnswer.model_fields))
    for case, row in zip(cases, rows, strict=True):
        case.error = case.error or row.error
        if case.error or row.value is None:
            continue
        remove_extra_fields(case.input, [*ExpectedAnswer.model_fields, *_ANSWER_COLUMNS, *_DOCUMENT_ID_COLUMNS])
        raw_answers = row.value.answers or row.value.answer or []
        if isinstance(raw_answers, str):
            raw_answers = [raw_answers]
        answers = [answer for answer in raw_answers if answer.strip()]
        document_ids = row.value.expected_doc_ids or []
        expects_refusal = bool(row.value.expect_refusal)
        case.expected = {"answers": answers, "expected_doc_ids": document_ids, "expect_refusal": expects_refusal}
        if expects_refusal:
            case.expected_status = "stopped"
        elif not answers and not document_ids:
            case.error = f"{row.where}: the row has no answers. Add an answer, or set expect_refusal."
        elif document_ids and retriever is not None and all(doc_id not in retriever for doc_id in document_ids):
            case.error = (
                f"{row.where}: the corpus has no document {quote_value(document_ids[0])}. Correct expected_doc_ids."
            )

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gatewright as gw
from gatewright.files import ReadOptions
from gatewright.patterns.retrieval import DEFAULT_MIN_STRENGTH, Document, Retriever
from tests.patterns.factories import SHOP_DOCUMENTS, create_retriever

SHOP_RETRIEVER = create_retriever(SHOP_DOCUMENTS)


def search_ids(retriever, query, **options):
    return [passage.doc_id for passage in retriever.search(query, **options).passages]


def write_jsonl(path, *rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def test_search_ranks_passages_ignoring_case_and_inflection():
    assert search_ids(SHOP_RETRIEVER, "When is a REFUND paid? Any day?") == ["refunds"]
    assert search_ids(SHOP_RETRIEVER, "card for free parcel shipping") == ["shipping", "refunds"]
    assert search_ids(SHOP_RETRIEVER, "card for free parcel shipping", k=1) == ["shipping"]


def test_doc_id_restricts_search_to_one_document():
    assert search_ids(SHOP_RETRIEVER, "card for free parcel shipping", doc_id="refunds") == ["refunds"]
    assert search_ids(SHOP_RETRIEVER, "card", doc_id="absent") == []


@pytest.mark.parametrize(
    "query",
    ['"motor', "NOT motor", "motor*", "text:motor", "NEAR(motor)", "-motor", "motor'); --", "motor\0", "^motor"],
)
def test_query_is_not_parsed_as_fts_syntax(query):
    assert search_ids(SHOP_RETRIEVER, query) == ["warranty"]


@settings(max_examples=200)
@given(st.text())
def test_strength_is_in_range_for_any_query(query):
    assert 0 <= SHOP_RETRIEVER.search(query).strength <= 1


@settings(max_examples=60)
@given(st.lists(st.sampled_from(["word", " ", ". ", "\n", "\n\n", "# ", "```", "x" * 70, "。"]), max_size=80))
def test_chunks_preserve_all_text_within_chunk_size(fragments):
    text = "start " + "".join(fragments)
    retriever = Retriever([Document(doc_id="d", title="everywhere", text=text)], chunk_size=50)
    chunks = [passage.text for passage in retriever.search("everywhere", k=1000).passages]
    assert max(map(len, chunks)) <= 50
    assert sorted("".join("".join(chunks).split())) == sorted("".join(text.split()))


def test_chunks_end_at_sentence_boundaries():
    text = " ".join(f"Sentence number {index} is here." for index in range(30))
    passages = create_retriever({"d": text}, chunk_size=100).search("sentence", k=100).passages
    assert len(passages) == 10
    assert all(passage.text.startswith("Sentence") for passage in passages)
    assert all(passage.text.endswith("here.") for passage in passages)


def test_passage_is_indexed_with_its_headings():
    text = "# Plans\n## Gold\nCosts nine.\n```\n# a comment\n```\n## Silver\nCosts five.\n"
    retriever = create_retriever({"d": text})
    passage = retriever.search("What does the silver plan cost?", k=1).passages[0]
    assert (passage.title, passage.text) == ("Plans > Silver", "## Silver\nCosts five.")
    assert retriever.search("comment").passages[0].title == "Plans > Gold"


@pytest.mark.parametrize("unrelated_count", [0, 2, 50, 5000])
def test_default_threshold_separates_queries_at_any_corpus_size(unrelated_count):
    unrelated_documents = {
        f"n{index}": f"Item {index} needs {index % 9} working days to make in hall{index % 31}."
        for index in range(unrelated_count)
    }
    retriever = create_retriever({"refunds": SHOP_DOCUMENTS["refunds"], **unrelated_documents})
    assert retriever.search("How many working days until refunds are paid out?").strength >= DEFAULT_MIN_STRENGTH
    off_topic_result = retriever.search("How many days does Jupiter take to orbit the sun?")
    assert off_topic_result.passages
    assert off_topic_result.strength < DEFAULT_MIN_STRENGTH


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("Le café ouvre à huit heures.", "Quand ouvre le cafe\u0301 ?"),
        ("Die Straße ist im Winter gesperrt.", "Wann ist die STRASSE gesperrt?"),
        ("退款会在五天内到账。", "退款需要多少天？"),
        ("返金は五日以内に行われます。", "返金はいつですか"),
        ("भारत की राजधानी नई दिल्ली है।", "भारत की राजधानी क्या है?"),
        ("The ﬁle is in the ofﬁce.", "office file"),
        ("Call IT on 4400.", "How do I call IT?"),
    ],
)
def test_search_matches_other_scripts_and_unicode_forms(text, query):
    result = create_retriever({**SHOP_DOCUMENTS, "call": "Call us.", "target": text}).search(query)
    assert result.passages[0].doc_id == "target"
    assert result.strength >= DEFAULT_MIN_STRENGTH


def test_search_is_thread_safe():
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda _: search_ids(SHOP_RETRIEVER, "motor"), range(100)))
    assert results == [["warranty"]] * 100


def test_directory_corpus_has_relative_paths_of_text_files_as_ids(tmp_path):
    (tmp_path / "help").mkdir()
    (tmp_path / "help" / "refunds.md").write_text(SHOP_DOCUMENTS["refunds"], "utf-16")
    (tmp_path / "delivery.txt").write_text(SHOP_DOCUMENTS["shipping"], "utf-8-sig")
    (tmp_path / "empty.md").touch()
    (tmp_path / "logo.png").write_bytes(b"\x89PNG\0\0")
    (tmp_path / ".hidden").write_text("card")
    retriever = Retriever.load(tmp_path)
    assert search_ids(retriever, "card") == ["help/refunds.md"]
    assert search_ids(retriever, "delivery") == ["delivery.txt"]
    assert len(retriever) == 3
    assert "logo.png" not in retriever


@pytest.mark.parametrize(
    ("file_name", "content", "code"),
    [("terms.pdf", b"%PDF-1.4", "unsupported_document"), ("notes.txt", b"caf\xe9 au lait", "unreadable_document")],
)
def test_unreadable_document_is_rejected(tmp_path, file_name, content, code):
    (tmp_path / "valid.md").write_text("Fine.")
    (tmp_path / file_name).write_bytes(content)
    with pytest.raises(gw.UsageError, match=file_name) as exc_info:
        Retriever.load(tmp_path)
    assert exc_info.value.code == code


@pytest.mark.parametrize(
    ("row", "doc_id"),
    [
        ({"doc_id": "007", "text": "A motor."}, "007"),
        ({"id": 7, "content": "A motor.", "title": None}, "7"),
        ({"_id": "a", "Text": "It hums.", "title": "Motor"}, "a"),
        ({"text": "A motor."}, "1"),
    ],
)
def test_load_accepts_common_key_names(tmp_path, row, doc_id):
    assert search_ids(Retriever.load(write_jsonl(tmp_path / "corpus.jsonl", row)), "motor") == [doc_id]


def test_load_maps_custom_key_names(tmp_path):
    path = write_jsonl(tmp_path / "corpus.jsonl", {"url": "a", "passage": "A motor."})
    retriever = Retriever.load(path, options=ReadOptions(map={"doc_id": "url", "text": "passage"}))
    assert search_ids(retriever, "motor") == ["a"]


@pytest.mark.parametrize(
    ("rows", "code", "expected_text"),
    [
        ([{"doc_id": "a", "text": "x"}, {"doc_id": "a", "text": "y"}], "duplicate_document_id", "'a'"),
        ([{"doc_id": "a", "text": "x"}, {"doc_id": "b", "txt": "y"}], "unreadable_document", "line 2"),
        ([{"doc_id": "a", "text": "x"}, {"text": "y"}], "missing_document_id", "line 2"),
        ([{"text": "y"}, {"doc_id": "a", "text": "x"}], "missing_document_id", "line 1"),
        ([{"doc_id": "a", "text": " "}], "empty_corpus", "corpus"),
        ([], "empty_corpus", "corpus"),
    ],
)
def test_invalid_corpus_is_rejected(tmp_path, rows, code, expected_text):
    with pytest.raises(gw.UsageError, match=expected_text) as exc_info:
        Retriever.load(write_jsonl(tmp_path / "corpus.jsonl", *rows))
    assert exc_info.value.code == code


def test_fingerprint_changes_with_documents_or_chunk_size():
    fingerprint = SHOP_RETRIEVER.fingerprint
    assert create_retriever(SHOP_DOCUMENTS).fingerprint == fingerprint
    assert create_retriever(SHOP_DOCUMENTS | {"refunds": "None."}).fingerprint != fingerprint
    assert create_retriever(SHOP_DOCUMENTS, chunk_size=60).fingerprint != fingerprint

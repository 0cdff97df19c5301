"""Extraction of the answer from a reply. The error messages are prompts, so these tests match their text."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from gatewright.models.parsing import MalformedReplyError, parse_json_reply, parse_text_reply


class Note(BaseModel):
    title: str


class SearchResult(BaseModel):
    names: list[str] = []
    next_page: SearchResult | None = None


def parse_contract(text, contract=Note):
    return parse_json_reply(text, contract.model_json_schema(), contract.model_validate_json)


FINAL_JSON = '{"title": "final"}'
DRAFT_JSON = '{"title": "draft"}'


@pytest.mark.parametrize(
    "text",
    [
        FINAL_JSON,
        f"<think>{DRAFT_JSON}</think>\n```json\n{FINAL_JSON}\n```",
        f"[THINK]{DRAFT_JSON}[/THINK]{FINAL_JSON}",
        f"Maybe {DRAFT_JSON}\n</think>\n{FINAL_JSON}",
        f'Maybe {{"title": "dra\n</think>\n{FINAL_JSON}',
        f"As [1] and [[2]] say, it's {{this}}: {FINAL_JSON} [3]",
        f'The shape is {{"title": ...}}, so: {FINAL_JSON}',
        f'Given {{"other": 1}}: {FINAL_JSON}',
        f'{FINAL_JSON} or, again, {{ "title":"final" }}',
        f"For {json.dumps(Note.model_json_schema())} I give {FINAL_JSON}",
    ],
)
def test_answer_is_extracted_from_surrounding_text(text):
    assert parse_contract(text).title == "final"


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("", "no JSON object"),
        ("I cannot pass judgement on this.", "no JSON object"),
        (f"<think>{FINAL_JSON}", "middle of thinking"),
        (f"<think>{FINAL_JSON}</think>", "no JSON object"),
        ('{"title": "cut', "never closed"),
        (f'{{"title": "a", "inner": {FINAL_JSON}', "never closed"),
        (f"{{inner: {FINAL_JSON}, ", "never closed"),
        (f"[{FINAL_JSON}, ", "never closed"),
        (f'{DRAFT_JSON} No, rather: {{"title": "fi', "never closed"),
        (f'{DRAFT_JSON} No, rather: {{"title": final}}', "not valid JSON"),
        (f'{DRAFT_JSON}, "more": 1}}', "closes before"),
        (f"[{FINAL_JSON}]", "a list"),
        (f"{DRAFT_JSON}\n{FINAL_JSON}", "two different"),
        ('{"title": 3}', "title: Input should be a valid string"),
        (json.dumps(Note.model_json_schema()), "schema itself"),
    ],
)
def test_ambiguous_or_invalid_reply_is_malformed(text, expected_message):
    with pytest.raises(MalformedReplyError, match=expected_message):
        parse_contract(text)


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(SearchResult.model_json_schema()),
        json.dumps(SearchResult.model_json_schema()["$defs"]["SearchResult"]),
        '{"properties": {"names": ["a"]}}',
        '{"result": {"names": ["a"]}}',
        '{"error": "I cannot"}',
        "I would use {} here, but cannot help.",
    ],
)
def test_non_answer_is_malformed_even_if_every_field_has_a_default(text):
    with pytest.raises(MalformedReplyError):
        parse_contract(text, SearchResult)


@pytest.mark.parametrize("text", ["{}", "<think>hm</think>```json\n{}\n```", '{"names": []}'])
def test_empty_result_is_a_valid_answer(text):
    assert parse_contract(text, SearchResult) == SearchResult()


FRAGMENTS = st.sampled_from(['"', "\\", "{", "}", "[", "]", "```", "<think>", "</think>", "\n", FINAL_JSON, "é", " "])


@settings(max_examples=150)
@given(st.lists(FRAGMENTS, max_size=8).map("".join), st.sampled_from(["", "See [1]:\n```json\n"]), st.data())
def test_any_string_is_preserved_and_truncated_json_is_malformed(title, prefix, data):
    source = json.dumps({"title": title, "inner": {"title": "inner"}})
    assert parse_contract(prefix + source).title == title
    with pytest.raises(MalformedReplyError):
        parse_contract(prefix + source[: data.draw(st.integers(0, len(source) - 1))])


@pytest.mark.parametrize("fragment", ["{", "[", '{"a":', "<think>", "</think>", '"', "{ ", "\n ", "{a", '{"a":1} '])
def test_huge_reply_has_a_short_error_message(fragment):
    for text in (fragment * 50_000, fragment * 50_000 + "}" * 50_000):
        with pytest.raises(MalformedReplyError) as exc_info:
            parse_contract(text)
        assert len(str(exc_info.value)) < 300


def test_validation_errors_above_the_limit_are_counted():
    with pytest.raises(MalformedReplyError, match="and 995 more"):
        parse_contract(json.dumps({"names": [1] * 1000}), SearchResult)


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        (" <think>a\nb</think><think>c</think>\nHello ", "Hello"),
        ("hm\n</think>\n\nHello", "Hello"),
        ("Use <think> and </think> as tags.", "Use <think> and </think> as tags."),
    ],
)
def test_text_reply_excludes_thinking(text, answer):
    assert parse_text_reply(text) == answer


@pytest.mark.parametrize("text", [" \n", "<think>a</think>", "<think>and so"])
def test_text_reply_without_an_answer_is_malformed(text):
    with pytest.raises(MalformedReplyError):
        parse_text_reply(text)


THINKING_DELIMITERS = [
    ("<reasoning>", "</reasoning>"),
    ('<Thinking mode="deep">', "</Thinking>"),
    ("<scratchpad>", "</scratchpad>"),
    ("<seed:think>", "</seed:think>"),
    ("◁think▷", "◁/think▷"),
    ("<|channel>thought\n", "<channel|>"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    ("<|start|>assistant<|channel|>analysis<|message|>", "<|channel|>final <|constrain|>json<|message|>"),
    ("analysis", "assistantfinal"),
]


@pytest.mark.parametrize(("start", "end"), THINKING_DELIMITERS)
def test_thinking_is_never_output(start, end):
    thinking = f"Maybe {DRAFT_JSON}, but no."
    for prefix in (start + thinking, thinking):  # The chat template may have written the start marker.
        assert parse_contract(f"{prefix}{end}{FINAL_JSON}").title == "final"
        assert parse_text_reply(f"{prefix}{end}Dear Ann") == "Dear Ann"
    for parse_text in (parse_contract, parse_text_reply):
        with pytest.raises(MalformedReplyError, match="middle of thinking"):
            parse_text(start + thinking)


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("<think>Use <reasoning>a</reasoning>\nthen b</think>Hello", "Hello"),
        ("Hello. <think>private</think>", "Hello."),
        ("I may write <think> here\n</think>\nHello", "Hello"),
        ("<|channel|>final<|message|>Hello<|return|>", "Hello"),
    ],
)
def test_nested_and_trailing_thinking_is_removed(text, answer):
    assert parse_text_reply(text) == answer


@pytest.mark.parametrize(
    "text",
    [
        "Dear Ann, <think>she is lying</think> we will refund you.",
        "Answer: <reasoning>\nShe may be lying.</reasoning>No refund.",
        "Dear Ann, <think> She is lying. </think> we will refund you.",
    ],
)
def test_thinking_block_inside_a_sentence_is_malformed(text):
    with pytest.raises(MalformedReplyError, match="inside a sentence"):
        parse_text_reply(text)


@pytest.mark.parametrize(
    "text",
    [
        "Use <think> to open it and </think> to close it.",
        "It prints `<think>some text</think>` first.",
        "The widget shows a <think> tag",
        "Wrap it in <reasoning>x</reasoning>",
        "Close it with `</think>`.",
        "The format:\n```xml\n<reasoning>\nwhy\n</reasoning>\n```",
        "analysis of the data follows",
    ],
)
def test_marker_that_the_answer_mentions_is_unchanged(text):
    assert parse_text_reply(text) == text


def test_null_restores_a_default_but_not_a_required_field():
    assert parse_contract(
        '{"names": null, "next_page": {"names": null, "next_page": null}}', SearchResult
    ) == SearchResult(next_page=SearchResult())
    with pytest.raises(MalformedReplyError, match="title: Input should be a valid string"):
        parse_contract('{"title": null}')

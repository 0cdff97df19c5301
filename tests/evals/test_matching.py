"""The built-in scorers `exact`, `loose`, `contains` and `f1`."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gatewright as gw
from tests.evals.factories import Item, Response, Ticket, build_chain, get_outcomes, run_evaluation


@gw.node
def copy_text(ticket: Ticket) -> Response:
    return Response(answer=ticket.text)


@gw.node
def copy_item(item: Item) -> Item:
    return item


text_graph = build_chain("text", copy_text)


def score_pairs(scorers, *pairs):
    """Return the outcome of each pair of an actual text and an expected text."""
    rows = [{"text": actual, "expected": expected} for actual, expected in pairs]
    return get_outcomes(run_evaluation(text_graph, rows, scorers=scorers))


@pytest.mark.parametrize(
    ("scorer", "actual", "expected", "outcome"),
    [
        ("exact", " Café\n", "Cafe\u0301", "pass"),
        ("exact", "paris", "Paris", "fail"),
        ("loose", "The  PARIS.", "paris", "pass"),
        ("loose", "-5", "5", "fail"),
        ("loose", "A", "the", "fail"),
        ("loose", "1,000", "1000", "pass"),
        ("contains", "It is in Paris, France.", "paris", "pass"),
        ("contains", "A comparison", "paris", "fail"),
        ("contains", "3.14 or so", "14", "fail"),
        ("contains", "首都は東京です", "東京", "pass"),
        ("f1", "big red bus", "red bus", "pass"),
        ("f1", "a red car went by", "red bus", "fail"),
    ],
)
def test_built_in_scorer_compares_text(scorer, actual, expected, outcome):
    assert score_pairs([scorer], (actual, expected)) == [outcome]


DIFFERENT_MEANINGS = [
    ("Plan B", "Plan A"),
    ("plan b is best", "plan a is best"),
    ("vitamin C", "Vitamin A"),
    ("B major", "A major"),
    ("B shares", "A shares"),
    ("Bo Nguyen", "An Nguyen"),
    ("who", "The Who"),
    ("$50", "-$50"),
    ("$50", "$-50"),
    ("$50", "($50)"),
    ("€50", "$50"),
    ("5", "−5"),
    ("5", "–5"),
    ("5", ".5"),
    ("15", "1.5"),
    ("125", "0,125"),
    ("$50", "50%"),
    ("102", "10²"),
    ("11/2", "1½"),
    ("1:2", "1/2"),
    ("v1.3", "v1.2"),
    ("2+3", "2*3"),
    ("2 + 3", "2 - 3"),
    ("C#", "C++"),
    ("C", "C++"),
    ("net", ".NET"),
    ("A+", "A-"),
    ("O", "O-"),
    ("AB", "AB-"),
    ("> 5", "< 5"),
    ("x < 5", "x <= 5"),
    ("x = 5", "x != 5"),
    ("5", "<5"),
    ("approved", "not approved"),
    ("can", "can't"),
    ("refundable", "non-refundable"),
    ("5 MW", "5 mW"),
    ("100 MB", "100 Mb"),
    ("5'", '5"'),
    ("fine 👍", "fine 👎"),
]


@pytest.mark.parametrize(("left", "right"), DIFFERENT_MEANINGS)
def test_texts_with_different_meanings_do_not_match(left, right):
    assert score_pairs(["loose"], (left, right), (right, left)) == ["fail", "fail"]
    assert score_pairs(["contains"], (left, right), (f"It says {left} here.", right)) == ["fail", "fail"]


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ("The  PARIS.", "paris"),
        ("**Paris**", "`paris`"),
        ("A dog", "the dog"),
        ("An apple", "APPLE"),
        ("The Beatles", "beatles"),
        ("plan a", "Plan A."),
        ("once upon a time", "Once Upon A Time"),
        ("-$1,050", "$−1050"),
        ("50 €", "€50"),
        ("50 %", "50%"),
        (".5", "0.5"),
        ("+5", "5"),
        ("x ≤ 5", "x<=5"),
        ("c++", "C++."),
        ("e-mail", "E mail"),
        ("COVID-19", "covid 19"),
        ("isn’t", "is not"),
        ("R&D", "R and D"),
        ("1939–1945", "1939-1945"),
        ("555-123-4567", "555 123 4567"),
        ("(555) 123-4567", "555-123-4567"),
        ('"5"', "5"),
        ("- Paris", "Paris"),
        ("Acme™", "ACME"),
        ("Straße", "STRASSE"),
    ],
)
def test_spelling_differences_are_ignored(left, right):
    assert score_pairs(["loose", "contains", "f1"], (left, right), (right, left)) == ["pass", "pass"]


@pytest.mark.parametrize(
    ("text", "phrase", "outcome"),
    [
        ("We chose plan a today.", "Plan A", "pass"),
        ("It costs $50.", "50", "pass"),
        ("No, Paris.", "Paris", "pass"),
        ("Not London but Paris", "Paris", "pass"),
        ("It was not approved.", "not approved", "pass"),
        ("Mira's team", "Mira", "pass"),
        ("From 1939-1945", "1945", "pass"),
        ("It is <b>5</b>", "5", "pass"),
        ("It rose 5%.", "5%", "pass"),
        ("We met Beatles fans", "The Beatles", "pass"),
        ("It has not yet been approved.", "approved", "fail"),
        ("It isn't a bug", "a bug", "fail"),
        ("You can't", "you can", "fail"),
        ("Das ist nicht erlaubt", "erlaubt", "fail"),
        ("We use C++ daily", "C", "fail"),
        ("The balance is -$50", "$50", "fail"),
        ("It is < $50", "$50", "fail"),
        ("It rose 50%", "50", "fail"),
        ("$50 million", "$50", "fail"),
        ("At 10:30", "30", "fail"),
        ("Add 1/2 cup", "2", "fail"),
        ("three times", "The Times", "fail"),
    ],
)
def test_contains_respects_adjacent_tokens(text, phrase, outcome):
    assert score_pairs(["contains"], (text, phrase)) == [outcome]


@pytest.mark.parametrize(
    ("left", "right"),
    [("Plan B", "Plan A"), ("approved", "not approved"), ("May 1951", "May 1950"), ("$50", "-$50"), ("x > 5", "x < 5")],
)
def test_f1_fails_on_contradiction(left, right):
    assert score_pairs(["f1"], (left, right), (right, left)) == ["fail", "fail"]


def test_exact_tolerates_only_rounding_error_in_floats():
    rows = [{"score": 0.1 + 0.2, "expected": 0.3}, {"score": 123_456_789.01, "expected": 123_456_789.02}]
    graph = build_chain("floats", copy_item, input=Item, output=Item)
    assert get_outcomes(run_evaluation(graph, rows)) == ["pass", "fail"]


def test_empty_phrase_is_not_contained_in_any_text():
    assert score_pairs(["contains"], ("anything", ""), ("anything", "anything")) == ["fail", "pass"]


@settings(derandomize=True, deadline=None, max_examples=6)
@given(st.lists(st.text("aA nThe-+$%.,<#15²'不", max_size=20), min_size=20, max_size=20))
def test_text_matches_itself(texts):
    pairs = [(text, text) for text in ["not blank", *texts]]
    assert score_pairs(["loose", "contains", "f1"], *pairs) == ["pass"] * len(pairs)

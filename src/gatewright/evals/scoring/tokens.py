"""Tokenization of text for comparison. Normalization removes spelling differences and keeps the meaning."""

import re
import unicodedata
from typing import NamedTuple


class Token(NamedTuple):
    """A word, a number or a symbol.

    Attributes:
        text: The normalized text.
        is_article: Whether the token is an article, which a matching text may omit. The "A" of "Plan A" is not.
        is_capitalized: Whether the original text starts with a capital letter.
        qualifier: The negation ("not") or comparison operator that applies to the token, if any.
    """

    text: str
    is_article: bool = False
    is_capitalized: bool = False
    qualifier: str = ""


def _build_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_NEGATIONS = _build_set(
    "not no never non neither nor without nicht kein keine keinen nie ohne pas jamais sans nunca não niet geen не нет "
    "不 没 沒 未 非 无 無"
)
_COMPARISON_OPERATORS = _build_set("< > ≤ ≥ ≠")
# A negation applies across these words, as in "has not yet been approved".
_NEGATION_FILLERS = _build_set("be been being yet longer very really currently considered in at on 是 有")
# "A" is a name after a word of _LABEL_NOUNS, or before a word of _WORDS_AFTER_NAME.
_LABEL_NOUNS = _build_set(
    "plan option type grade class group vitamin hepatitis series tier appendix exhibit section model team block "
    "choice answer category zone gate building"
)
_WORDS_AFTER_NAME = _build_set("and or vs versus is was are were has had to of in for with not major minor flat sharp")
_FIXED_PHRASES = {("a", "few"), ("a", "little"), ("the", "who"), ("the", "the")}

# Scripts that are written without spaces are split by character.
_UNSPACED_RANGES = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_ALNUM_PATTERN = rf"(?:[^\W_{_UNSPACED_RANGES}]|[\u0300-\u036f\u0900-\u0dff])"
_CURRENCY_PATTERN = "[$¢£¤¥\u20a0-\u20c0]"
_NUMBER_PATTERN = r"\d+(?:[.,]\d+)*"
_SIGN_START_PATTERN = rf"(?<!{_ALNUM_PATTERN})(?<![-%)])"
_TOKEN_PATTERN = re.compile(
    rf"(?P<word>(?:{_SIGN_START_PATTERN}-(?=\d)|(?<!\w)\.(?=(?i:net)\b))?"
    rf"(?:(?<![\d/])\d+/\d+(?![\d/])|{_ALNUM_PATTERN})(?:{_ALNUM_PATTERN}|(?<=\d)[.,:](?=\d))*"
    rf"(?:%|(?<=\D)(?:\++|#)(?!{_ALNUM_PATTERN})"
    rf"|(?:(?<=\b[A-Za-z])|(?<=\b[AB]{{2}})|(?<=\b[AB]{{3}}))-(?![-\w]))?"
    rf"|[{_UNSPACED_RANGES}])|(?P<symbol>\S)"
)
# NFKC would turn 10² into 102, 1½ into 11/2, and ™ into TM.
_REWRITES_BEFORE_NFKC = [
    (re.compile(r"[™®©\ufe0f]"), ""),
    (re.compile(r"(?<=\d)(?=[⁰¹²³⁴-⁹⁻])"), "^"),
    (re.compile(r"(?<=\d)(?=[¼-¾⅐-⅞])"), " "),
]
_ASCII_PUNCTUATION_TABLE = str.maketrans("−–‐‑’‘“”⁄", "----''\"\"/")
_REWRITES = [
    (re.compile(pattern, re.IGNORECASE), replacement)
    for pattern, replacement in (
        (r"\b(?:cannot|can't)\b", "can not"),
        (r"\bwon't\b", "will not"),
        (r"n't\b", " not"),
        (r"</?[a-z]+ ?/?>(?=.)|</[a-z]+>", " "),
        (r"<=", "≤"),
        (r">=", "≥"),
        (r"!=|<>", "≠"),
        (r"(?<!-)-+>", "→"),
        (r"\+/-", "±"),
        (r"(?<!&)&(?!&)", " and "),
        (r"(?<![\w.])\.(?=\d)", "0."),
        (r"(?<![\w+])(?<![\w)] )\+(?=\d)", ""),
        (r"(?<=\d) %", "%"),
        (r"(?<=\d)(?<!\b0),(?=\d{3}\b)", ""),
        # An amount is normalized to its currency symbol followed by its signed number.
        (
            rf"(?<![\w.,])(?<!{_CURRENCY_PATTERN})((?:{_SIGN_START_PATTERN}-)?{_NUMBER_PATTERN})"
            rf" ?({_CURRENCY_PATTERN})(?! ?\d)",
            r"\2\1",
        ),
        (rf"{_SIGN_START_PATTERN}-({_CURRENCY_PATTERN}) ?(?=\d)", r"\1-"),
        (rf"^\s*\(({_CURRENCY_PATTERN}) ?({_NUMBER_PATTERN})\)\s*$", r"\1-\2"),
        # The hyphens of a telephone number are not a range or a subtraction.
        (r"\b(\d{3})(?:-|\) ?)(\d{3})-(\d{4})\b", r"\1 \2 \3"),
    )
]
_CASE_SENSITIVE_UNIT_PATTERN = re.compile(r"[\d.,]*(?:m(?:Wh?|Hz|Pa|J)|[KMGT]b(?:ps)?)")
_CLAUSE_TERMINATORS = frozenset(".,;:!?()—。、")


def tokenize(text: str) -> list[Token]:
    """Return the words, numbers and symbols of `text`, without case or sentence punctuation."""
    text = _normalize_text(text)
    matches = list(_TOKEN_PATTERN.finditer(text))
    is_uppercase = text.isupper()
    unpaired_quotes = {quote for quote in "'\"" if text.count(quote) % 2}
    tokens: list[Token] = []
    qualifier, previous_text = "", ""
    for index, match in enumerate(matches):
        raw_text = match[0]
        if match["symbol"] and not _is_significant(match, unpaired_quotes):
            if raw_text in _CLAUSE_TERMINATORS:
                qualifier, previous_text = "", ""
            continue
        token_text = raw_text if _CASE_SENSITIVE_UNIT_PATTERN.fullmatch(raw_text) else raw_text.casefold()
        next_match = matches[index + 1] if index + 1 < len(matches) else None
        is_article = token_text in ("a", "an", "the") and _is_article(match, previous_text, next_match, is_uppercase)
        tokens.append(Token(token_text, is_article, raw_text[0].isupper(), qualifier))
        if token_text in _NEGATIONS or token_text in _COMPARISON_OPERATORS:
            qualifier = "not" if token_text in _NEGATIONS else token_text
        elif not (is_article or token_text in _NEGATION_FILLERS or re.fullmatch(_CURRENCY_PATTERN, token_text)):
            qualifier = ""
        previous_text = token_text
    return tokens or [Token(word) for word in text.casefold().split()]


def extract_words(text: str) -> list[str]:
    """Return the normalized tokens of `text`, without its articles."""
    return [token.text for token in tokenize(text) if not token.is_article]


def _normalize_text(text: str) -> str:
    for pattern, replacement in _REWRITES_BEFORE_NFKC:
        text = pattern.sub(replacement, text)
    text = unicodedata.normalize("NFKC", text).translate(_ASCII_PUNCTUATION_TABLE)
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return text


def _is_significant(match: re.Match[str], unpaired_quotes: set[str]) -> bool:
    """Return whether a character that is not part of a word carries meaning."""
    symbol, start = match[0], match.start()
    text_before, text_after = match.string[max(start - 2, 0) : start], match.string[start + 1 : start + 3]
    if symbol in "-*/":
        return text_before.rstrip(" ")[-1:].isdigit() and text_after.lstrip(" ")[:1].isdigit()
    if symbol in "'\"":
        # An unpaired quote after a digit means feet or inches.
        return symbol in unpaired_quotes and text_before[-1:].isdigit() and not text_after[:1].isalpha()
    return symbol in "%‰@&" or (unicodedata.category(symbol)[0] == "S" and symbol not in "`|")


def _is_article(match: re.Match[str], previous_text: str, next_match: re.Match[str] | None, is_uppercase: bool) -> bool:
    if next_match is None or not match.string[match.end()].isspace():
        return False
    word, next_word = match[0].casefold(), next_match[0].casefold()
    if (word, next_word) in _FIXED_PHRASES:
        return False
    if word == "the":
        return True
    if previous_text in _LABEL_NOUNS or next_word in _WORDS_AFTER_NAME or next_word in "-+=<>≤≥≠/,.":
        return False
    # A capital marks a name inside a sentence ("Plan A") or before another capital ("An Nguyen").
    return is_uppercase or match[0].islower() or not (previous_text or next_match[0].istitle())

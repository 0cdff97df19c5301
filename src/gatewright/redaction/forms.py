"""Detection of secrets by their form: named values, URLs, and the prefixes that issuers give their keys.

Every repetition is bounded, or consumes what it scans, so that the time is linear in the length of the text.
"""

import re
from collections.abc import Iterator

from gatewright.redaction.names import (
    SECRET_KEYWORD_REGEX,
    Sensitivity,
    classify_parameter,
    is_generated_value,
    is_placeholder,
    is_plain_word,
)

type Span = tuple[int, int]

REDACTION_MARKER = "[key]"
_MAX_NAME_LENGTH = 60
_SAMPLE_LENGTH = 100

_SELF_IDENTIFYING_PATTERN = re.compile(
    r"""\b(?:sk-|gsk_|gh[pousr]_|github_pat_|glpat-|AIza|[sr]k_(?:live|test)_|whsec_|xox[a-z]-|xapp-|shpat_
        |ya29\.|pypi-Ag)[\w*.-]{8,}
    | \b(?:hf_|npm_|xai-)[A-Za-z0-9]{16,} | \b(?:AKIA|ASIA)[A-Z0-9]{16}\b | \bSG\.[\w-]{16,64}\.[\w-]{16,}
    | (?<![\w-])eyJ[\w-]{8,}+\.[\w-]++\.[\w-]*
    | -----BEGIN[A-Z ]{0,20}PRIVATE\ KEY[A-Z ]{0,10}-----(?s:.*?)(?:-----END[A-Z ]{0,40}-----|\Z)""",
    re.VERBOSE,
)
_POSITIONAL_PATTERN = re.compile(
    r"""://(?!\[)([^\s/:"]{0,200}+:(?!\d{1,5}(?:[/?\#,']|\)))(?:(?!://)[^\s"]){1,500})@  # user:password@host
    | ://([^\s/:@"']{16,500}+)@                                                          # token@host
    | :([^\s:]{1,200})@(?:tcp|unix)\(                                                    # Go's MySQL DSN
    | (?<![\w-])(?:-u|--user)(?:\ |',\ ')[^\s:'"]{0,200}+:(?!//)([^\s'"]+)               # curl
    | /services/(T[A-Z0-9]{2,20}/B[A-Z0-9]{2,20}/[\w-]+)                                 # Slack
    | /bot(\d{5,15}:[\w-]+)                                                              # Telegram
    | /api/webhooks/\d{1,25}/([\w-]{8,})                                                 # Discord
    | \bhooks\.(?:slack|zapier)\.com/([\w/-]+)
    | (?i:IDENTIFIED\ BY)\ '([^'\n]+)""",
    re.VERBOSE,
)
_WEBHOOK_PATH_PATTERN = re.compile(r"hook[\w.:-]{0,100}+(/[\w/@.~=-]++)", re.IGNORECASE)
_PATH_SEGMENT_PATTERN = re.compile(r"[\w~=-]{16,}+")
_AUTHORIZATION_PATTERN = re.compile(r"\b(?:([Bb]earer)|Basic) ([\w.~+/=-]{8,}+)")

_ASSIGNMENT_PATTERN = re.compile(
    rf"""(?:{SECRET_KEYWORD_REGEX})s?(?:_?\d{{1,2}})?(?P<name_end>)
    (?: (?P<binding>["']\]?\ {{0,8}}(?:=>?|:)\s{{0,20}} | \ {{0,8}}=>?(?!=)\ {{0,8}}
            | >(?=[^<\n]{{1,500}}</)                     # XML
            | \n\ \ [^\n]{{0,200}}?input_value= )        # Pydantic's ValidationError
      | (?P<colon>:\ {{0,8}})
      | ["'],\ ?(?=b?["']) | \ (?:is\ |provided:\ )? )""",
    re.VERBOSE | re.IGNORECASE,
)
_NAME_PATTERN = re.compile(r"(?<![\w.-])[\w.-]*+\Z")
_SCHEME_REGEX = r"(?:(?i:Bearer|Basic|Token|Bot|Api-?Key|Key|SSWS|Negotiate|NTLM)\ )?"
_NO_DELIMITER_REGEX = r"""(?!\\{1,8}(?:[nr"']|u0026)|&(?:amp|quot|lt|\#39|\#x27);)"""
_QUERY_VALUE_PATTERN = re.compile(rf"""((?:{_NO_DELIMITER_REGEX}[^\s&#"'<>])++)""")
_COOKIE_VALUE_PATTERN = re.compile(r"""([\w.-]+=[^\s;"']*(?:;\ ?[\w.-]+=[^\s;"']*)*+)""")
_VALUE_PATTERN = re.compile(
    rf"""(?:\[(?=b?["']))?b?(?: "{_SCHEME_REGEX}((?:[^"\\\n]|\\.)*+) | '{_SCHEME_REGEX}((?:[^'\\\n]|\\.)*+) )
    | \{{([^\s"'{{}}][^{{}}\n]{{0,200}})\}}                # ODBC
    | {_SCHEME_REGEX}(?P<bare>(?![\\{{])
        (?: {_NO_DELIMITER_REGEX}(?: [^\s"'<,;&] | <(?!/) | ["'](?=\w) | [,;&](?![\w .-]{{1,40}}=|[\s"']) ))++)""",
    re.VERBOSE,
)
_NEXT_WORD_PATTERN = re.compile(r",? [A-Za-z'\"]")


def find_secret_forms(text: str) -> Iterator[Span]:
    """Yield the spans of `text` that have the form of a secret. They may overlap."""
    yield from (match.span() for match in _SELF_IDENTIFYING_PATTERN.finditer(text))
    yield from (match.span(match.lastindex or 0) for match in _POSITIONAL_PATTERN.finditer(text))
    for match in _WEBHOOK_PATH_PATTERN.finditer(text):
        yield from find_generated_segments(text, *match.span(1))
    for match in _AUTHORIZATION_PATTERN.finditer(text):
        if (
            is_generated_value(match[2])
            or match[2].endswith("=")
            or (match[1] and not is_plain_word(match[2].strip(".")))
        ):
            yield match.span(2)
    yield from _find_named_values(text)


def find_generated_segments(text: str, start: int, end: int) -> Iterator[Span]:
    """Yield the segments of the URL path `text[start:end]` that appear to be randomly generated."""
    return (match.span() for match in _PATH_SEGMENT_PATTERN.finditer(text, start, end) if is_generated_value(match[0]))


def _find_named_values(text: str) -> Iterator[Span]:
    position = 0
    while assignment := _ASSIGNMENT_PATTERN.search(text, position):
        position = assignment.end()
        if pattern := _select_value_pattern(assignment):
            value = pattern.match(text, position)
            assert value is not None
            start, position = _get_value_span(value)
            yield start, position


def _select_value_pattern(assignment: re.Match[str]) -> re.Pattern[str] | None:
    """Return the pattern that matches the value after `assignment`, or None if that value is not a secret."""
    text, name_end, value_start = assignment.string, assignment.end("name_end"), assignment.end()
    preceding_text = text[max(name_end - _MAX_NAME_LENGTH, 0) : name_end]
    name_match = _NAME_PATTERN.search(preceding_text)
    assert name_match is not None
    name, text_before_name = name_match[0], preceding_text[: name_match.start()]
    sensitivity = classify_parameter(name)
    if sensitivity is Sensitivity.ORDINARY:
        return None

    is_query = text_before_name.endswith(("?", "&", "#")) and text[name_end:value_start] == "="
    sample_end = value_start + _SAMPLE_LENGTH
    if name.lower().endswith("cookie") and _COOKIE_VALUE_PATTERN.match(text, value_start, sample_end):
        return _COOKIE_VALUE_PATTERN
    pattern = _QUERY_VALUE_PATTERN if is_query else _VALUE_PATTERN
    if not (sample := pattern.match(text, value_start, sample_end)):
        return None
    start, end = _get_value_span(sample)
    value, is_bare = text[start:end], sample.lastgroup == "bare"
    if not any(map(str.isalnum, value)) or is_placeholder(value) or text.startswith(REDACTION_MARKER, start):
        return None

    is_bound = bool(assignment["binding"]) or name.startswith("--")
    if sensitivity is Sensitivity.QUERY_ONLY:
        is_secret = is_query and len(value) >= 16
    elif is_query:
        is_secret = True
    elif sensitivity is Sensitivity.AMBIGUOUS:
        if name.lower().endswith("key"):  # Such a name usually denotes a record's identifier.
            is_explicit = is_bound and name.lower() != "key" and not re.fullmatch(r"[A-Za-z_]+", value)
        else:
            is_explicit = is_bound or bool(assignment["colon"] and not is_plain_word(value))
        is_secret = _is_token(value) and (is_explicit or is_generated_value(value))
    elif _is_homonym(name, text[name_end:value_start], value):
        is_secret = False
    elif assignment["colon"]:
        # In "password: must not be empty" and "secrets.py: line 3" the colon begins a sentence.
        is_secret = not (is_bare and is_plain_word(value) and _NEXT_WORD_PATTERN.match(text, end))
    else:
        is_secret = (
            is_bound or is_generated_value(value) or (name == "PASSWORD" and not is_bare and text[name_end] == " ")
        )
    return pattern if is_secret else None


def _is_homonym(name: str, separator: str, value: str) -> bool:
    """Return True if `name` only resembles a password's, as in `first_pass=1` and `PWD=/home/ada`."""
    if name.lower() in ("pwd", "oldpwd"):
        return bool(re.match(r"[/~]|[A-Za-z]:\\", value))
    return name.lower().endswith("pass") and name != "--pass" and (len(value) < 4 or separator == " ")


def _is_token(value: str) -> bool:
    return len(value) >= 6 and not value.isdigit() and not re.search(r"[\s(]", value)


def _get_value_span(value: re.Match[str]) -> Span:
    """Return the span of the value without its quotes, or without the punctuation that follows an unquoted one."""
    group = value.lastindex or 0
    start, end = value.span(group)
    is_quoted = value.re is _VALUE_PATTERN and value.lastgroup != "bare"
    return start, end if is_quoted else start + len(value[group].rstrip(".,:;)]}>`\\"))

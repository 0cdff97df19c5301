"""Which parts of a node's exception are redacted, and which are preserved. Every secret is fictitious."""

import base64
import html
import json
import os
from typing import NewType
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, ValidationError

import gatewright as gw
from gatewright.redaction import redact_secrets

Message = NewType("Message", str)
SECRET = "madeUp7" + "value9x" * 3


@gw.node
async def raise_error(message: Message) -> None:
    raise RuntimeError(message)


graph = gw.Graph("raise_error", input=Message, output=None)
graph.chain(gw.START, raise_error, gw.END)


@pytest.fixture(scope="module")
def redact_reason():
    """A function that returns a message as the reason of a run shows it."""
    with gw.Engine(None) as engine:
        yield lambda message: engine.run(graph, message).reason.partition("RuntimeError: ")[2].rpartition(" (test_")[0]


NAMED_FORMS = [
    "GET https://api.example/v1?apiKey=§&page=2 failed",
    "403 for url 'https://files.example/a.pdf?sv=2024&sig=§'",
    "https://files.example/a?X-Amz-Credential=§&X-Amz-Expires=60&X-Amz-Signature=§",
    "https://maps.example/geo?key=§",
    "https://app.example/callback#access_token=§&state=1",
    "host=db user=app password=§ dbname=shop",
    "Server=db;User Id=app;Pwd=§;Initial Catalog=shop",
    "Driver={ODBC};PWD={§};",
    "AccountName=shop;AccountKey=§;EndpointSuffix=example",
    "postgresql://§@db.example:5432/shop",
    '{"password": "§", "user": "ada"}',
    '{"clientSecret":"§"}',
    '{"token": "§"}',
    "{'api_key': '§', 'n': 1}",
    "{'password': ['§']}",
    "Login(user='ada', password='§')",
    "Headers({'X-Api-Key': '§'})",
    "{'Authorization': 'Token §'}",
    "Authorization: Basic §\nAccept: */*",
    "x-auth-token: §",
    "Ocp-Apim-Subscription-Key: § was refused",
    "password: §",
    "login failed (password=§).",
    "DB_PASS=§ PGPASSWORD=§ ./load",
    "AWS_SECRET_ACCESS_KEY = §",
    "Command '['tool', '--password', '§']' returned non-zero exit status 1.",
    "tool --token § --verbose",
    "<user>ada</user><password>§</password>",
    "ALTER ROLE app PASSWORD '§'",
    "app:§@tcp(db:3306)/shop",
    "curl -u ada:§ https://api.example",
    "token=§",
]
GENERATED_FORMS = [
    "https://§@errors.example/42",
    "https://hooks.example/catch/12/§/",
    "https://chat.example/api/webhooks/123/§",
    "Max retries exceeded with url: /webhook/§ (Caused by a timeout)",
    "https://fn.example/api/run?code=§",
    "[(b'x-api-key', b'§')]",
    "Bearer § was refused",
    "Incorrect API key provided: §.",
    "invalid token '§'",
    "key=§",
]
ENCODINGS = {
    "plain": str,
    "json": json.dumps,
    "nested_json": lambda text: json.dumps(json.dumps(text)),
    "bytes": lambda text: repr(text.encode()),
    "percent": lambda text: quote(text, safe=""),
    "html": html.escape,
    "escaped_slashes": lambda text: json.dumps(text).replace("/", "\\/").replace("&", "\\u0026"),
}


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_secret_is_redacted_by_form_and_its_context_is_preserved(redact_reason, encoding):
    encode = ENCODINGS[encoding]
    cases = [(form, SECRET) for form in NAMED_FORMS + GENERATED_FORMS]
    cases += [(form, "hunter2") for form in NAMED_FORMS if "://§" not in form]
    actual = [redact_reason(encode(form.replace("§", secret))) for form, secret in cases]
    assert actual == [encode(form.replace("§", "MARKER")).replace("MARKER", "[key]") for form, _ in cases]
    assert [redact_reason(text) for text in actual] == actual


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("redis://:p@ss/w#rd@cache:6379/0 is down", "redis://[key]@cache:6379/0 is down"),
        ("password='two words' x", "password='[key]' x"),
        ('{"password": "a\\"b c"}', '{"password": "[key]"}'),
        ("password=a&b;c,d next", "password=[key] next"),
        ('{"secret": "cut off', '{"secret": "[key]'),
        ("Cookie: sid=abc; theme=dark\nHost: a", "Cookie: [key]\nHost: a"),
        ("url: /services/" + "T0AB/B0CD/madeup", "url: /services/[key]"),
        ("/bot" + "123456:made-up/sendMessage", "/bot[key]/sendMessage"),
        ("bad " + "sk_" + "live_" + "madeup" * 2, "bad [key]"),
        ("bad " + ".".join(["ey" + "Jmadeupheader", "payload", "mac"]), "bad [key]"),
        ("a -----BEGIN " + "PRIVATE KEY-----\nmade\nup\n-----END PRIVATE KEY----- b", "a [key] b"),
        ("Basic " + base64.b64encode(b"ada:madeup").decode(), "Basic [key]"),
    ],
    ids=range(12),
)
def test_entire_secret_is_redacted(redact_reason, message, expected):
    assert redact_reason(message) == expected


def test_ordinary_text_is_unchanged(redact_reason, monkeypatch):
    variables = {
        "PWD": "/home/ada/projects/shop",
        "OLDPWD": "/home/ada/projects",
        "SSH_AUTH_SOCK": "/tmp/agent.1234",
        "GOOGLE_APPLICATION_CREDENTIALS": "/etc/shop/account-4f3a9b2c1d.json",
        "API_KEY_HEADER_NAME": "X-Shop-Header",
        "MAX_TOKENS": "128000",
        "SORT_KEY": "customer_number",
        "KEYBOARD_LAYOUT": "international",
        "TOKENIZERS_PARALLELISM": "false",
        "GIT_AUTHOR_NAME": "Ada Lovelace",
        "POSTGRES_PASSWORD": "postgres",
        "TOKEN_URL": "https://login.example/oauth/token",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    messages = [
        *(f"cannot use {value}" for value in variables.values()),
        "max_tokens=300, input_tokens: 128000, token_count=1234567",
        "KeyError: 'name'",
        "KeyError: 'password'",
        "primary key = 7",
        "PWD=/home/ada/projects/shop",
        "duplicate key value violates unique constraint. Key (id)=(7) already exists",
        "{'key': 'ORDER-2026-0042', 'sort_key': 'created_at'} key=customer_id",
        "Unexpected token: '}' and unexpected token: identifier",
        "password authentication failed for user ada",
        "Login.password: Field required; api_key: missing",
        "password=None, token='', secret=False",
        "columns ['password', 'email'] are missing",
        "Bearer authentication and Basic configuration are required.",
        "https://shop.example:8443/users/ada@example.org?page=2&code=404&monkey=1",
        "ssh://git@code.example/shop.git",
        "hf_hub_download failed in /app/hooks/pre_commit_runner_v2.py",
        "Pass it as `Provider(api_key=...)`, or give --max-false-pass too. first_pass=1",
        "status_code=500 bypass=1 compass: north, pass 2 of 3",
        "commit 3c5e884f1a65f6eba0a7aa79b5cb7e865e0a1b2c, 100% done, C:\\new\\table",
    ]
    assert [redact_reason(message) for message in messages] == messages


@pytest.mark.parametrize(
    ("name", "value", "secret_text"),
    [
        ("ALERT_WEBHOOK", "https://chat.example/in/made-up-path", "https://chat.example/in/made-up-path"),
        ("SLACK_WEBHOOK_URL", "https://chat.example/in/made-up-path", "/in/made-up-path"),
        ("NOTIFY_URL", f"https://chat.example/in/{SECRET}", SECRET),
        ("DATABASE_URL", "postgresql://app:made%40up@db/shop", "made@up"),
        ("SENTRY_DSN", f"https://{SECRET}@errors.example/42", SECRET),
        ("CONNECTION", "Server=db;Password=made-up;", "made-up"),
        ("SERVICE_ACCOUNT", '{"private_key": "made-up-value"}', "made-up-value"),
        ("MYSQL_PWD", "made-up", "made-up"),
        ("SMTP_PASS", 'mäde "up"/+&', 'mäde "up"/+&'),
        ("GITHUB_PAT", "made-up-value", "made-up-value"),
        ("stripeKeyLive", "made-up-value\n", "made-up-value"),
        ("API_KEYS", f"{SECRET},other", SECRET),
    ],
    ids=range(12),
)
def test_secret_is_redacted_by_the_value_of_a_variable(redact_reason, monkeypatch, name, value, secret_text):
    assert redact_reason(f"refused {secret_text} twice") == f"refused {secret_text} twice"
    monkeypatch.setenv(name, value)
    for encoded_text in (
        secret_text,
        quote_plus(secret_text),
        quote(quote(secret_text)),
        json.dumps(secret_text)[1:-1],
    ):
        assert redact_reason(f"refused {encoded_text} twice") == "refused [key] twice"


def test_secret_that_pydantic_abbreviates_is_redacted(redact_reason, monkeypatch):
    class Login(BaseModel):
        retries: int
        password: int

    token = SECRET * 3
    monkeypatch.setenv("SHOP_TOKEN", token)
    with pytest.raises(ValidationError) as exc_info:
        Login(retries=token, password="hunter2")
    reason = redact_reason(str(exc_info.value))
    assert "input_value='[key]...[key]'" in reason
    assert "hunter2" not in reason


@given(st.text(), st.text(), st.sampled_from(list(ENCODINGS)))
def test_variable_is_redacted_in_any_surrounding_text(prefix, suffix, encoding):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SHOP_TOKEN", SECRET)
        assert SECRET not in redact_secrets(ENCODINGS[encoding](prefix + SECRET + suffix))


@pytest.mark.parametrize(
    "unit",
    ["a", "key=", "password: a ", "://a:", "hook/", "eyJ-", "%25", "\\", "token='", "cookie: a", "-u ", "madeUp"],
)
def test_long_repetitive_text_is_redacted_to_its_end(unit, monkeypatch):
    """A quadratic scan of this text would take minutes."""
    monkeypatch.setitem(os.environ, "SHOP_TOKEN", SECRET)
    assert redact_secrets(unit * (50_000 // len(unit)) + f"\n{SECRET}").endswith("[key]")

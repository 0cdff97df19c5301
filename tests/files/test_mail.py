from datetime import date
from email.message import EmailMessage

import pytest
from pydantic import BaseModel

import gatewright as gw
from gatewright.errors import UsageError
from gatewright.files import read_rows

HEADER_TEXT = (
    'From: Zoë Müller <zoe@example.com>\nTo: help@example.com, "Li, Bo" <bo@example.com>\n'
    "Date: Thu, 02 May 2024 18:30:00 -0700\nSubject: Rückerstattung"
)


class Document(BaseModel):
    id: str
    text: str


class Mail(BaseModel):
    sender: str
    to: list[str]
    date: date
    subject: str
    body: str
    attachments: list[gw.File]


def build_message(body="Grüße, bitte 5 €", **content_options):
    message = EmailMessage()
    for line in HEADER_TEXT.splitlines():
        name, _, value = line.partition(": ")
        message[name] = value
    message.set_content(body, **{"cte": "base64"} | content_options)
    return message


def read_message_row(directory, message, contract=Document):
    (directory / "a.eml").write_bytes(bytes(message))
    (row,) = read_rows(directory, contract)
    return row


def read_message(directory, message, contract=Document):
    row = read_message_row(directory, message, contract)
    assert row.error is None
    return row.value


@pytest.mark.parametrize("options", [{}, {"cte": "quoted-printable", "charset": "iso-8859-15"}, {"cte": "8bit"}])
def test_text_field_gets_decoded_headers_and_body(tmp_path, options):
    document = read_message(tmp_path, build_message(**options))
    assert document == Document(id="a.eml", text=f"{HEADER_TEXT}\n\nGrüße, bitte 5 €")
    assert next(read_rows(tmp_path / "a.eml", Document)).value == document


def test_html_only_message_becomes_text(tmp_path):
    html = '<style>p {}</style><p>5&nbsp;&euro; <b>now</b></p><script>x()</script><a href="https://example.com">pay</a>'
    body = read_message(tmp_path, build_message(html, subtype="html"), Mail).body
    assert body.split() == ["5", "€", "now", "[pay](https://example.com)"]


@pytest.mark.parametrize(("plain_text", "expected"), [("plain", "plain"), (" ", "rich")])
def test_one_alternative_is_read(tmp_path, plain_text, expected):
    message = build_message(plain_text)
    message.add_alternative("<p>rich</p>", subtype="html")
    assert read_message(tmp_path, message, Mail).body == expected


def test_attachments_are_named_in_text_and_fill_file_list(tmp_path):
    message = build_message("See attached")
    message.add_attachment(b"%PDF-1", maintype="application", subtype="octet-stream", filename="März.pdf")
    assert read_message(tmp_path, message).text.endswith("See attached\n\n[Attachment: März.pdf (application/pdf)]")
    assert read_message(tmp_path, message, Mail) == Mail(
        sender="Zoë Müller <zoe@example.com>",
        to=["help@example.com", "bo@example.com"],
        date=date(2024, 5, 2),
        subject="Rückerstattung",
        body="See attached",
        attachments=[gw.File(b"%PDF-1", "application/pdf", "März.pdf")],
    )


def test_forwarded_message_is_decoded(tmp_path):
    message = build_message("FYI")
    message.add_attachment(build_message("Größe"))
    assert read_message(tmp_path, message, Mail).body == f"FYI\n\n[Attached message]\n{HEADER_TEXT}\n\nGröße"


def test_body_field_keeps_subject_when_no_field_takes_it(tmp_path):
    class Ticket(BaseModel):
        body: str

    assert "Subject: Rückerstattung" in read_message(tmp_path, build_message(), Ticket).body


def test_undeclared_utf8_is_read(tmp_path):
    assert read_message(tmp_path, "\ufeffSubject: Zoë\r\n\r\nGrüße\r\n".encode()).text == "Subject: Zoë\n\nGrüße"


@pytest.mark.parametrize(
    ("data", "code", "detail"),
    [
        (b"just some text", "missing_mail_headers", "a.eml"),
        (b"Content-Type: text/plain; charset=bogus\n\nhi", "invalid_encoding", "'bogus'"),
        (b"Subject: a\n\n\xff", "invalid_encoding", "--encoding"),
        (b"Content-Type: application/pkcs7-mime\n\nAAAA", "encrypted_mail", "application/pkcs7-mime"),
        (b"Content-Type: multipart/mixed; boundary=x\n\nAAAA", "missing_mime_boundary", "a.eml"),
        (b"Content-Type: message/rfc822\n\n" * 2000, "nesting_too_deep", "a.eml"),
    ],
    ids=range(6),
)
def test_undecodable_message_is_invalid_row(tmp_path, data, code, detail):
    row = read_message_row(tmp_path, data)
    assert row.error_code == code
    assert detail in row.error


def test_other_files_are_invalid_rows_for_mail_contract(tmp_path):
    (tmp_path / "notes.txt").write_text("hello")
    with pytest.raises(UsageError, match="'sender'", check=lambda error: error.code == "column_not_found"):
        list(read_rows(tmp_path, Mail))
    (tmp_path / "a.EML").write_bytes(bytes(build_message()))
    message, notes = read_rows(tmp_path, Mail)
    assert message.value.subject == "Rückerstattung"
    assert notes.error_code == "not_mail"


@pytest.mark.parametrize(("charset", "codec", "body"), [("iso-8859-1", "cp1252", "5 €"), ("shift_jis", "cp932", "①")])
def test_declared_charset_is_read_as_its_superset(tmp_path, charset, codec, body):
    data = f"Content-Type: text/plain; charset={charset}\n\n{body}".encode(codec)
    assert read_message(tmp_path, data).text == body


def test_attachment_inside_unused_alternative_is_kept(tmp_path):
    message = build_message("plain")
    message.add_alternative("<p>rich</p>", subtype="html")
    message.get_payload(1).add_related(b"png", maintype="image", subtype="png", filename="a.png")
    mail = read_message(tmp_path, message, Mail)
    assert mail.body == "plain"
    assert mail.attachments == [gw.File(b"png", "image/png", "a.png")]

"""Decoding of an .eml file into its headers, its text and its attachments."""

import codecs
import mimetypes
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
lazy from email import message_from_bytes, policy
lazy from email.headerregistry import HeaderRegistry, UnstructuredHeader
lazy from email.message import EmailMessage
lazy from email.utils import getaddresses, parsedate_to_datetime

lazy from inscriptis import get_text  # type: ignore[import-untyped,unused-ignore]
lazy from inscriptis.model.config import ParserConfig  # type: ignore[import-untyped,unused-ignore]

from gatewright._text import quote_value
from gatewright.files.errors import RowError
from gatewright.graph.file import File

_HEADERS = ("From", "To", "Cc", "Date", "Subject")
_SIGNATURE_TYPES = ("application/pkcs7-signature", "application/x-pkcs7-signature", "application/pgp-signature")
_ENCRYPTED_TYPES = ("multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime")
# Mail clients write these labels for text in a superset of the named charset.
_CHARSET_SUPERSETS = {"iso-8859-1": "cp1252", "gb2312": "gb18030", "ks_c_5601-1987": "cp949", "shift_jis": "cp932"}


@dataclass
class DecodedMail:
    """A decoded message."""

    headers: dict[str, str]
    """The decoded values of `_HEADERS` and Message-ID. An absent header is empty."""
    body: str = ""
    attachments: list[File] = field(default_factory=list)

    def format_body(self) -> str:
        """Return the body and a line for each attachment, so that the text shows what it omits."""
        lines = "\n".join(f"[Attachment: {file.name} ({file.media_type})]" for file in self.attachments)
        return f"{self.body}\n\n{lines}".strip()

    def format_message(self) -> str:
        lines = "\n".join(f"{name}: {self.headers[name]}" for name in _HEADERS if self.headers[name])
        return f"{lines}\n\n{self.format_body()}".strip()

    def get_addresses(self, header: str) -> list[str]:
        return [address for _, address in getaddresses([self.headers[header]], strict=False) if "@" in address]

    def get_iso_date(self) -> str:
        """Return the Date header in the sender's time zone, or as written if it is not in RFC 5322 form."""
        try:
            return parsedate_to_datetime(self.headers["Date"]).isoformat()
        except ValueError, OverflowError:
            return self.headers["Date"]


def parse_mail(data: bytes, default_encoding: str | None) -> DecodedMail:
    """Decode `data`, or raise `RowError`. `default_encoding` applies to the parts that declare no charset."""
    registry = HeaderRegistry()
    header_class: Any = UnstructuredHeader
    for name in (*_HEADERS, "Message-ID"):
        registry.map_to_type(name, header_class)  # The structured parsers drop a malformed address or date.
    mail_policy = policy.default.clone(header_factory=registry)
    try:
        message = message_from_bytes(data.removeprefix(codecs.BOM_UTF8).lstrip(), policy=mail_policy)
        if not message.keys():
            raise RowError(
                "the file has no mail headers.", code="missing_mail_headers", hint="Export the message again as .eml."
            )
        return _decode_message(message, default_encoding or "utf-8")
    except RecursionError:
        raise RowError(
            "the message's parts are nested too deeply.", code="nesting_too_deep", hint="Export the innermost message."
        ) from None


def _decode_message(message: EmailMessage, default_encoding: str) -> DecodedMail:
    mail = DecodedMail(
        {name: " ".join(", ".join(message.get_all(name, [])).split()) for name in (*_HEADERS, "Message-ID")}
    )
    mail.body = "\n\n".join(filter(None, _decode_part(message, mail.attachments, default_encoding)))
    return mail


def _decode_part(part: Any, attachments: list[File], default_encoding: str) -> Iterator[str]:
    """Yield the texts of `part` in order, and append everything else to `attachments`."""
    content_type = part.get_content_type()
    if content_type in _ENCRYPTED_TYPES:
        raise RowError(
            f"the message is encrypted or opaquely signed ({content_type}).",
            code="encrypted_mail",
            hint="Export it decrypted.",
        )
    if content_type == "message/rfc822":
        attached_mail = _decode_message(part.get_payload(0), default_encoding)
        attachments += attached_mail.attachments
        yield f"[Attached message]\n{DecodedMail(attached_mail.headers, attached_mail.body).format_message()}"
    elif part.is_multipart():
        if content_type == "multipart/alternative":
            yield from _decode_alternatives(part.get_payload(), attachments, default_encoding)
        else:
            for child in part.get_payload():
                yield from _decode_part(child, attachments, default_encoding)
    elif part.get_content_maintype() == "multipart":
        raise RowError(
            "the message's MIME boundary is missing.",
            code="missing_mime_boundary",
            hint="Export the message again as .eml.",
        )
    elif content_type in ("text/plain", "text/html") and not part.is_attachment() and not part.get_filename():
        yield _decode_text(part, default_encoding)
    elif content_type not in _SIGNATURE_TYPES:
        attachments.append(_build_file(part))


def _decode_alternatives(parts: list[Any], attachments: list[File], default_encoding: str) -> list[str]:
    """Return the texts of the first of `parts` that has any, with a preference for plain text."""
    texts: list[str] = []
    for part in sorted(parts, key=lambda part: part.get_content_type() != "text/plain"):
        if any(texts):
            # Apple Mail puts attachments inside the HTML alternative.
            attachments += (_build_file(leaf) for leaf in part.walk() if leaf.get_filename())
        else:
            texts = list(_decode_part(part, attachments, default_encoding))
    return texts


def _build_file(part: Any) -> File:
    name = " ".join((part.get_filename() or "unnamed").split())
    media_type = part.get_content_type()
    if media_type == "application/octet-stream":
        media_type = mimetypes.guess_file_type(name)[0] or media_type
    return File(part.get_payload(decode=True) or b"", media_type, name)


def _decode_text(part: Any, default_encoding: str) -> str:
    charset = part.get_content_charset("us-ascii")
    charset = default_encoding if charset == "us-ascii" else _CHARSET_SUPERSETS.get(charset, charset)
    try:
        text: str = part.get_payload(decode=True).decode(charset)
    except LookupError, UnicodeError:
        raise RowError(
            f"the message's text cannot be decoded as {quote_value(charset)}.",
            code="invalid_encoding",
            hint="Correct its charset or, if it declares none, set ReadOptions(encoding=...) or --encoding.",
        ) from None
    if part.get_content_subtype() == "html":
        text = get_text(text, ParserConfig(display_links=True, display_images=True))
    return "\n".join(line.rstrip() for line in text.splitlines()).strip()

"""`File`, the field type for an image or a PDF in a contract."""

import base64
import hashlib
import mimetypes
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic_core import core_schema

from gatewright.errors import UsageError

MAX_FILE_BYTES = 256 * 2**20


@dataclass(frozen=True)
class File:
    """Bytes with a media type. The store keeps one copy of the bytes, however many values contain them.

    Attributes:
        data: The content.
        media_type: The MIME type, such as `"image/png"`.
        name: An optional file name.
    """

    data: bytes = field(repr=False)
    media_type: str
    name: str = ""

    @classmethod
    def from_path(cls, path: str | PathLike[str]) -> File:
        """Read a file from disk.

        Args:
            path: The file to read. Its extension determines `media_type`.

        Returns:
            A `File` with the content and the name of `path`.

        Raises:
            UsageError: The file is larger than 256 MB.
            OSError: The file cannot be read.
        """
        path = Path(path)
        if path.stat().st_size > MAX_FILE_BYTES:
            raise UsageError(
                f"{path} is over the limit of {MAX_FILE_BYTES // 2**20} MB for a file.",
                code="file_too_large",
                hint="Split it into smaller files.",
            )
        return cls(path.read_bytes(), mimetypes.guess_type(path)[0] or "application/octet-stream", path.name)

    @cached_property
    def sha256(self) -> str:
        """The SHA-256 of `data`, in hexadecimal."""
        return hashlib.sha256(self.data).hexdigest()

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> core_schema.CoreSchema:
        return core_schema.with_info_plain_validator_function(
            validate_file,
            json_schema_input_schema=core_schema.dict_schema(),
            serialization=core_schema.plain_serializer_function_ser_schema(_serialize_file, info_arg=True),
        )


def validate_file(value: Any, info: core_schema.ValidationInfo) -> File:
    """Return `value` as a `File`. The content for a `sha256` key comes from `info.context["files"]`."""
    contents = info.context.get("files", {}) if isinstance(info.context, dict) else {}
    # A string is never treated as a path, because it may come from a model or an HTTP request.
    match value:
        case File():
            return value
        case {"base64": str(base64_text), "media_type": str(media_type)}:
            return File(base64.b64decode(base64_text), media_type, str(value.get("name", "")))
        case {"sha256": str(digest), "media_type": str(media_type)} if digest in contents:
            return File(contents[digest], media_type, str(value.get("name", "")))
    raise ValueError("a file is needed: gw.File.from_path(...), or an object with base64 and media_type")


def _serialize_file(file: File, info: core_schema.SerializationInfo) -> dict[str, str]:
    """Return `file` as JSON data. The content goes into `info.context["files"]` if that exists, and inline if not."""
    metadata = {"media_type": file.media_type, "name": file.name}
    if isinstance(info.context, dict) and "files" in info.context:
        info.context["files"][file.sha256] = file.data
        return {"sha256": file.sha256} | metadata
    return {"base64": base64.b64encode(file.data).decode()} | metadata

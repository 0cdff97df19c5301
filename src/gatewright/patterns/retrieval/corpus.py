"""Reading the documents of a corpus from a directory or from a file of rows."""

import mimetypes
import os
from collections.abc import Iterator
from pathlib import Path

from pydantic import AliasChoices, BaseModel, Field

from gatewright._text import escape_for_terminal
from gatewright.errors import UsageError
from gatewright.files import ReadOptions, read_rows


class Document(BaseModel):
    """One document of a corpus.

    Attributes:
        doc_id: The id that citations refer to. It must be unique in the corpus.
        text: The content, as plain text or Markdown.
        title: A title, which is indexed with each chunk of `text`.
    """

    doc_id: str
    text: str
    title: str = ""


class _CorpusRow(BaseModel):
    doc_id: str | None = Field(None, validation_alias=AliasChoices("doc_id", "id", "_id"))
    text: str | None = Field(validation_alias=AliasChoices("text", "content", "contents", "body"))
    title: str | None = None


class _CorpusFile(BaseModel):
    text: str = ""


def read_corpus(path: str | os.PathLike[str], options: ReadOptions) -> Iterator[Document]:
    """Return the documents in the directory or file at `path`.

    An unreadable document raises `UsageError`, because skipping it would silently turn answers into refusals.
    """
    if Path(path).is_dir():
        return _read_directory(path, options)
    if Path(path).suffix.lower() in (".md", ".markdown", ".pdf") and Path(path).is_file():
        raise UsageError(
            escape_for_terminal(f"The corpus {path} is a single document."),
            code="corpus_is_document",
            hint="Pass a directory of text or Markdown files.",
        )
    return _read_table(path, options)


def _read_table(path: str | os.PathLike[str], options: ReadOptions) -> Iterator[Document]:
    """Yield one document for each row. If no row has an id, the line numbers are the ids."""
    has_ids = False
    missing_id_location = None
    for row in read_rows(path, _CorpusRow, options=options):
        if row.value is None:
            raise UsageError(str(row.error), code="unreadable_document")
        if row.value.doc_id:
            has_ids = True
        else:
            missing_id_location = row.where
        if has_ids and missing_id_location:
            raise UsageError(
                f"{missing_id_location}: doc_id is missing, but other rows have one.",
                code="missing_document_id",
                hint="Add a doc_id to the row.",
            )
        yield Document(doc_id=row.value.doc_id or str(row.line), text=row.value.text or "", title=row.value.title or "")


def _read_directory(directory: str | os.PathLike[str], options: ReadOptions) -> Iterator[Document]:
    """Yield one document for each file, except images, audio and video. The relative paths are the ids."""
    for row in read_rows(directory, _CorpusFile, options=ReadOptions(encoding=options.encoding)):
        relative_path = row.columns["file"]
        media_type = mimetypes.guess_type(relative_path)[0] or ""
        if media_type.startswith(("image/", "audio/", "video/")):
            continue
        if media_type == "application/pdf":
            raise UsageError(
                f"{row.where}: a PDF cannot be indexed.",
                code="unsupported_document",
                hint="Convert it to text, or move it out of the directory.",
            )
        if row.value is None:
            raise UsageError(str(row.error), code="unreadable_document")
        yield Document(
            doc_id=escape_for_terminal(relative_path),
            text=row.value.text,
            title=escape_for_terminal(os.path.splitext(relative_path)[0]),
        )

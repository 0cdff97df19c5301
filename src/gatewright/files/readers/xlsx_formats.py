"""The number formats of a workbook's cells, which calamine does not report."""

import posixpath
import re
import zipfile
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from xml.etree import ElementTree
from xml.parsers import expat

lazy from xlfmt import format_value  # type: ignore[import-untyped,unused-ignore]

# ECMA-376 part 1, 18.8.30, without General, text, dates and times of day. A file lists any other format that it uses.
_BUILT_IN_FORMATS = {
    "1": "0",
    "2": "0.00",
    "3": "#,##0",
    "4": "#,##0.00",
    "5": "$#,##0_);($#,##0)",
    "6": "$#,##0_);($#,##0)",
    "7": "$#,##0.00_);($#,##0.00)",
    "8": "$#,##0.00_);($#,##0.00)",
    "9": "0%",
    "10": "0.00%",
    "11": "0.00E+00",
    "12": "# ?/?",
    "13": "# ??/??",
    "37": "#,##0 ;(#,##0)",
    "38": "#,##0 ;(#,##0)",
    "39": "#,##0.00;(#,##0.00)",
    "40": "#,##0.00;(#,##0.00)",
    "46": "[h]:mm:ss",
    "48": "##0.0E+0",
}
_LITERAL_PATTERN = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]|general', re.IGNORECASE)
_ELAPSED_TIME_PATTERN = re.compile(r"\[(?:h+|m+|s+)\]", re.IGNORECASE)
_LOCALE_TAG_PATTERN = re.compile(r"\[\$-[^\]]*\]")


@lru_cache(maxsize=256)
def is_identifier_format(format_code: str) -> bool:
    """Return whether `format_code` adds leading zeros, or hyphens between digits."""
    placeholders = _LITERAL_PATTERN.sub("", re.sub(r'\\-|"-"', "-", format_code))
    return bool(re.search(r"(?<![.,0+-])00|[0#]-[0#]", placeholders))


@lru_cache(maxsize=1024)
def format_number(value: float, format_code: str) -> str:
    """Return the text that a spreadsheet displays for `value`, or "" if it displays none."""
    try:
        return str(format_value(value, format_code)).strip()
    except OverflowError:  # The value is a duration of billions of days.
        return ""


def read_number_formats(path: Path, sheet_name: str) -> Iterator[tuple[int, dict[int, str]]]:
    """Yield each row number, from 1, with the format codes of its numeric cells by column number, from 1.

    The sheet is streamed, and is not read at all if the workbook defines no number format.
    """
    with zipfile.ZipFile(path) as archive:
        # Part names are case-insensitive.
        parts = {name.lower().replace("\\", "/"): name for name in archive.namelist()}

        def parse_part(name: str) -> ElementTree.Element:
            return ElementTree.fromstring(archive.read(parts[name]) if name in parts else "<missing/>")

        formats = _get_formats_by_style(parse_part("xl/styles.xml"))
        if not formats:
            return
        relationships = parse_part("xl/_rels/workbook.xml.rels")
        targets = {relationship.get("Id"): relationship.get("Target", "") for relationship in relationships}
        sheets = parse_part("xl/workbook.xml").iterfind("{*}sheets/*")
        (sheet,) = (element for element in sheets if element.get("name") == sheet_name)
        target = targets[next(value for key, value in sheet.items() if key.endswith("}id"))]
        scanner = _SheetScanner(formats)
        part_name = posixpath.normpath(posixpath.join("/xl", target.removeprefix("xl/"))).lstrip("/").lower()
        with archive.open(parts[part_name]) as file:
            while chunk := file.read(2**16):
                scanner.parser.Parse(chunk)
                # The last row may continue in the next chunk.
                yield from scanner.rows[:-1]
                del scanner.rows[:-1]
        yield from scanner.rows


def _get_formats_by_style(styles: ElementTree.Element) -> dict[str, str]:
    """Return the format code of each cell style that formats a number, by the style's index."""
    custom_formats = {
        element.get("numFmtId", ""): element.get("formatCode", "") for element in styles.iterfind("{*}numFmts/*")
    }
    codes = _BUILT_IN_FORMATS | custom_formats
    formats = {}
    for index, style in enumerate(styles.iterfind("{*}cellXfs/*")):
        code = _LOCALE_TAG_PATTERN.sub("", codes.get(style.get("numFmtId", ""), ""))
        is_date = re.search(
            "[dmyhs]", _LITERAL_PATTERN.sub("", code), re.IGNORECASE
        ) and not _ELAPSED_TIME_PATTERN.search(code)
        if code.lower() not in ("", "general", "@") and not is_date:
            formats[str(index)] = code
    return formats


class _SheetScanner:
    """Collects the format codes of numeric cells in `rows`, while `parser` is fed the XML of a sheet."""

    def __init__(self, formats: dict[str, str]) -> None:
        self.rows: list[tuple[int, dict[int, str]]] = [(0, {})]
        self.parser = expat.ParserCreate()
        self.parser.StartElementHandler = self._handle_start_element
        self._formats = formats
        # A cell with no reference follows the previous cell.
        self._reference, self._offset = "", 0

    def _handle_start_element(self, name: str, attributes: dict[str, str]) -> None:
        if name == "c" or name.endswith(":c"):
            if "r" in attributes:
                self._reference, self._offset = attributes["r"], 0
            else:
                self._offset += 1
            code = self._formats.get(attributes.get("s", "0"))
            if code and attributes.get("t", "n") == "n":
                column_letters = self._reference.rstrip("0123456789").upper().encode()
                _, row_formats = self.rows[-1]
                row_formats[get_column_number(column_letters) + self._offset] = code
        elif name == "row" or name.endswith(":row"):
            self.rows.append((int(attributes.get("r") or self.rows[-1][0] + 1), {}))
            self._reference, self._offset = "", 0


@lru_cache(maxsize=1024)
def get_column_number(letters: bytes) -> int:
    """Return 1 for the column A, and 27 for AA."""
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters)))

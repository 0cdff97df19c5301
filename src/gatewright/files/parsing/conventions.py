"""Inference of a column's date order or decimal mark, for ambiguous values such as 03/04/2026 and 1,234."""

from collections import defaultdict
from collections.abc import Callable


class ColumnConventions:
    """The date orders or decimal marks that the unambiguous values of each field use.

    The first call of `infer` scans the whole source once more and retains only the conventions. A source with no
    ambiguous value is therefore converted in a single pass.

    Attributes:
        scan_source: A function that converts every row and discards the results. None if there is nothing to scan.
        is_scanning: Whether `scan_source` is running. Converters then accept ambiguous values and load no files.
    """

    def __init__(self) -> None:
        self.scan_source: Callable[[], None] | None = None
        self.is_scanning = False
        self._conventions_by_field: defaultdict[str, set[str]] = defaultdict(set)

    def record(self, field_path: str, convention: str) -> None:
        self._conventions_by_field[field_path].add(convention)

    def infer(self, field_path: str) -> set[str]:
        """Return every convention that a value of `field_path` uses, anywhere in the source."""
        if self.scan_source is not None:
            scan_source, self.scan_source = self.scan_source, None
            self.is_scanning = True
            try:
                scan_source()
            finally:
                self.is_scanning = False
        return self._conventions_by_field[field_path]


def describe_ambiguity(conventions: set[str]) -> str:
    """Return the reason why a column with these `conventions` cannot resolve an ambiguous value."""
    return "the column uses both formats" if conventions else "no other value in the column shows the format"

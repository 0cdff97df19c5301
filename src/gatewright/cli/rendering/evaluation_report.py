"""Prints the report of an evaluation, a ladder or a calibration."""

from gatewright._text import truncate_value
from gatewright.cli.rendering.output import print_code, print_result
from gatewright.cli.rendering.tables import print_table
from gatewright.evals import Ladder, Report
from gatewright.evals.rendering.blocks import CodeBlock, Paragraph, Table
from gatewright.evals.rendering.layout import build_blocks
from gatewright.evals.rendering.summary import format_subtitle, format_summary, format_title

_MAX_LISTED_CASES = 5
_MAX_CELL_LENGTH = 200


def print_report(report: Report) -> None:
    """Print the text and the tables of `report`. Its plots appear only in the HTML page."""
    print_result(format_title(report), style="bold")
    print_result(format_subtitle(report), style="dim")
    for block in build_blocks(report):
        match block:
            case Table(is_case_list=True) if isinstance(report, Ladder):
                pass  # The failed cases of every rung would obscure the comparison.
            case Table():
                print_result()
                _print_report_table(block)
            case Paragraph():
                print_result(block.text, style="yellow" if block.is_warning else "")
            case CodeBlock():
                print_code(f"  {block.text}", "cyan")
    print_result()
    print_result(format_summary(report), style="bold")


def _print_report_table(table: Table) -> None:
    rows = table.rows[:_MAX_LISTED_CASES] if table.is_case_list else table.rows
    truncated_rows = [[truncate_value(cell, _MAX_CELL_LENGTH) for cell in row] for row in rows]
    print_table(table.columns, truncated_rows, title=table.title)
    if omitted_count := len(table.rows) - len(rows):
        print_result(
            f"{omitted_count:,} more. To see all, add --html report.html or -o results.csv; stored replies are reused.",
            style="dim",
        )

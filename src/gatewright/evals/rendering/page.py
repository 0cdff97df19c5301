"""Rendering of a report as HTML that needs no script and no other file."""

from importlib.resources import files
from xml.etree.ElementTree import Element, tostring

from gatewright.evals.rendering.blocks import CodeBlock, Paragraph, RatePlot, ScorePlot, Table
from gatewright.evals.rendering.elements import add_element
from gatewright.evals.rendering.layout import build_blocks
from gatewright.evals.rendering.plots import add_rate_plot, add_score_plot
from gatewright.evals.rendering.summary import format_subtitle, format_summary, format_title
from gatewright.evals.reports import Report

REPORT_CSS = files(__package__).joinpath("report.css").read_text("utf-8")
"""The style sheet that `html_fragment` needs. Its rules apply only inside `.gw-report`."""
MAX_TABLE_ROWS = 1000
_MAX_EXPANDED_ROWS = 10
_PAGE_CSS = ":root { color-scheme: light dark } body { max-width: 64rem; margin: 2rem auto; padding: 0 1rem }"
_CONTENT_SECURITY_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def html_page(report: Report) -> str:
    """Render a report as a self-contained HTML document.

    Args:
        report: The report of `evaluate`, `ladder` or `calibrate`.

    Returns:
        The document, which has no script and loads no other file.
    """
    document = Element("html", lang="en")
    head = add_element(document, "head")
    add_element(head, "meta", charset="utf-8")
    add_element(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    add_element(head, "meta", http_equiv="Content-Security-Policy", content=_CONTENT_SECURITY_POLICY)
    add_element(head, "title", format_title(report))
    add_element(head, "style", REPORT_CSS + _PAGE_CSS)
    body = add_element(document, "body")
    add_element(body, "main").append(_build_article(report))
    return f"<!doctype html>\n{tostring(document, 'unicode', method='html')}\n"


def html_fragment(report: Report) -> str:
    """Render a report as HTML to embed in another page, which must include `REPORT_CSS`.

    Args:
        report: The report of `evaluate`, `ladder` or `calibrate`.

    Returns:
        One `<article>` element.
    """
    return tostring(_build_article(report), "unicode", method="html")


def _build_article(report: Report) -> Element:
    article = Element("article", {"class": "gw-report"})
    add_element(article, "h1", format_title(report))
    add_element(article, "p", format_subtitle(report), "about")
    add_element(article, "p", format_summary(report), "summary")
    for block in build_blocks(report):
        match block:
            case Paragraph():
                add_element(article, "p", block.text, "warning" if block.is_warning else "")
            case CodeBlock():
                add_element(article, "pre", block.text)
            case Table():
                _add_table(article, block)
            case RatePlot():
                add_rate_plot(article, block)
            case ScorePlot():
                add_score_plot(article, block)
    return article


def _add_table(parent: Element, table: Table) -> None:
    if table.is_case_list:
        parent = add_element(parent, "details")
        if len(table.rows) <= _MAX_EXPANDED_ROWS:
            parent.set("open", "")
        add_element(parent, "summary", f"{table.title} ({len(table.rows):,})")
    else:
        add_element(parent, "h2", table.title)
    scroll_container = add_element(parent, "div", css_class="scroll")
    table_element = add_element(scroll_container, "table", css_class="cases" if table.is_case_list else "")
    column_classes = ["number" if name.startswith(">") else "" for name in table.columns]
    header_row = add_element(add_element(table_element, "thead"), "tr")
    for name, css_class in zip(table.columns, column_classes, strict=True):
        add_element(header_row, "th", name.removeprefix(">"), css_class, scope="col")
    table_body = add_element(table_element, "tbody")
    for row in table.rows[:MAX_TABLE_ROWS]:
        row_element = add_element(table_body, "tr")
        for cell, css_class in zip(row, column_classes, strict=True):
            add_element(row_element, "td", cell, f"{css_class} zero" if cell == "0" else css_class)
    if len(table.rows) > MAX_TABLE_ROWS:
        note = f"These are the first {MAX_TABLE_ROWS:,} rows. For all of them, use report.rows() or -o results.csv."
        add_element(parent, "p", note, "about")

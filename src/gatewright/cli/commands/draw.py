"""`gatewright draw`: renders a graph as Mermaid or SVG."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from gatewright.cli.options import TargetArgument
from gatewright.cli.rendering.output import make_text, print_code, print_note
from gatewright.cli.targets import load_graph
from gatewright.errors import UsageError
from gatewright.files import replace_atomically
from gatewright.graph.drawing import draw_mermaid, draw_svg


def draw_graph(
    target: TargetArgument,
    /,
    *,
    output_path: Annotated[
        Path | None,
        Parameter(
            name=("--output", "-o"),
            help="The file to write: .svg, which needs the graphviz extra, or .mmd or .md for Mermaid. "
            "Without it, print Mermaid.",
        ),
    ] = None,
) -> None:
    """Draw a graph as Mermaid or SVG."""
    graph = load_graph(target)
    if output_path is None:
        print_code(draw_mermaid(graph).rstrip("\n"))
        return
    suffix = output_path.suffix.lower()
    if suffix not in (".svg", ".mmd", ".md"):
        raise UsageError(f"--output must end in .svg, .mmd or .md, got {output_path}.", code="unsupported_format")
    diagram = (draw_svg(graph) if suffix == ".svg" else draw_mermaid(graph)).rstrip("\n")
    content = f"```mermaid\n{diagram}\n```\n" if suffix == ".md" else f"{diagram}\n"
    with replace_atomically(output_path) as temporary_path:
        temporary_path.write_text(content, encoding="utf-8")
    print_note("Wrote ", make_text(output_path, "bold"), ".")

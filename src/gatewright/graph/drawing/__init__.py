"""Drawing a graph as Mermaid or SVG. Both work offline, and also for a graph that fails its checks."""

from gatewright.graph.drawing.mermaid import draw_mermaid
from gatewright.graph.drawing.svg import draw_svg

__all__ = ["draw_mermaid", "draw_svg"]

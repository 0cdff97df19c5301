"""The elements of a graph's diagram before layout: boxes, the arrows between them, and clusters around them."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

from gatewright.graph.edges import FAILURE_LABEL

type ArrowKind = Literal["fixed", "conditional", "failure", "back"]

GATE_KINDS = ("gate", "judge", "panel", "review")


@dataclass(frozen=True)
class Box:
    """A node, a terminal or a connector in a diagram.

    Attributes:
        id: The path of a node. The id of any other box contains `#`, which no node name can.
        kind: A node kind, one of `GATE_KINDS`, or `start`, `end`, `join`, `dead` or `jump`. It is also a CSS class.
        name: The first line of text.
        caption: The second line of text.
        cluster: The id of the cluster that contains the box. A node that contains others is in its own cluster.
    """

    id: str
    kind: str
    name: str = ""
    caption: str = ""
    cluster: str = ""


@dataclass(frozen=True)
class Arrow:
    """An edge in a diagram.

    Attributes:
        tail: The id of the box that it leaves.
        head: The id of the box that it points to.
        origin: The path of the node that it leaves. Empty if it leads into a graph or a fan-out.
        target: The name of its target, as a journal entry's `next` has it.
        outcome: The label of the edge.
        text: The text beside the arrow.
        kind: The line style, which is also a CSS class.
    """

    tail: str
    head: str
    origin: str
    target: str
    outcome: str = ""
    text: str = ""
    kind: ArrowKind = "fixed"


class ClusterContents(NamedTuple):
    boxes: list[Box]
    clusters: list[str]


@dataclass(frozen=True)
class Diagram:
    """The boxes, arrows and clusters of one graph. The id of a cluster is the path of the node that it expands."""

    boxes: tuple[Box, ...]
    arrows: tuple[Arrow, ...]
    clusters: tuple[str, ...] = ()

    @cached_property
    def box_indexes(self) -> Mapping[str, int]:
        """The index in `boxes` of each box id."""
        return {box.id: index for index, box in enumerate(self.boxes)}

    @cached_property
    def cluster_contents(self) -> Mapping[str, ClusterContents]:
        """The boxes and clusters directly inside each cluster. The key of the top level is the empty string."""
        contents: dict[str, ClusterContents] = defaultdict(lambda: ClusterContents([], []))
        for box in self.boxes:
            contents[box.cluster].boxes.append(box)
        for cluster in self.clusters:
            contents[get_parent_path(cluster)].clusters.append(cluster)
        return contents


def build_diagram(structure: Mapping[str, Any]) -> Diagram:
    """Return the diagram for a result of `serialize_graph`."""
    kinds: dict[str, str] = structure["nodes"] | structure["gates"]
    # A graph that is a branch of a `gw.parallel` is not a node itself, but it needs a box and a cluster.
    branch_paths = [path for path in dict.fromkeys(map(get_parent_path, kinds)) if path and path not in kinds]
    kinds |= dict.fromkeys(branch_paths, "graph")
    clusters = dict.fromkeys(filter(None, map(get_parent_path, kinds)))
    clusters_with_edges = {edge["graph"].removesuffix("/") for edge in structure["edges"]}
    boxes = [Box("#START", "start", "START")]
    arrows = []

    def get_exit_id(path: str) -> str:
        return f"{path}#END" if path in clusters else path

    for path, kind in kinds.items():
        parent, _, name = path.rpartition("/")
        caption = f"each, up to {structure['limits'][path]:,}" if kind == "each" else kind
        boxes.append(Box(path, kind, name, caption, cluster=path if path in clusters else parent))
        if parent and parent not in clusters_with_edges:
            arrows.append(Arrow(parent, path, origin="", target=name))
            arrows.append(Arrow(get_exit_id(path), get_exit_id(parent), origin=path, target="END"))
    boxes += [Box(get_exit_id(cluster), "join", cluster=cluster) for cluster in clusters]
    for edge in structure["edges"]:
        cluster, target = edge["graph"].removesuffix("/"), edge["target"]
        origin = "" if edge["origin"] == "START" else edge["graph"] + edge["origin"]
        head = f"{cluster}#END" if target == "END" else edge["graph"] + target
        if target == "DEAD_LETTER":
            # Each origin gets its own box, because arrows to a shared box would cross the whole diagram.
            head = f"{origin}#DEAD_LETTER"
            boxes.append(Box(head, "dead", "dead letter", cluster=cluster))
        elif head == "#END":
            boxes.append(Box(head, "end", "END"))
        tail = get_exit_id(origin) if origin else cluster or "#START"
        arrows.append(Arrow(tail, head, origin, target, edge["label"], _format_arrow_text(edge), _get_arrow_kind(edge)))
    return Diagram(tuple(dict.fromkeys(boxes)), tuple(arrows), tuple(clusters))


def get_parent_path(path: str) -> str:
    return path.rpartition("/")[0]


def _format_arrow_text(edge: Mapping[str, Any]) -> str:
    label: str = edge["label"]
    if edge["loop"] is None:
        return label
    count_text = f"up to {edge['attempts'] - 1}×" if edge["loop"] == "back" else f"attempt {edge['attempts']}"
    return f"{label}, {count_text}" if label else count_text


def _get_arrow_kind(edge: Mapping[str, Any]) -> ArrowKind:
    if edge["loop"] == "back":
        return "back"
    if edge["label"] == FAILURE_LABEL:
        return "failure"
    return "conditional" if edge["conditional"] else "fixed"

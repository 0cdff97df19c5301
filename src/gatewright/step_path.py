"""The grammar of step paths. No other module parses or builds one."""

import re
from collections.abc import Iterable
from typing import NamedTuple

_VISIT_PATTERN = re.compile(r"#\d+")


class Segment(NamedTuple):
    """One part of a step path, such as `each_page#1[3]`."""

    node_name: str
    visit: str
    """Empty where the path names a node and not one visit to it."""
    branch_key: str
    """The index of an item or the name of a parallel graph. Empty if the segment enters no branch."""

    def __str__(self) -> str:
        visit = f"#{self.visit}" if self.visit else ""
        return f"{self.node_name}{visit}[{self.branch_key}]" if self.branch_key else f"{self.node_name}{visit}"


class StepPath(str):
    """The address of a step or of a scope within a run. The store and the public objects call it `place`.

    A step is `name#visit`, after the path of its scope. A scope is one invocation of a graph, and its path is empty
    for the run itself, ends in `/` for a nested graph, and ends in `[key]/` for a branch of a fan-out. For example,
    `each_page#1[3]/extract#2` is the second visit to `extract` in the branch `each_page#1[3]/`.
    """

    __slots__ = ()

    @staticmethod
    def from_segments(segments: Iterable[Segment], *, is_scope: bool = False) -> StepPath:
        return StepPath("/".join(map(str, segments)) + ("/" if is_scope else ""))

    def get_step(self, node_name: str, visit: int) -> StepPath:
        """Return the path of a step in this scope."""
        return StepPath(f"{self}{node_name}#{visit}")

    def get_inner_scope(self, branch_key: int | str | None = None) -> StepPath:
        """Return the scope of this step's nested graph, or of its branch `branch_key`."""
        return StepPath(f"{self}/" if branch_key is None else f"{self}[{branch_key}]/")

    @property
    def is_scope(self) -> bool:
        return not self or self.endswith("/")

    @property
    def segments(self) -> list[Segment]:
        segments = []
        for text in self.removesuffix("/").split("/") if self else ():
            node_name, _, remainder = text.partition("#")
            visit, _, branch_key = remainder.removesuffix("]").partition("[")
            segments.append(Segment(node_name, visit, branch_key))
        return segments

    @property
    def node_name(self) -> str:
        """The name of this step's node."""
        return self[self.rfind("/") + 1 : self.rfind("#")]

    @property
    def visit(self) -> str:
        """The visit number of this step. Empty if the path names a node and not one visit to it."""
        return self.segments[-1].visit if self else ""

    @property
    def scope(self) -> StepPath:
        """The scope that directly contains this step."""
        return StepPath(self[: self.rfind("/") + 1])

    @property
    def parent_step(self) -> StepPath:
        """The fan-out or nested graph that opened this scope. Empty for the run's own scope."""
        return StepPath(self[: self.rfind("[")] if self.endswith("]/") else self[:-1])

    @property
    def branch(self) -> StepPath:
        """The innermost branch that contains or is this path. Empty outside any fan-out."""
        return StepPath(self[: self.rfind("]/") + 2]) if "]/" in self else ROOT

    @property
    def branch_key(self) -> str:
        """The key of this branch: an item's index, or a graph's name in `gw.parallel`."""
        return self[self.rfind("[") + 1 : -2]

    @property
    def branch_depth(self) -> int:
        return self.count("]/")

    @property
    def enclosing_branches(self) -> list[StepPath]:
        """`ROOT`, then each branch that contains or is this path, outermost first."""
        branch = self.branch
        return [*branch.parent_step.enclosing_branches, branch] if branch else [ROOT]

    @property
    def position(self) -> StepPath:
        """This path without visit numbers, which all visits to one node in one branch share."""
        return StepPath(_VISIT_PATTERN.sub("", self))

    @property
    def relative_to_branch(self) -> StepPath:
        """This path without its innermost branch."""
        return StepPath(self.removeprefix(self.branch))

    @property
    def display_name(self) -> str:
        """This branch as a page shows it, without first visits: `each_page[3]` for `each_page#1[3]/`."""
        return self.removesuffix("/").replace("#1[", "[")

    @property
    def branch_prefix(self) -> str:
        """The prefix that the paths in all branches of this fan-out step share."""
        return f"{self}["

    def is_in_scope(self, scope: StepPath) -> bool:
        """Return whether `scope` contains this path, at any depth."""
        return self.startswith(scope)

    def is_selected_by(self, selector: StepPath) -> bool:
        """Return whether this path is the step `selector` or lies inside it. `selector` may omit its visit number."""
        return self == selector or self.is_inside(selector) or self.startswith(f"{selector}#")

    def is_inside(self, step: StepPath) -> bool:
        """Return whether this path lies in the nested graph or in a branch of `step`."""
        return self.startswith((f"{step}/", f"{step}["))

    def get_branch_key(self, fan_out: StepPath) -> str | None:
        """Return the key of the branch of `fan_out` that contains this path, or None if there is none."""
        return self[len(fan_out) + 1 :].partition("]")[0] if self.startswith(f"{fan_out}[") else None


ROOT = StepPath()
"""The scope of the run itself."""

BRANCH_LIKE_PATTERN = "%]/%"
"""The SQL `LIKE` pattern that matches every path inside a branch."""

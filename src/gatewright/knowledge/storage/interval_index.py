"""A relational interval tree (Kriegel, Pötke and Seidl) over the validity intervals of facts.

Each fact stores its fork node in an ordinary index. A query for one instant then reads only the facts that hold at it.
"""

from gatewright.knowledge.domain.intervals import Interval
from gatewright.knowledge.domain.timestamps import INFINITY

_TREE_HEIGHT = 59


def compute_fork_node(interval: Interval) -> int | None:
    """Return the tick in `interval` with the most trailing zero bits: `INFINITY` if it is open, None if it is empty."""
    first_tick, last_tick = interval.start_at, interval.end_at - 1
    if last_tick < first_tick:
        return None
    if interval.end_at == INFINITY:
        return INFINITY
    level = ((first_tick - 1) ^ last_tick).bit_length() - 1
    return last_tick >> level << level


def list_fork_nodes(instant: int) -> tuple[list[int], list[int]]:
    """Return the fork nodes of the closed intervals that can contain `instant`.

    The first list has the nodes up to `instant`, and the second those after it. Neither list is empty.
    """
    path = [(instant >> level | 1) << level for level in range(_TREE_HEIGHT + 1)]
    return [node for node in path if node <= instant], [node for node in path if node > instant]

"""The abstract state of the taint analysis, and the operations with which a step changes it.

Each value of a run's state has a numbered slot, and a set of slots is a bit mask. A slot is tainted if it may hold or
depend on model output that no gate has accepted.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

MODEL_ANSWER = -1
"""The `slot` of a `Decision` that depends on the node's own model call."""


class Decision(NamedTuple):
    """A choice between edges that depends on a tainted value: the source of an implicit flow."""

    vertex: int
    slot: int
    """The slot that the node branched on, or `MODEL_ANSWER`."""


class TaintState(NamedTuple):
    """The taint at one vertex, merged over all paths to it.

    Attributes:
        tainted_slots: The slots that may be tainted.
        derived_slots: For each tainted slot that no gate has yet accepted, the slots that are derived from it on every
            path. Accepting one of those sanitizes later decisions on it.
        decisions: For each tainted decision that controls this vertex, the slots whose acceptance sanitizes it.
    """

    tainted_slots: int
    derived_slots: Mapping[int, int]
    decisions: Mapping[Decision, int]


def build_mask(slots: Iterable[int]) -> int:
    return sum(1 << slot for slot in set(slots))


def merge_states(first: TaintState, second: TaintState) -> TaintState:
    return TaintState(
        first.tainted_slots | second.tainted_slots,
        _merge_masks(first.derived_slots, second.derived_slots),
        _merge_masks(first.decisions, second.decisions),
    )


def _merge_masks[Key](first: Mapping[Key, int], second: Mapping[Key, int]) -> Mapping[Key, int]:
    """Return the union of the keys. A key that both mappings have gets the intersection of its masks."""
    if first is second or not second:
        return first
    return {**first, **{key: mask & first.get(key, mask) for key, mask in second.items()}}


def _update_masks[Key](masks: Mapping[Key, int], sources: int, bit: int, overwritten_slots: int) -> dict[Key, int]:
    """Remove `overwritten_slots` from each mask, and add `bit` to each mask that contained one of `sources`."""
    retained_slots = ~overwritten_slots
    return {
        key: mask & retained_slots | bit if mask & sources else mask & retained_slots for key, mask in masks.items()
    }


class Assign(NamedTuple):
    """Write a new value to a slot.

    Attributes:
        slot: The slot to write.
        sources: The slots that the value is computed from. For a reducer, they include `slot`.
        is_model_output: Whether the value is tainted regardless of `sources`.
        cleared_slots: The slots that the write empties, such as the verdict on the old value.
        is_control_dependent: Whether a tainted decision that controls the write also taints the value.
    """

    slot: int
    sources: int
    is_model_output: bool = False
    cleared_slots: int = 0
    is_control_dependent: bool = True

    def apply(self, state: TaintState) -> TaintState:
        bit = 1 << self.slot
        overwritten_slots = bit | self.cleared_slots
        derived_slots = _update_masks(state.derived_slots, self.sources, bit, overwritten_slots)
        derived_slots.pop(self.slot, None)
        tainted_slots = state.tainted_slots & ~overwritten_slots
        has_implicit_flow = self.is_control_dependent and state.decisions
        if self.is_model_output or state.tainted_slots & self.sources or has_implicit_flow:
            tainted_slots |= bit
            derived_slots[self.slot] = bit
        decisions = _update_masks(state.decisions, self.sources, bit, overwritten_slots)
        return TaintState(tainted_slots, derived_slots, decisions)


class Copy(NamedTuple):
    """Initialize the slot of a nested graph from the slot `source` of the enclosing state."""

    slot: int
    source: int

    def to_assign(self) -> Assign:
        return Assign(self.slot, 1 << self.source, is_control_dependent=False)

    def apply(self, state: TaintState) -> TaintState:
        state = self.to_assign().apply(state)
        derived_slots = {slot: mask for slot, mask in state.derived_slots.items() if slot != self.slot}
        if self.source in derived_slots:
            derived_slots[self.slot] = derived_slots[self.source]
        return state._replace(derived_slots=derived_slots)


class Clear(NamedTuple):
    """Mark slots as empty on this path.

    An empty slot counts as derived from everything, so the other paths decide its derivation when states merge.
    """

    cleared_slots: int

    def apply(self, state: TaintState) -> TaintState:
        return TaintState(
            state.tainted_slots & ~self.cleared_slots,
            {slot: mask | self.cleared_slots for slot, mask in state.derived_slots.items()},
            {decision: mask | self.cleared_slots for decision, mask in state.decisions.items()},
        )


class Sanitize(NamedTuple):
    """Record that a gate accepts the value in `slot`. The slot stays tainted: only `Accepted[T]` is safe to read."""

    slot: int
    cleared_slots: int

    def apply(self, state: TaintState) -> TaintState:
        bit = 1 << self.slot
        return TaintState(
            state.tainted_slots & ~self.cleared_slots,
            {slot: mask for slot, mask in state.derived_slots.items() if not mask & bit},
            {decision: mask for decision, mask in state.decisions.items() if not mask & bit},
        )


type Operation = Assign | Copy | Clear | Sanitize

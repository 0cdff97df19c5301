"""A run's state: one value for each type, held as JSON so that every reader gets its own copy."""

import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from gatewright._text import format_exception
from gatewright.graph.contracts import Contract, ContractError, FileContents
from gatewright.graph.nodes.signature import Param
from gatewright.graph.verdicts import Accept, Accepted, Reject, Rejected, Verdict
from gatewright.step_path import StepPath

type Reducers = Mapping[Contract, Callable[[Any, Any], Any]]
type BranchItems = tuple[tuple[StepPath, bytes], ...]
"""For each branch of a `gw.each` around a step, the branch's path and its item as JSON."""

_LARGE_VALUE_BYTES = 8192
_DECODES_BEFORE_COPYING = 3


class ReducerError(ContractError):
    """A reducer failed. It may have left its total half changed, so no `on_failure` edge of its graph applies."""


class SerializedValue:
    """A validated value as JSON.

    `decoded_copies` holds the copy that validation produced, if any, so that the first reader need not decode.
    """

    __slots__ = ("_decode_count", "_template", "contract", "data", "decoded_copies")
    _decode_count: int
    _template: Any

    def __init__(self, contract: Contract, data: bytes, decoded_copies: list[Any]) -> None:
        self.contract = contract
        self.data = data
        self.decoded_copies = decoded_copies

    @staticmethod
    def encode(contract: Contract, value: Any, files: FileContents) -> SerializedValue:
        """Validate and serialize `value`, adding its files to `files`. Raise `ContractError` if it is invalid."""
        data, decoded_copy = contract.encode(value, files)
        return SerializedValue(contract, data, [decoded_copy])

    @staticmethod
    def from_items(item_contract: Contract, items: list[SerializedValue]) -> SerializedValue:
        return SerializedValue(item_contract.as_list, b"[" + b",".join([item.data for item in items]) + b"]", [])

    @property
    def text(self) -> str:
        return self.data.decode()

    def copy(self) -> SerializedValue:
        """Return a snapshot that shares no decoded copy and no accumulator with this value."""
        return SerializedValue(self.contract, self.data, [])

    def read(self, files: FileContents) -> Any:
        """Return a copy of the value that the caller may mutate."""
        if self.decoded_copies:
            try:
                return self.decoded_copies.pop()
            except IndexError:
                pass  # A branch in another thread took it.
        if len(self.data) > _LARGE_VALUE_BYTES:
            # Every branch of a fan-out may read the whole document, and copying is faster than decoding.
            self._decode_count = getattr(self, "_decode_count", 0) + 1
            if self._decode_count == _DECODES_BEFORE_COPYING:
                self._template = self.contract.decode(self.data, files)
            if hasattr(self, "_template") and (copy := self.contract.copy_value(self._template)) is not None:
                return copy
        return self.contract.decode(self.data, files)


class Accumulator(SerializedValue):
    """The total of a reducer so far. It is serialized only when `data` is read."""

    __slots__ = ("_data", "_files", "reduced_bytes", "value")

    def __init__(self, contract: Contract, value: Any, files: FileContents, reduced_bytes: int) -> None:
        self.contract = contract
        self.decoded_copies = []
        self.value = value
        """The reducer may mutate it when the next result arrives."""
        self.reduced_bytes = reduced_bytes
        self._files = files
        self._data: bytes | None = None

    @property
    def data(self) -> bytes:  # type: ignore[override]
        if self._data is None:
            try:
                self._data, decoded_copy = self.contract.encode(self.value, self._files)
            except ContractError as error:
                raise ReducerError(f"The reducer's total cannot be stored: {error}") from None
            self.decoded_copies.append(decoded_copy)
        return self._data

    def read(self, files: FileContents) -> Any:
        if self.reduced_bytes > _LARGE_VALUE_BYTES and (copy := self.contract.copy_and_verify(self.value)) is not None:
            return copy
        return super().read(files) if self.data else None


class State:
    """The values that the nodes of one scope can read, and the verdict on each current value."""

    __slots__ = ("branch_items", "files", "reducers", "values", "verdicts")

    def __init__(self, files: FileContents, reducers: Reducers) -> None:
        self.files = files
        self.reducers = reducers
        self.branch_items: BranchItems = ()
        self.values: dict[Contract, SerializedValue] = {}
        self.verdicts: dict[Contract, Verdict] = {}

    def create_child(self, reducers: Reducers, input_contract: Contract | None) -> State:
        """Return the initial state of a branch or a nested graph. Its reducers start empty, except for its input."""
        child = State(self.files, reducers)
        child.values, child.verdicts = self.values.copy(), self.verdicts.copy()
        child.branch_items = self.branch_items
        for contract in reducers:
            if contract is input_contract and contract in self.values:
                child.values[contract] = self.values[contract].copy()
            else:
                child.remove_value(contract)
        return child

    def get_values(self, params: Iterable[Param]) -> list[SerializedValue]:
        """Return the values that a node with `params` reads."""
        contracts = (param.contract.verdict_subject or param.contract for param in params if param.contract)
        return [self.values[contract] for contract in dict.fromkeys(contracts) if contract in self.values]

    def find_value(self, type_name: str | None) -> SerializedValue | None:
        return next((value for contract, value in self.values.items() if contract.name == type_name), None)

    def remove_value(self, contract: Contract) -> None:
        self.values.pop(contract, None)
        self.verdicts.pop(contract, None)

    def replace_value(self, value: SerializedValue) -> None:
        """Set `value` without applying a reducer."""
        self.values[value.contract] = value
        self.verdicts.pop(value.contract, None)

    def add_result(self, result: SerializedValue) -> bool:
        """Add a step's result. Return whether it equals the value that a gate has just rejected."""
        contract, is_repeat = result.contract, False
        if self.reducers and contract in self.reducers:
            result = self._reduce(result)
        elif self.verdicts and type(self.verdicts.get(contract)) is Reject:
            is_repeat = self.values[contract].data == result.data
        self.values[contract] = result
        if self.verdicts:
            self.verdicts.pop(contract, None)
        return is_repeat

    def _reduce(self, result: SerializedValue) -> SerializedValue:
        contract, previous = result.contract, self.values.get(result.contract)
        if previous is None:
            return SerializedValue(contract, result.data, result.decoded_copies)
        if type(previous) is Accumulator:
            previous_total, reduced_bytes = previous.value, previous.reduced_bytes
        else:
            previous_total, reduced_bytes = previous.read(self.files), len(previous.data)
        reducer = self.reducers[contract]
        if reducer is operator.add:
            reducer = operator.iadd  # Nothing else references the total, so a list can grow in place.
        try:
            total = reducer(previous_total, result.read(self.files))
        except Exception as error:
            raise ReducerError(f"The reducer for {contract.name} failed: {format_exception(error)}") from error
        if not contract.is_instance(total):
            raise ReducerError(f"The reducer for {contract.name} returned a {type(total).__name__}")
        return Accumulator(contract, total, self.files, reduced_bytes + len(result.data))

    def read_argument(self, param: Param) -> Any:
        contract = param.contract
        if contract is None:
            return param.default
        subject = contract.verdict_subject
        if subject is None:
            if value := self.values.get(contract):
                return value.read(self.files)
        else:
            verdict = self.verdicts.get(subject)
            if type(verdict) is Accept and contract is subject.as_accepted:
                return Accepted(self.values[subject].read(self.files))
            if type(verdict) is Reject and contract is subject.as_rejected:
                return Rejected(self.values[subject].read(self.files), verdict.reason)
        if param.is_optional:
            return param.default
        raise ContractError(f"The state has no {contract.name} for the parameter `{param.name}`")

"""Which definitions matter, which values share cells, and when those cells are last read."""

from collections.abc import Sequence

from cellfold.ir.map_reduce import MapReduce, reads_own_cell
from cellfold.ir.operations import Broadcast
from cellfold.ir.tensor_program import Definition, TensorProgram, Value


def reachable(program: TensorProgram) -> list[Definition]:
    """The definitions that a result needs, and those that may refuse the call."""
    needed, kept = set(program.results), []
    for definition in reversed(program.definitions):
        if definition.value in needed or getattr(definition.operation, "checks_indices", False):
            needed.update(definition.inputs)
            kept.append(definition)
    return kept[::-1]


def alias_of(definition: Definition, *, reshapes: bool) -> Value | None:
    """The operand that has the very same cells in the same order, if there is one."""
    match definition.operation, definition.inputs:
        case Broadcast(shape), (tensor,) if tensor.shape == shape:
            return tensor
        case MapReduce(copies=True) as copy, (tensor,) if reshapes:
            return tensor if reads_own_cell(copy, 0, tensor.shape) else None
    return None


class Liveness:
    """A value's owner is the first value with its cells. It lives until any alias's last use."""

    def __init__(
        self, definitions: Sequence[Definition], results: Sequence[Value], *, reshapes: bool
    ) -> None:
        self._owners: dict[Value, Value] = {}
        self._last_use: dict[Value, int] = {}
        for step, definition in enumerate(definitions):
            if (original := alias_of(definition, reshapes=reshapes)) is not None:
                self._owners[definition.value] = self.owner(original)
                continue
            for value in (definition.value, *definition.inputs):
                self._last_use[self.owner(value)] = step
        for value in results:
            self._last_use[self.owner(value)] = len(definitions)

    def owner(self, value: Value) -> Value:
        return self._owners.get(value, value)

    def dies_at(self, value: Value, step: int) -> bool:
        return self._last_use[self.owner(value)] == step

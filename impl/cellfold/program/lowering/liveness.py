"""Which definitions matter, which values share cells, and when those cells are last read."""

from collections.abc import Sequence

from cellfold.program.forms.nest import reads_own_cell
from cellfold.program.forms.tensors import (
    Broadcast,
    Definition,
    MapReduce,
    Program,
    Value,
    computed_positions,
    operands,
)


def reachable(program: Program) -> list[Definition]:
    """The definitions that a result needs, and those that may refuse the call."""
    needed, kept = set(program.results), []
    for definition in reversed(program.definitions):
        if definition.value in needed or computed_positions(definition.operation):
            needed.update(operands(definition.operation))
            kept.append(definition)
    return kept[::-1]


def alias_of(definition: Definition, *, reshapes: bool) -> Value | None:
    """The operand that has the very same cells in the same order, if there is one."""
    value = definition.value
    match definition.operation:
        case Broadcast(tensor) if tensor.shape == value.shape:
            return tensor
        case MapReduce((tensor,), nest) if reshapes and nest.copies:
            if reads_own_cell(nest, 0, tensor.shape, value.shape):
                return tensor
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
            for value in (definition.value, *operands(definition.operation)):
                self._last_use[self.owner(value)] = step
        for value in results:
            self._last_use[self.owner(value)] = len(definitions)

    def owner(self, value: Value) -> Value:
        return self._owners.get(value, value)

    def dies_at(self, value: Value, step: int) -> bool:
        return self._last_use[self.owner(value)] == step

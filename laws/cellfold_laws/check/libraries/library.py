"""What an adapter provides. An operation is a method of the same name; one left out is lacking."""

import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from cellfold_laws.check.cases import KernelCall, Node
from cellfold_laws.check.formats import DTYPES, Array
from cellfold_laws.check.layouts import FAMILIES, BufferView
from cellfold_laws.check.operations_and_laws import OPERATIONS
from cellfold_laws.check.options import CheckError


class Library:
    dtypes: tuple[str, ...] = DTYPES
    #: The layouts that its arrays can be in.
    families: tuple[str, ...] = FAMILIES
    #: How much of a plan it gets: less where every new shape is compiled.
    share: ClassVar[float] = 1.0
    mutable: ClassVar[bool] = False
    takes_out: ClassVar[bool] = False
    version = ""

    def operations(self) -> tuple[str, ...]:
        return tuple(op for op in OPERATIONS if op == "chain" or hasattr(self, op))

    def kernel(self, op: str, threads: int | None) -> Callable[..., Any]:
        """Its function for one of the operations in `REFERENCED`, if `operations` names any.

        `threads` is for a library that does not take their number from the environment.
        """
        raise NotImplementedError(op)

    def use(self, device: str) -> None:
        if device != "cpu":
            raise CheckError(f"--device {device}: these arrays are on the CPU; see --arrays")

    def try_device(self) -> None:
        """Raises if nothing can be computed, where the library may lack a compiler or a driver."""

    def adopt(self, buffer: Array) -> Any:
        """A flat array of the library's own, holding a copy of `buffer`."""
        return buffer.copy()

    def refill(self, parent: Any, buffer: Array) -> None:
        parent[...] = buffer

    def export(self, array: Any) -> Array:
        """The values as a NumPy array. This forces a lazy result."""
        return np.asarray(array)

    def synchronize(self) -> None:
        """Waits for the device. An error here is a crash."""

    def is_device_error(self, error: BaseException) -> bool:
        return False

    def view(self, parent: Any, view: BufferView) -> Any:
        """Makes the view with the library's own operations, so that it can keep it lazy."""
        cells = self.apply("slice", [parent], axis=0, start=0, count=math.prod(view.parent), step=1)
        array = self.apply("reshape", [cells], shape=list(view.parent))
        for name, arguments in view.steps:
            array = self.apply(name, [array], **arguments)
        return array

    def operands(self, parents: Sequence[Any], call: KernelCall) -> list[Any]:
        """Equal views are one object, as in `a @ a`."""
        made: list[Any] = []
        for i, view in enumerate(call.operands):
            first = call.operands.index(view)
            made.append(made[first] if first < i else self.view(parents[view.buffer], view))
        return made

    def compute(self, call: KernelCall, operands: Sequence[Any], out: Any) -> Any:
        if out is not None:
            (node,) = call.nodes
            return self.apply(
                node.op, [operands[i] for i in node.inputs], **node.arguments, out=out
            )
        return self.evaluate(call.nodes, operands)

    def evaluate(self, nodes: Sequence[Node], operands: Sequence[Any]) -> Any:
        values = list(operands)
        for node in nodes:
            values.append(self.apply(node.op, [values[i] for i in node.inputs], **node.arguments))
        return values[-1]

    def apply(self, op: str, inputs: Sequence[Any], **arguments: Any) -> Any:
        return getattr(self, op)(*inputs, **arguments)


def index(rank: int, axis: int, start: int, count: int, step: int = 1) -> tuple[slice, ...]:
    """A Python index whose bounds are all in range, so that no library's clamping matters."""
    cut = slice(start, start + (count - 1) * step + 1, step) if count else slice(0, 0)
    return tuple(cut if i == axis else slice(None) for i in range(rank))


def signature(
    op: str, inputs: Sequence[Any], arguments: dict[str, Any]
) -> tuple[list[Any], dict[str, Any]]:
    """The arguments of an operation, placed as cellfold's own function of that name takes them."""
    keywords: dict[str, Any]
    keywords = {name: v for name, v in arguments.items() if name in ("mode", "value", "fused")}
    given = [value for name, value in arguments.items() if name not in keywords]
    given = [tuple(value) if isinstance(value, list) else value for value in given]
    if op == "concat":
        return [list(inputs), *given], keywords
    if op == "set_slice":
        return [inputs[0], *given, inputs[1]], keywords
    return [*inputs, *given], keywords

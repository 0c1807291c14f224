"""cellfold itself. It borrows NumPy views of any strides, so those are what it is given."""

import operator
from collections.abc import Sequence
from typing import Any

import cellfold as cf
from cellfold_laws.check.cases import KernelCall
from cellfold_laws.check.formats import Array
from cellfold_laws.check.layouts import BufferView
from cellfold_laws.check.libraries.library import Library, signature
from cellfold_laws.check.operations_and_laws import ARITHMETIC, OPERATIONS

_OPERATORS = (operator.add, operator.sub, operator.mul, operator.truediv)


class Adapter(Library):
    mutable = True
    version = cf.__version__

    def operations(self) -> tuple[str, ...]:
        return tuple(op for op in OPERATIONS if op in (*ARITHMETIC, "chain") or hasattr(cf, op))

    def view(self, parent: Array, view: BufferView) -> Array:
        return view.of(parent)

    def compute(self, call: KernelCall, operands: Sequence[Any], out: Any) -> Any:
        if call.threads is None:
            return self.evaluate(call.nodes, operands)
        with cf.context(workers=call.threads, always_split=True):
            return self.evaluate(call.nodes, operands)

    def apply(self, op: str, inputs: Sequence[Any], **arguments: Any) -> Any:
        if op in ARITHMETIC:
            return _OPERATORS[ARITHMETIC.index(op)](cf.tensor(inputs[0]), inputs[1])
        positional, keywords = signature(op, inputs, arguments)
        return getattr(cf, op)(*positional, **keywords)

"""Call a function of elements once, on stand-ins, and write down what it did."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from cellfold.base.errors import DTypeMismatch
from cellfold.ir.expression import HALVES, Expression, Fold, Node
from cellfold.ir.scalar.operands import adapt, dtype_name, is_fractional, lift
from cellfold.ir.scalar.value import Scalar, untraceable

INDEX = "index"
"""In place of a dtype: an int64 input that adapts to the elements as a Python `int` would."""


def trace(function: Callable[..., Any], dtypes: Sequence[Any]) -> Expression:
    """The expression that `function` computes from one element of each dtype.

    A result that is a Python number takes the dtype of the first input that is not a bool or an
    index. If there is none, it is float32 or int64.
    """
    # Each trace has its own root, which tells its inputs from those left over from another trace.
    root = Scalar("root", "bool")
    inputs = [
        Scalar("input", "int64", (root,), place, weak=True)
        if isinstance(dtype, str) and dtype == INDEX
        else Scalar("input", dtype_name(dtype), (root,), place)
        for place, dtype in enumerate(dtypes)
    ]
    result = lift(function(*inputs))
    plain = "float32" if is_fractional(result) else "int64"
    dtype = next((x.dtype for x in inputs if x.dtype != "bool" and not x.weak), plain)
    result = adapt("trace", result, "bool" if isinstance(result, bool) else dtype)
    return Expression(tuple(x.dtype for x in inputs), _in_order(result, root))


def trace_fold(operation: str, function: Callable[[Any, Any], Any], dtype: Any, start: int) -> Fold:
    """The fold of `function(total, element)`. Half precision folds in float32 and rounds once."""
    name = dtype_name(dtype)
    wide = "float32" if name in HALVES else name
    step = trace(lambda total, x: function(total, x.astype(wide)), (wide, name))
    if step.dtype != wide:
        raise DTypeMismatch(operation, [wide, step.dtype], "op must return its operands' dtype")
    return Fold((start,), (step,), conversion(wide, name))


@functools.cache
def conversion(source: Any, target: Any) -> Expression:
    return trace(lambda x: x.astype(target), [source])


def inline(expression: Expression, *inputs: Scalar) -> Scalar:
    """Apply an expression inside a function that is being traced. This is how expressions fuse."""
    if tuple(x.dtype for x in inputs) != expression.inputs:
        raise DTypeMismatch("trace", [expression.inputs, tuple(x.dtype for x in inputs)])
    values: list[Scalar] = []
    for primitive, dtype, operands, word in expression.nodes:
        made = Scalar(primitive, dtype, tuple(values[place] for place in operands), word)
        values.append(inputs[word] if primitive == "input" else made)
    return values[-1]


def _in_order(result: Scalar, root: Scalar) -> tuple[Node, ...]:
    """The nodes that a result needs, operands first, and equal ones only once."""
    nodes: dict[Node, int] = {}
    places: dict[int, int] = {}
    pending = [result]
    while pending:
        x = pending[-1]
        if x.primitive == "input" and x.operands[0] is not root:
            raise untraceable("an element kept from another traced function")
        operands = () if x.primitive == "input" else x.operands
        if missing := [operand for operand in operands if id(operand) not in places]:
            pending.extend(reversed(missing))
            continue
        node = Node(x.primitive, x.dtype, tuple(places[id(y)] for y in operands), x.word)
        places[id(pending.pop())] = nodes.setdefault(node, len(nodes))
    return tuple(nodes)

"""Check a whole tensor program before any of it is rewritten. There is no fallback."""

from collections.abc import Sequence

import numpy as np

from cellfold.errors import CannotBufferize, CellfoldError, DTypeMismatch, InvalidArgument
from cellfold.plan.layout import plan_concat
from cellfold.plan.padding import edge_shape, padded_shape
from cellfold.plan.shapes import MAX_SPAN, Shape, require_fit
from cellfold.plan.views import whole
from cellfold.program.forms.nest import require_valid
from cellfold.program.forms.tensors import (
    Broadcast,
    Concat,
    Definition,
    Get,
    Literal,
    MapReduce,
    Operation,
    Pad,
    Position,
    Program,
    Set,
    Splat,
    Value,
    operands,
)
from cellfold.program.lowering.liveness import reachable
from cellfold.scalar.expression import WIDTHS

Type = tuple[Shape, np.dtype]


def require_lowerable(program: Program) -> None:
    """Only the definitions that the results can reach are examined."""
    if not isinstance(program, Program):
        raise CannotBufferize("not a tensor program; make one with cf.trace", repr(program))
    defined: dict[int, Value] = {}

    def define(value: Value, where: str) -> None:
        if value.dtype.subdtype or value.dtype.names or value.dtype.hasobject:
            raise CannotBufferize("tensor with array element type", str(value.dtype), where)
        if value.dtype.name not in WIDTHS or not value.dtype.isnative:
            raise CannotBufferize("unsupported element type", str(value.dtype), where)
        if not _constants(value.shape):
            raise CannotBufferize("non-constant extent", f"%{value.number}", where)
        if value.number in defined:
            raise CannotBufferize("a value is defined twice", f"%{value.number}", where)
        defined[value.number] = value

    def use(values: Sequence[Value], where: str) -> None:
        for value in values:
            if defined.get(value.number) != value:
                raise CannotBufferize("a value is used undefined", f"%{value.number}", where)

    for parameter in program.parameters:
        define(parameter, "")
    for definition in reachable(program):
        use(operands(definition.operation), definition.where)
        define(definition.value, definition.where)
        _require_core(definition)
    use(program.results, "")


def _require_core(definition: Definition) -> None:
    value, operation, where = definition.value, definition.operation, definition.where
    match operation:
        case Pad(_, before, after, word) if not _constants((*before, *after, word or 0)):
            raise CannotBufferize("non-constant rank or mode of pad", f"%{value.number}", where)
        case Concat(_, axis) if not _constants([axis]):
            raise CannotBufferize("non-constant axis of concat", f"%{value.number}", where)
    if not isinstance(operation, Operation):
        raise CannotBufferize("unbufferizable tensor operation", type(operation).__name__, where)
    try:
        require_fit("program", value.shape, MAX_SPAN)
        shape, dtype = result_type(operation, value)
    except CellfoldError as error:
        raise CannotBufferize(str(error), f"%{value.number}", where) from None
    if (shape, dtype) != (value.shape, value.dtype):
        raise CannotBufferize(f"its result is {dtype} {list(shape)}", f"%{value.number}", where)


def result_type(operation: Operation, declared: Value) -> Type:
    """What an operation gives, or an error. Some take their shape from the declared result."""
    match operation:
        case Splat(word):
            _require_word(word, declared.dtype)
            return declared.shape, declared.dtype
        case Literal(values):
            if values.flags.writeable or not values.flags.c_contiguous:
                raise InvalidArgument("literal", values.shape, "it must be read-only and dense")
            return values.shape, values.dtype
        case Get(tensor, index):
            require_index("get", tensor.shape, index)
            return (), tensor.dtype
        case Set(tensor, index, element):
            require_index("set", tensor.shape, index)
            if element.shape:
                raise InvalidArgument("set", tensor.shape, "the element must have rank 0")
            return tensor.shape, _one_dtype("set", (tensor, element))
        case Broadcast(tensor):
            axes = zip(tensor.shape, declared.shape, strict=False)
            if len(tensor.shape) != len(declared.shape) or any(n not in (1, m) for n, m in axes):
                raise InvalidArgument("broadcast", tensor.shape, "each extent must stay or be 1")
            return declared.shape, tensor.dtype
        case MapReduce(inputs, nest):
            (total, *takes), finish = nest.fold.step.inputs, nest.fold.finish
            given = [it.dtype.name for it in inputs]
            if takes != given or (total, total) != (nest.fold.step.dtype, *finish.inputs):
                raise DTypeMismatch("map_reduce", [takes, given], "the combiner takes the first")
            _require_word(nest.initial, np.dtype(total))
            require_valid(nest, tuple(it.shape for it in inputs), declared.shape)
            return declared.shape, np.dtype(finish.dtype)
        case Pad(tensor, before, after, None):
            return edge_shape(tensor.shape, before, after, MAX_SPAN), tensor.dtype
        case Pad(tensor, before, after, border):
            _require_word(border or 0, tensor.dtype)
            return padded_shape("pad", tensor.shape, before, after, MAX_SPAN), tensor.dtype
        case Concat(parts, axis):
            shape = plan_concat([whole(part.shape) for part in parts], axis, MAX_SPAN).shape
            if axis < 0:
                raise InvalidArgument("concat", shape, "a program counts axes from the start")
            return shape, _one_dtype("concat", parts)


def require_index(operation: str, shape: Shape, index: Sequence[Position]) -> None:
    if len(index) != len(shape):
        raise InvalidArgument(
            operation, shape, f"it takes one index for each axis, not {len(index)}"
        )
    for position, extent in zip(index, shape, strict=True):
        if not isinstance(position, Value):
            if not isinstance(position, int) or not 0 <= position < extent:
                raise InvalidArgument(operation, shape, f"index {position} is out of range")
        elif position.shape or position.dtype.kind != "i":
            raise InvalidArgument(operation, shape, "an index must be an integer of rank 0")


def _constants(items: Sequence[object]) -> bool:
    return all(isinstance(item, int) for item in items)


def _require_word(word: int, dtype: np.dtype) -> None:
    if not isinstance(word, int) or not 0 <= word < (
        2 if dtype.kind == "b" else 256**dtype.itemsize
    ):
        raise DTypeMismatch("program", [dtype], f"{word!r} is not the bits of an element")


def _one_dtype(operation: str, values: Sequence[Value]) -> np.dtype:
    if len(dtypes := list(dict.fromkeys(value.dtype for value in values))) > 1:
        raise DTypeMismatch(operation, dtypes)
    return dtypes[0]

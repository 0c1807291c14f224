"""Check a whole tensor program before any of it is run or rewritten. There is no fallback."""

from collections.abc import Sequence

from cellfold.base.errors import CannotBufferize, CellfoldError
from cellfold.ir.expression import WIDTHS
from cellfold.ir.operations import Concat, Operation, Pad
from cellfold.ir.tensor_program import Definition, TensorProgram, Value
from cellfold.plan.shapes import MAX_SPAN, require_fit
from cellfold.program.liveness import reachable


def require_well_typed(program: TensorProgram) -> None:
    """Only the definitions that the results can reach are examined."""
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
        use(definition.inputs, definition.where)
        define(definition.value, definition.where)
        _require_core(definition)
    use(program.results, "")


def _require_core(definition: Definition) -> None:
    value, operation, where = definition.value, definition.operation, definition.where
    match operation:
        case Pad(before, after, word) if not _constants((*before, *after, word or 0)):
            raise CannotBufferize("non-constant rank or mode of pad", f"%{value.number}", where)
        case Concat(axis) if not _constants([axis]):
            raise CannotBufferize("non-constant axis of concat", f"%{value.number}", where)
    if not isinstance(operation, Operation):
        raise CannotBufferize("unbufferizable tensor operation", type(operation).__name__, where)
    try:
        require_fit("program", value.shape, MAX_SPAN)
        shape, dtype = operation.result(*(it.type for it in definition.inputs))
    except CellfoldError as error:
        raise CannotBufferize(str(error), f"%{value.number}", where) from None
    if (shape, dtype) != value.type:
        raise CannotBufferize(f"its result is {dtype} {list(shape)}", f"%{value.number}", where)


def _constants(items: Sequence[object]) -> bool:
    return all(isinstance(item, int) for item in items)

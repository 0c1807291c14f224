"""The typing rules that let the proof treat every element as a word, whatever its dtype."""

from collections.abc import Sequence

from cellfold.base.errors import CellfoldError, InvalidShape
from cellfold.ir import buffer_program as buffers
from cellfold.ir.along_axis import Scan, Scatter, Take
from cellfold.ir.buffer_program import Buffer, BufferView
from cellfold.ir.expression import Fold
from cellfold.ir.map_reduce import MapReduce
from cellfold.ir.operations import Broadcast, Get, Pad, Splat
from cellfold.program import Lowered, Program
from cellfold_laws.validation.result import Failure


def require_same_boundary(program: Program, lowered: Lowered) -> None:
    """The two are called alike, and give results of the same shapes and dtypes."""

    def outline(it: Program) -> object:
        types = [[(v.shape, v.dtype) for v in values] for values in (it.parameters, it.results)]
        return types, it.takes, it.gives

    values, held = (*program.parameters, *program.results), (*lowered.parameters, *lowered.results)
    if (
        outline(program) != outline(lowered.source)
        or len(program.parameters) != len(lowered.parameters)
        or [(it.count, it.dtype) for it in values] != [(it.count, it.dtype) for it in held]
    ):
        raise Failure("the programs differ in their parameters or results", certain=True)


def require_runnable(lowered: Lowered) -> None:
    """The executor refuses some programs that have a meaning. Their size is no fault of theirs."""
    try:
        lowered.actions  # noqa: B018
    except InvalidShape:
        return
    except CellfoldError as refusal:
        raise Failure(f"cellfold refuses to run it: {refusal}", certain=True) from None


def lines_of(instruction: buffers.Instruction) -> Sequence[buffers.Instruction]:
    if not isinstance(instruction, buffers.Blocks):
        return (instruction,)
    if not instruction.body or not all(isinstance(it, buffers.Compute) for it in instruction.body):
        raise Failure("blocks are of one or more map_reduces", certain=True)
    return instruction.body


def require_one_type_each(lowered: Lowered) -> None:
    """Every mention of a buffer gives it the same size and dtype."""
    mentioned = [*lowered.parameters, *lowered.results]
    for instruction in (x for it in lowered.instructions for x in (it, *lines_of(it))):
        for field in vars(instruction).values():
            for item in field if isinstance(field, tuple) else (field,):
                if isinstance(item, BufferView | Buffer):
                    mentioned.append(item.buffer if isinstance(item, BufferView) else item)
    first: dict[int, Buffer] = {}
    for buffer in mentioned:
        if first.setdefault(buffer.number, buffer) != buffer:
            raise Failure(f"b{buffer.number} has two types", certain=True)


def require_typed(instruction: buffers.Instruction) -> None:
    """Elements move only between buffers of one dtype, and positions are integers."""
    holds, out = getattr(instruction, "holds", None), getattr(instruction, "out", None)
    typed = not (holds and out) or holds.dtype == out.buffer.dtype
    moved: Sequence[BufferView] = ()
    positions: Sequence[BufferView] = ()
    match instruction:
        case buffers.Init(view, values):
            typed &= (values.dtype, values.size) == (view.buffer.dtype, view.buffer.count)
        case buffers.Check(scalar):
            positions = [scalar]
        case buffers.Copy(_, source):
            moved = [source]
        case buffers.Write(_, at, inputs) | buffers.Compute(_, Get() as at, inputs):
            moved, positions = inputs[:1], inputs[1:]
            typed &= len(inputs) == 1 + at.index.count(None)
        case buffers.Compute(view, MapReduce(fold=fold, maps=maps), inputs):
            typed &= len(maps) == len(inputs) and _folds(fold, inputs, view)
        case buffers.Compute(view, Scan(fold=fold), inputs):
            typed &= len(inputs) == 1 and _folds(fold, inputs, view)
        case buffers.Compute(_, Take(), (tensor, indices)):
            moved, positions = [tensor], [indices]
        case buffers.Compute(view, Scatter(step=step), (tensor, indices, terms)):
            moved, positions = [tensor], [indices]
            kinds = [it.buffer.dtype.name for it in (view, tensor, terms)]
            typed &= [step.dtype, *step.inputs] == kinds
        case buffers.Compute(view, Splat(dtype=dtype), inputs):
            typed &= dtype == view.buffer.dtype and not inputs
        case buffers.Compute(_, Broadcast() | Pad(), inputs):
            moved, typed = inputs, typed and len(inputs) == 1
        case buffers.Concat(_, parts, _, starts):
            moved, typed = parts, typed and len(parts) == len(starts) > 0
        case buffers.Compute():
            typed = False
    typed &= all(out and it.buffer.dtype == out.buffer.dtype for it in moved)
    if not typed or any(it.buffer.dtype.kind != "i" for it in positions):
        raise Failure("its operands are not of the types that it needs", certain=True)


def _folds(fold: Fold, inputs: Sequence[BufferView], out: BufferView) -> bool:
    totals, given = fold.finish.inputs, tuple(it.buffer.dtype.name for it in inputs)
    steps = [(step.dtype, step.inputs) for step in fold.steps]
    ends = (len(fold.initial), fold.finish.dtype) == (len(totals), out.buffer.dtype.name)
    return ends and steps == [(total, totals + given) for total in totals]


def require_same_shapes(instruction: buffers.Instruction) -> None:
    """An operation that names its result's shape names its output's. Layouts go axis by axis."""
    if isinstance(instruction, buffers.Concat):
        rank = len(instruction.out.shape)
        if {len(it.shape) for it in instruction.parts} != {
            rank
        } or not 0 <= instruction.axis < rank:
            raise Failure("its operands are not of its output's rank", certain=True)
        axis, shapes = instruction.axis, [it.shape for it in (instruction.out, *instruction.parts)]
        if len({shape[:axis] + shape[axis + 1 :] for shape in shapes}) > 1:
            raise Failure("its parts and its output differ off the axis", certain=True)
    if not isinstance(instruction, buffers.Compute):
        return
    shape, operation = instruction.out.shape, instruction.operation
    ranks = {len(it.shape) for it in instruction.inputs}
    if isinstance(operation, Pad):
        axes = zip(operation.before, instruction.inputs[0].shape, operation.after, strict=False)
        ranks, named = ranks | {len(operation.before), len(operation.after)}, tuple(map(sum, axes))
    else:
        named = getattr(operation, "shape", shape)
    if isinstance(operation, Broadcast | Pad) and ranks - {len(shape)}:
        raise Failure("its operands are not of its output's rank", certain=True)
    if named != shape or (isinstance(operation, Get) and shape):
        raise Failure("its result is not of its output's shape", certain=True)

"""The typing rules that let the proof treat every element as a word, whatever its dtype."""

from cellfold.program.forms import buffers
from cellfold.program.forms.buffers import Buffer, Lowered, View
from cellfold.program.forms.tensors import Program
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


def require_one_type_each(lowered: Lowered) -> None:
    """Every mention of a buffer gives it the same size and dtype."""
    mentioned = [*lowered.parameters, *lowered.results]
    for instruction in lowered.instructions:
        for field in vars(instruction).values():
            for item in field if isinstance(field, tuple) else (field,):
                if isinstance(item, View | Buffer):
                    mentioned.append(item.buffer if isinstance(item, View) else item)
    first: dict[int, Buffer] = {}
    for buffer in mentioned:
        if first.setdefault(buffer.number, buffer) != buffer:
            raise Failure(f"b{buffer.number} has two types", certain=True)


def require_typed(instruction: buffers.Instruction) -> None:
    """Elements move only between buffers of one dtype, and positions are integers."""
    holds, out = getattr(instruction, "holds", None), getattr(instruction, "out", None)
    typed = not (holds and out) or holds.dtype == out.buffer.dtype
    positions = [it for it in getattr(instruction, "index", ()) if isinstance(it, View)]
    match instruction:
        case buffers.Init(view, values):
            typed &= (values.dtype, values.size) == (view.buffer.dtype, view.buffer.count)
        case buffers.Check(scalar):
            positions.append(scalar)
        case buffers.MapReduce(view, inputs, nest):
            step, finish = nest.fold
            given = [step.dtype, *(it.buffer.dtype.name for it in inputs)]
            typed &= list(step.inputs) == given and len(nest.maps) == len(inputs)
            typed &= (finish.inputs, finish.dtype) == ((step.dtype,), view.buffer.dtype.name)
        case buffers.Concat(view, parts, _, starts):
            typed &= len(parts) == len(starts)
            typed &= all(it.buffer.dtype == view.buffer.dtype for it in parts)
        case (
            buffers.Fill(view, View() as source)
            | buffers.Copy(view, source)
            | buffers.Read(view, source)
            | buffers.Write(view, _, source)
            | buffers.Broadcast(view, source)
            | buffers.Pad(view, source)
        ):
            typed &= source.buffer.dtype == view.buffer.dtype
    if not typed or any(it.buffer.dtype.kind != "i" for it in positions):
        raise Failure("its operands are not of the types that it needs", certain=True)


def require_same_ranks(instruction: buffers.Instruction) -> None:
    """The layout instructions go axis by axis, so their operands have the output's rank."""
    match instruction:
        case buffers.Broadcast(out, source):
            ranks = {len(source.shape)}
        case buffers.Pad(out, source, before):
            ranks = {len(source.shape), len(before)}
        case buffers.Concat(out, parts):
            ranks = {len(part.shape) for part in parts}
        case _:
            return
    if ranks - {len(out.shape)}:
        raise Failure("its operands are not of its output's rank", certain=True)

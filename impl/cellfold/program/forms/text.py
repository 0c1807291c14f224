"""Programs as text, one line for each definition or instruction."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from cellfold.errors import show_shape
from cellfold.plan.affine import IndexMap
from cellfold.program.forms import buffers, tensors
from cellfold.program.forms.buffers import Buffer, Lowered, View
from cellfold.program.forms.nest import Nest
from cellfold.program.forms.tensors import Program, Value
from cellfold.scalar import Expression, identity
from cellfold.words import element

_SYMBOLS = {
    **{"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "and": "&", "or": "|"},
    **{"equal": "==", "not_equal": "!=", "less": "<", "less_equal": "<=", "xor": "^"},
}
_LONGEST_FORMULA = 100


def show_program(program: Program) -> str:
    lines = [f"{_typed(it.value)} = {_operation(it)}" for it in program.definitions]
    return _function(f"program {program.name}", program.parameters, lines, program.results)


def show_lowered(lowered: Lowered) -> str:
    lines = map(show_instruction, lowered.instructions)
    return _function(f"buffers {lowered.source.name}", lowered.parameters, lines, lowered.results)


def show_instruction(instruction: buffers.Instruction) -> str:
    holds = getattr(instruction, "holds", None)
    return _instruction(instruction) + (f"  # {_name(holds)}" if holds else "")


def show_bytes(count: int) -> str:
    for power, unit in ((30, "GiB"), (20, "MiB"), (10, "KiB")):
        if count >= 2**power:
            return f"{count / 2**power:.1f} {unit}"
    return f"{count} bytes"


def _function(
    title: str,
    parameters: Sequence[Value | Buffer],
    lines: Iterable[str],
    results: Sequence[Value | Buffer],
) -> str:
    body = (*lines, f"return {_names(results)}".rstrip())
    return "\n  ".join((f"{title}({', '.join(map(_typed, parameters))}):", *body))


def _operation(definition: tensors.Definition) -> str:
    dtype = definition.value.dtype
    match definition.operation:
        case tensors.Splat(word):
            return f"splat {_element(word, dtype)}"
        case tensors.Literal(values):
            return f"literal {_values(values)}"
        case tensors.Get(tensor, index):
            return f"get {_name(tensor)}[{_names(index)}]"
        case tensors.Set(tensor, index, value):
            return f"set {_name(tensor)}[{_names(index)}] to {_name(value)}"
        case tensors.Broadcast(tensor):
            return f"broadcast {_name(tensor)}"
        case tensors.MapReduce(inputs, nest):
            return f"map_reduce {_nest('out', inputs, nest)}"
        case tensors.Pad(tensor, before, after, border):
            gaps = f"before {show_shape(before)} after {show_shape(after)}"
            return f"pad {_name(tensor)} {gaps} with {_element(border, dtype)}"
        case tensors.Concat(parts, axis):
            return f"concat {_names(parts)} on axis {axis}"
    return repr(definition.operation)


def _instruction(instruction: buffers.Instruction) -> str:
    match instruction:
        case buffers.Alloc(buffer):
            return f"alloc {_typed(buffer)}"
        case buffers.Free(buffer):
            return f"free {_name(buffer)}"
        case buffers.Init(out, values):
            return f"init {_typed(out.buffer)} <- {_values(values)}"
        case buffers.Check(scalar, extent):
            return f"check 0 <= {_name(scalar)} < {extent}"
        case buffers.Fill(out, value):
            shown = _element(value, out.buffer.dtype) if isinstance(value, int) else _name(value)
            return f"fill {_name(out)} <- {shown}"
        case buffers.Copy(out, source):
            return f"copy {_name(out)} <- {_name(source)}"
        case buffers.Read(out, source, index):
            return f"read {_name(out)} <- {_name(source)}[{_names(index)}]"
        case buffers.Write(out, index, scalar):
            return f"write {_name(out)}[{_names(index)}] <- {_name(scalar)}"
        case buffers.Broadcast(out, source):
            return f"broadcast {_name(out)} <- {_name(source)}"
        case buffers.MapReduce(out, inputs, nest):
            return f"map_reduce {_nest(_name(out), inputs, nest)}"
        case buffers.Pad(out, source, before, word):
            border = _element(word, out.buffer.dtype)
            return f"pad {_name(out)} <- {_name(source)} at {show_shape(before)} with {border}"
        case buffers.Concat(out, parts, axis, starts):
            placed = (f"{_name(part)} at {at}" for part, at in zip(parts, starts, strict=False))
            return f"concat {_name(out)} <- {', '.join(placed)} on axis {axis}"


def _nest(out: str, inputs: Sequence[Value | View], nest: Nest) -> str:
    def cell(name: str, index: IndexMap) -> str:
        return f"{name}[{', '.join(map(str, index))}]" if index else name

    def bounds(start: int, extents: Sequence[int]) -> str:
        return ", ".join(f"i{loop}<{extent}" for loop, extent in enumerate(extents, start))

    step, finish = nest.fold
    initial = _element(nest.initial, np.dtype(step.inputs[0]))
    reads = [cell(_name(it), index) for it, index in zip(inputs, nest.maps, strict=False)]
    body = _formula(step, ["acc" if nest.reduction else initial, *reads])
    if nest.reduction:
        body = f"fold({bounds(len(nest.loops), nest.reduction)}; {initial}; {body})"
    if finish != identity(step.dtype):
        body = f"{finish.dtype}({body})"
    loops = f"for {bounds(0, nest.loops)}: " if nest.loops else ""
    return f"{loops}{cell(out, nest.out_map)} <- {body}"


def _formula(expression: Expression, arguments: Sequence[str]) -> str:
    """A long formula is only named by its size."""
    texts: list[str] = []
    for primitive, dtype, operands, word in expression.nodes:
        parts = [texts[place] for place in operands]
        if primitive == "input":
            text = arguments[word] if word < len(arguments) else "?"
        elif primitive == "constant":
            text = _element(word, np.dtype(dtype))
        elif primitive in _SYMBOLS:
            text = f"({parts[0]} {_SYMBOLS[primitive]} {parts[1]})"
        else:
            name = {"convert": dtype, "bitcast": f"bits_as_{dtype}"}.get(primitive, primitive)
            text = f"{name}({', '.join(parts)})"
        if len(text) > _LONGEST_FORMULA + sum(map(len, arguments)):
            read = sorted(node.word for node in expression.nodes if node.primitive == "input")
            return f"<{len(expression.nodes)} steps>({', '.join(arguments[n] for n in read)})"
        texts.append(text)
    return texts[-1][1:-1] if expression.nodes[-1].primitive in _SYMBOLS else texts[-1]


def _element(word: int | None, dtype: np.dtype) -> str:
    if word is None:
        return "edge"
    value = element(word, dtype)[()]
    return f"nan({word:#x})" if math.isnan(value) else str(value)


def _values(values: np.ndarray) -> str:
    shown = ", ".join(map(str, values.flat[:4]))
    return f"({shown}{', ...' if values.size > 4 else ''})"


def _name(item: Value | Buffer | View | int) -> str:
    if isinstance(item, View):
        same = item.shape == item.buffer.shape
        return _name(item.buffer) + ("" if same else f"<{'x'.join(map(str, item.shape))}>")
    if isinstance(item, Value | Buffer):
        return f"{'%' if isinstance(item, Value) else 'b'}{item.number}"
    return str(item)


def _names(items: Iterable[Value | Buffer | View | int]) -> str:
    return ", ".join(map(_name, items))


def _typed(item: Value | Buffer) -> str:
    return f"{_name(item)}: {item.dtype}{show_shape(item.shape) if item.shape else ''}"

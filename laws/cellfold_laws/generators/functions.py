"""Generated functions over tensors, in which values are shared, reused and left to die."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from hypothesis import strategies as st

import cellfold as cf
from cellfold_laws.generators import element_calls, layout_calls, program_calls
from cellfold_laws.generators.calls import Call, Care, Drawer, Pick
from cellfold_laws.generators.operands import arrays, shapes
from cellfold_laws.provers.sampling import Draw
from cellfold_spec.cells import Array
from cellfold_spec.shapes import Shape

_MOST_CELLS = 150


def _drawers(shape: Shape) -> list[Drawer]:
    """Those that take a tensor of this shape. What may be done in place comes up most."""
    found: list[Drawer] = [
        program_calls.subtract,
        element_calls.apply,
        program_calls.alias,
        layout_calls.reshape,
    ] * 3
    found += [
        layout_calls.transpose,
        layout_calls.broadcast_to,
        layout_calls.pad,
        element_calls.combine,
        element_calls.apply_indexed,
    ]
    if shape:
        found += [
            layout_calls.flip,
            layout_calls.slice,
            layout_calls.concat,
            layout_calls.set_slice,
            program_calls.matmul,
            *element_calls.FOLDS,
        ]
    if 0 not in shape:
        found += [
            program_calls.set,
            program_calls.set,
            program_calls.set,
            program_calls.get,
            program_calls.set_at_computed,
            program_calls.map_reduce,
            layout_calls.pad_edge,
            layout_calls.gather,
        ]
        found += [layout_calls.upsample] * (len(shape) > 1) + [
            program_calls.conv2d,
            program_calls.max_pool2d,
        ] * (len(shape) in (3, 4))
    return found


class Function:
    """Values are numbered as they appear: an input, a constant, or a call on earlier ones."""

    def __init__(self) -> None:
        self.inputs: list[Array] = []
        self.steps: list[Array | tuple[Call, list[int]] | None] = []
        self.results: list[int] = []

    def __call__(self, *inputs: Any) -> list[Any]:
        values: list[Any] = []
        given = iter(inputs)
        for step in self.steps:
            if isinstance(step, tuple):
                values.append(step[0].run(cf, *(values[number] for number in step[1])))
            else:
                values.append(next(given) if step is None else cf.tensor(step))
        return [values[number] for number in self.results]

    def __repr__(self) -> str:
        return f"{dict(enumerate(self.steps))} giving {self.results} on {self.inputs}"


@st.composite
def functions(draw: Draw, most_steps: int = 8, dtypes: Sequence[Any] = ("float32",)) -> Function:
    dtype, function = np.dtype(draw(st.sampled_from(dtypes))), Function()
    known: list[Shape] = []

    def add(step: Any, shape: Shape) -> int:
        function.steps.append(step)
        known.append(shape)
        return len(known) - 1

    def operand(shape: Shape) -> int:
        same = [number for number, it in enumerate(known) if it == shape]
        choice = draw(
            st.sampled_from([*same[::-1] * 2, "input", *["literal", "splat"] * bool(known)])
        )
        if choice == "input":
            function.inputs.append(draw(arrays(shape, dtype)))
            return add(None, shape)
        if choice == "splat":
            return add(np.full(shape, draw(st.sampled_from([2, -0.0])), dtype), shape)
        return add(draw(arrays(shape, dtype)), shape) if choice == "literal" else int(choice)

    usable = [operand(draw(shapes(range(5), 24)))]
    for _ in range(draw(st.sampled_from(range(most_steps, 0, -1)))):
        first = draw(st.sampled_from(usable[:-4:-1]))
        call = draw(st.sampled_from(_drawers(known[first])))(Pick(draw, Care.VALID), known[first])
        with cf.context(engine="inline"):
            shape = call.run(cf, *(np.zeros(it, dtype) for it in call.operands)).shape
        if math.prod(shape) <= _MOST_CELLS and all(map(_is_small, call.operands)):
            usable.append(add((call, [first, *map(operand, call.operands[1:])]), shape))
    function.results = [usable[-1], *draw(st.lists(st.sampled_from(usable), max_size=3))]
    return function


def _is_small(shape: Shape) -> bool:
    return math.prod(shape) <= 4 * _MOST_CELLS

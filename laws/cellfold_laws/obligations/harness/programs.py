"""Generated functions over tensors, in which values are shared, reused and left to die."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from hypothesis import strategies as st

import cellfold as cf
from cellfold_laws.obligations.harness import calls
from cellfold_laws.obligations.harness.calls import Call, Care, Drawer, Pick
from cellfold_laws.obligations.harness.operands import arrays, shapes
from cellfold_laws.provers.sampling import Draw
from cellfold_spec.cells import Array
from cellfold_spec.shapes import Shape

_MOST_CELLS = 150


def _cell(pick: Pick, shape: Shape) -> tuple[Any, ...]:
    return tuple(pick.integer(0, extent - 1) for extent in shape)


def get(pick: Pick, shape: Shape) -> Call:
    index = _cell(pick, shape)
    return Call("get", [shape], lambda on, x: on.get(x, index), index=index)


def set(pick: Pick, shape: Shape) -> Call:
    index = _cell(pick, shape)
    return Call("set", [shape, ()], lambda on, x, y: on.set(x, index, y), index=index)


def set_at_computed(pick: Pick, shape: Shape) -> Call:
    """The position on each axis is 0 or the last, as the new element is positive or not."""

    def run(on: Any, x: Any, y: Any) -> Any:
        ends = [on.where(y > 0, np.array(extent - 1), np.array(0)) for extent in shape]
        return on.set(x, ends, on.get(x, ends) + y)

    return Call("set at a computed index", [shape, ()], run)


def alias(pick: Pick, shape: Shape) -> Call:
    return Call("broadcast to its own shape", [shape], lambda on, x: on.broadcast_to(x, shape))


def subtract(pick: Pick, shape: Shape) -> Call:
    return Call("subtract", [shape, shape], lambda on, x, y: on.subtract(x, y))


def matmul(pick: Pick, shape: Shape) -> Call:
    right = (*shape[-1:], *pick.among([(2,), (), (1,), (9,)]))
    fused = pick.among([False, True])
    return Call(
        "matmul", [shape, right], lambda on, a, b: on.matmul(a, b, fused=fused), fused=fused
    )


class Affine(NamedTuple):
    """`(dot(weights, point) + shift) // divisor % extent`, which is always inside the axis."""

    weights: Shape
    shift: int
    divisor: int
    extent: int

    def __call__(self, *point: Any) -> Any:
        total = sum(weight * at for weight, at in zip(self.weights, point, strict=True))
        return (total + self.shift) // self.divisor % self.extent


def affine_map(pick: Pick, loops: int, shape: Shape) -> list[Affine]:
    def axis(extent: int) -> Affine:
        weights = tuple(pick.among([0, 1, 0, 2, -1]) for _ in range(loops))
        return Affine(weights, pick.among([0, 1, -3]), pick.among([1, 1, 2, 3]), extent)

    return [axis(max(extent, 1)) for extent in shape]


def as_function(axes: Sequence[Affine]) -> Callable[..., tuple[Any, ...]]:
    return lambda *point: tuple(axis(*point) for axis in axes)


_COMBINERS = {
    "products": lambda total, x, y: total + x * y,
    "ordered": lambda total, x, y: x - total * 2 + y,
}


def map_reduce(pick: Pick, shape: Shape) -> Call:
    """Maps wrap around their axes, or are plain counters of an operand made to fit them."""
    out, inner = (pick.draw(shapes(range(3), 12)) for _ in range(2))
    rank, name = len(out + inner), pick.among(list(_COMBINERS))
    used = pick.draw(st.permutations(range(rank)))[: pick.integer(0, rank)]
    other, read = tuple((out + inner)[loop] for loop in used), affine_map(pick, rank, shape)
    initial, turn = pick.among([0, 3, calls.ROUNDED_BY_HALVES]), pick.among([0, 0, 1, 5])

    def run(on: Any, x: Any, y: Any) -> Any:
        return on.map_reduce(
            [x, y],
            _COMBINERS[name],
            initial,
            shape=out[::-1],
            loops=out,
            reduction=inner,
            maps=[as_function(read), lambda *point: tuple(point[loop] for loop in used)],
            out_map=lambda *at: tuple((i + turn) % max(n, 1) for i, n in zip(at, out, strict=True))[
                ::-1
            ],
        )

    facts = {"loops": out, "reduction": inner, "read": read, "used": used, "turn": turn}
    return Call(f"map_reduce of {name}", [shape, other], run, **facts)


def _window(pick: Pick, shape: Shape) -> tuple[Shape, Shape, Shape]:
    size = tuple(pick.integer(1, min(extent + 1, 3)) for extent in shape[-2:])
    padding = tuple(pick.integer(int(k > n), k // 2) for k, n in zip(size, shape[-2:], strict=True))
    return size, (pick.integer(1, 3), pick.integer(1, 2)), padding


def conv2d(pick: Pick, shape: Shape) -> Call:
    size, stride, padding = _window(pick, shape)
    filters, options = pick.among([2, 1, 7]), {"stride": stride, "padding": padding}
    operands = [shape, (filters, shape[-3], *size), (filters,)][: pick.among([2, 3])]
    facts = {**options, "fused": pick.among([False, True])}
    return Call("conv2d", operands, lambda on, *xs: on.conv2d(*xs, **facts), **facts)


def max_pool2d(pick: Pick, shape: Shape) -> Call:
    size, stride, padding = _window(pick, shape)
    facts = {"size": size, "stride": stride, "padding": padding}
    return Call("max_pool2d", [shape], lambda on, x: on.max_pool2d(x, **facts), **facts)


def _drawers(shape: Shape) -> list[Drawer]:
    """Those that take a tensor of this shape. What may be done in place comes up most."""
    found: list[Drawer] = [subtract, calls.apply, alias, calls.reshape] * 3
    found += [calls.transpose, calls.broadcast_to, calls.pad, calls.combine, calls.apply_indexed]
    if shape:
        found += [calls.flip, calls.slice, calls.concat, calls.set_slice, matmul, *calls.FOLDS]
    if 0 not in shape:
        found += [set, set, set, get, set_at_computed, map_reduce, calls.pad_edge, calls.gather]
        found += [calls.upsample] * (len(shape) > 1) + [conv2d, max_pool2d] * (len(shape) in (3, 4))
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

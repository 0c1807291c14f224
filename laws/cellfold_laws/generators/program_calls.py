"""Generated calls of `get`, `set`, `map_reduce`, and the operations that become a map_reduce."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from hypothesis import strategies as st

from cellfold_laws.generators.calls import Call, Pick
from cellfold_laws.generators.element_calls import ROUNDED_BY_HALVES
from cellfold_laws.generators.operands import shapes
from cellfold_spec.shapes import Shape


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
    """`(dot(weights, point) + shift) // divisor % extent`, spelled in one of three ways."""

    weights: Shape
    shift: int
    divisor: int
    extent: int
    spelling: int = 0

    def __call__(self, *point: Any) -> Any:
        total = sum(weight * at for weight, at in zip(self.weights, point, strict=True))
        if self.spelling == 1:
            return divmod(divmod(self.shift - -total, self.divisor)[0], self.extent)[1]
        if self.spelling == 2:
            quotient = (total - -self.shift) // self.divisor
            return quotient - quotient // self.extent * self.extent
        return (total + self.shift) // self.divisor % self.extent


def affine_map(pick: Pick, loops: int, shape: Shape) -> list[Affine]:
    def axis(extent: int) -> Affine:
        weights = tuple(pick.among([0, 1, 0, 2, -1]) for _ in range(loops))
        shift, divisor = pick.among([0, 1, -3, 25]), pick.among([1, 1, 2, 3])
        return Affine(weights, shift, divisor, extent, pick.among(range(3)))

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
    initial, turn = pick.among([0, 3, ROUNDED_BY_HALVES]), pick.among([0, 0, 1, 5])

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
    room = zip(size, shape[-2:], padding, strict=True)
    dilation = tuple(pick.integer(1, min((n + 2 * p - 1) // max(k - 1, 1), 3)) for k, n, p in room)
    groups = pick.among([n for n in (2, 3, shape[-3]) if 0 < n < 8 and shape[-3] % n == 0] + [1])
    filters = groups * pick.among([2, 1, 7] if groups == 1 else [2, 1]) + pick.strays()
    operands = [shape, (filters, shape[-3] // groups, *size), (filters,)][: pick.among([2, 3])]
    facts = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    facts["fused"] = pick.among([False, True])
    return Call("conv2d", operands, lambda on, *xs: on.conv2d(*xs, **facts), **facts)


def max_pool2d(pick: Pick, shape: Shape) -> Call:
    size, stride, padding = _window(pick, shape)
    facts = {"size": size, "stride": stride, "padding": padding}
    return Call("max_pool2d", [shape], lambda on, x: on.max_pool2d(x, **facts), **facts)

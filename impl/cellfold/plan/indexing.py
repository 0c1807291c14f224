"""What `t[key]` selects."""

import operator
from typing import Any, NamedTuple

from cellfold.base.errors import InvalidArgument
from cellfold.plan.index_maps import Point
from cellfold.plan.shapes import Shape


class BadIndex(InvalidArgument, IndexError):
    """An invalid argument that is also what Python expects of a subscript."""


class Subscript(NamedTuple):
    """The indices taken along each axis, and the shape that the result is then given."""

    taken: tuple[range, ...]
    shape: Shape

    def source(self, point: Point) -> Point:
        moving = (at for at, extent in zip(point, self.shape, strict=True) if extent != 1)
        return [it[0] if len(it) == 1 else next(moving) * it.step + it.start for it in self.taken]


def plan_index(shape: Shape, key: Any) -> Subscript:
    """NumPy's basic indexing: integers, slices, `...` and None."""
    parts = list(key) if isinstance(key, tuple) else [key]
    gaps = [place for place, part in enumerate(parts) if part is Ellipsis]
    unnamed = len(shape) - sum(part is not None and part is not Ellipsis for part in parts)
    if unnamed < 0 or len(gaps) > 1:
        raise BadIndex("index", shape, "there are too many indices")
    gap = gaps[0] if gaps else len(parts)
    parts[gap : gap + 1] = [slice(None)] * unnamed
    taken: list[range] = []
    result = []
    for part in parts:
        if part is not None:
            taken.append(_indices(shape, len(taken), part))
        if part is None or isinstance(part, slice):
            result.append(1 if part is None else len(taken[-1]))
    return Subscript(tuple(taken), tuple(result))


def _indices(shape: Shape, axis: int, part: Any) -> range:
    every = range(shape[axis])
    try:
        if isinstance(part, slice):
            return every[part] or range(0)
        if not isinstance(part, bool):
            at = every[operator.index(part)]
            return range(at, at + 1)
    except IndexError:
        why = f"the index is outside axis {axis}"
        raise BadIndex("index", shape, why, operator.index(part)) from None
    except (TypeError, ValueError):
        pass
    raise BadIndex("index", shape, "it takes integers, slices with a step not 0, ... and None")

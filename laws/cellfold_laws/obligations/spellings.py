"""More obligations for `cellfold_spec.operations`: the calls of `generators.spellings`."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

import cellfold as cf
from cellfold.base import dtypes
from cellfold_laws.generators.spellings import BY_ROWS, ON_IMAGES, WHOLE, Spelling, difference, spec
from cellfold_laws.generators.values import in_no_order, values
from cellfold_laws.obligations import obligation
from cellfold_laws.obligations.common.call_tests import counting
from cellfold_laws.obligations.common.comparisons import Comparison, each, sweep
from cellfold_laws.obligations.common.outcomes import several
from cellfold_laws.provers.claims import Result
from cellfold_spec.cells import Array
from cellfold_spec.law import Refusal, Refused
from cellfold_spec.layout import layout_keeps_bits
from cellfold_spec.operations import operation_gives_its_bits


def _in_python(total: Any, term: Any) -> Any:
    """No trace can follow a branch."""
    return difference(total, term) if term else -2 * total


_OF_ANY_SHAPE: dict[str, Spelling] = {
    "opaque maps": (
        lambda x, y: (
            cf.apply(x, lambda it: it < 0, opaque=True),
            cf.apply(x, lambda it: float(it) / 4, opaque=True),
            cf.combine(x, y[..., :1], difference, opaque=True),
            cf.apply_indexed(x, difference, opaque=True),
        ),
        lambda x, y: (
            *(x < 0, x / 4, difference(x, y[..., :1])),
            difference(np.arange(x.size, dtype=x.dtype).reshape(x.shape), x),
        ),
    ),
    "an opaque map of bands": (
        lambda x, y: cf.combine(
            x, cf.bands.split(y.ravel()[: y.shape[-1]], 1), difference, opaque=True
        ),
        lambda x, y: difference(x, y.ravel()[: y.shape[-1]]),
    ),
    "an opaque fold": (
        lambda x, y: cf.reduce_axis(x, (1, 0), _in_python, 1, opaque=True),
        lambda x, y: functools.reduce(difference, x.reshape(-1, *x.shape[2:]), 1),
    ),
    "lists and bytes": (
        lambda x, y: (
            *(cf.tensor(x.tolist()), cf.from_list(x.shape, x.numpy().ravel().tolist())),
            *(cf.tensor([1, -2], dtype="int32"), cf.full((2,), True), cf.full((2,), 3)),
            cf.from_storage(x.shape, x.numpy().tobytes()),
            cf.from_storage(x.shape, x.numpy().tobytes(), dtype="int32"),
        ),
        lambda x, y: (
            *(x, x, np.array([1, -2], "int32"), spec.full((2,), True), spec.full((2,), 3)),
            *(x, x.view("int32")),
        ),
    ),
}


def _split(function: Callable[..., Any], *operands: Any) -> Any:
    with cf.context(engine="threads", workers=2, always_split=True):
        return function(*operands)


def _repeated(results: Sequence[Array], rows: Any) -> list[Array]:
    return [result[rows] for result in results]


def _comparisons(seed: int, long: int) -> Iterator[Comparison]:
    """A large operand repeats the rows of a small one, so its result is known from theirs."""
    x, y = (values(2 * seed + n, (3, 2, 3, 4), dtypes.FLOAT32, "unit") for n in range(2))
    y[..., 1, 1] = x[..., 1, 1]
    x[2, 0, 0], x[2, 0, 1], x[2, 1, 2, 1:3], y[2, 0, 1] = -np.inf, -0.0, np.nan, 0
    small: Any = slice(2)
    many, deep = in_no_order((long,), 3), in_no_order((2,) * 7, 3)
    for table, sizes in (WHOLE, [small]), (ON_IMAGES, [small, many]), (BY_ROWS, [many, deep]):
        operands = [(cf.tensor(x[rows]), np.asfortranarray(y[rows])) for rows in sizes]
        for name, (ours, theirs) in table.items():
            with np.errstate(all="ignore"):
                defined = several(theirs(x[small], y[small]) if table is WHOLE else theirs(x, y))
            ways = {"eager": ours}
            if table is not WHOLE:
                ways |= {"split": functools.partial(_split, ours), "compiled": cf.compile(ours)}
            for (rows, given), way in itertools.product(zip(sizes, operands, strict=True), ways):
                if way != "split" or rows is not many or table is ON_IMAGES:
                    yield Comparison(
                        f"{name}, {way}, of shape {given[0].shape}",
                        functools.partial(_repeated, defined, ... if table is WHOLE else rows),
                        functools.partial(ways[way], *given),
                    )
    for shape in (2, 2, 3), (2, *[1] * 7, 3, 2), (1, 1, long):
        x, y = (values(2 * seed + n, shape, dtypes.FLOAT32, "unit") for n in range(2))
        for name, (ours, theirs) in _OF_ANY_SHAPE.items():
            attempts = functools.partial(theirs, x, y), functools.partial(ours, cf.tensor(x), y)
            yield Comparison(f"{name}, of shape {shape}", *attempts)


@obligation(
    operation_gives_its_bits,
    "sweep",
    "defaults, operators, methods and other forms of arguments; float32; eager and compiled; "
    "ranks 4 and 10, and a first axis of {long}",
    long=(2**13 + 1, 2**13 + 1, 2**17 + 1),
)
def _(seed: int, long: int) -> Result:
    return sweep(operation_gives_its_bits, _comparisons(seed, long))


_PARTS = (
    0,
    -1,
    2,
    -3,
    3,
    -4,
    slice(None),
    slice(1, None),
    slice(None, None, -2),
    slice(0, 0),
    ...,
    None,
)
_BAD_PARTS = (slice(None, None, 0), slice(1.0), 1.0, "0")


def _subscripted(x: Any, key: Any) -> Any:
    """NumPy and cellfold raise errors of their own for a bad key."""
    errors: Any = cf.InvalidArgument if isinstance(x, cf.Tensor) else Exception
    try:
        return x[key]
    except errors:
        raise Refused(Refusal.INVALID_ARGUMENT) from None


def _subscripts() -> Iterator[Comparison]:
    keys = [*itertools.product(_PARTS, repeat=2), *_PARTS, *_BAD_PARTS, (..., 0, ...), (0, 1, 2)]
    long = 2**13 + 1
    ends = [(..., it) for it in (*_PARTS, long - 1, long, -long, -long - 1)]
    for shape, chosen in ((3, 3), keys), ((2, long), ends), ((2, *[1] * 7, 3), ends):
        tensor = cf.tensor(array := counting(shape))
        for key in chosen:
            attempts = (functools.partial(_subscripted, x, key) for x in (array, tensor))
            yield Comparison(f"{key} of {shape}", *attempts)


@obligation(
    layout_keeps_bits, "sweep", "subscripts of up to two parts, good and bad, against NumPy"
)
def _(seed: int) -> Result:
    return sweep(each(layout_keeps_bits), _subscripts())

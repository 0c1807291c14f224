"""Arrays and comparisons that the tensor tests share."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

import cellfold as cf
from cellfold.base import dtypes
from cellfold_laws.generators.layouts import in_any_layout

BFLOAT16 = dtypes.BFLOAT16
FLOATS, NUMBERS, DTYPES = ([*map(str, it)] for it in (dtypes.FLOATS, dtypes.NUMBERS, dtypes.ALL))

generated = settings(
    max_examples=60, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck)
)


def bits(array):
    array = np.asarray(array)
    return array.view(f"u{array.itemsize}")


def canonical(array):
    """The array with every NaN made the positive quiet one."""
    array = np.array(array)
    with np.errstate(all="ignore"):
        if "float" in array.dtype.name:
            array[array != array] = np.nan
    return array


def assert_same_bits(actual, expected):
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_array_equal(bits(actual), bits(expected))


def any_bits(shape, dtype="float32", seed=0):
    """Random bit patterns, so NaN payloads and subnormals are among them."""
    dtype, random = np.dtype(dtype), np.random.default_rng(seed)
    top = 1 if dtype.kind == "b" else 256**dtype.itemsize - 1
    return random.integers(0, top, shape, f"u{dtype.itemsize}", endpoint=True).view(dtype)


def ordinary(shape, dtype="float32", seed=0):
    """Values of mixed size, whose sums depend on their order."""
    random = np.random.default_rng(seed)
    return np.array(random.normal(size=shape) * 4.0 ** random.integers(-2, 4, shape)).astype(dtype)


def awkward(dtype):
    """A dtype's extremes and special values, and some others."""
    if "float" in dtype:
        info = ml_dtypes.finfo(dtype)
        sizes = [0, 0.5, 1, 1.5, 2.5, 3, info.max, info.tiny, info.smallest_subnormal, np.inf]
        special = np.array([*sizes, np.nan], dtype)
        special = np.concatenate([special, -special, (bits(special[-2:-1]) + 1).view(dtype)])
    else:
        info = np.iinfo(dtype)
        special = np.array([0, 1, -1, 2, -2, 7, -7, 31, 32, 63, 64, info.min, info.max], dtype)
    return np.concatenate([special, any_bits(12, dtype), ordinary(12, dtype)])


@st.composite
def shapes(draw, min_rank=0, max_rank=6, min_extent=0):
    """Small extents, and sometimes one that fills vectors and leaves a remainder."""
    extents = st.sampled_from(
        [extent for extent in (2, 3, 1, 2, 3, 4, 1, 0) if extent >= min_extent]
    )
    shape = draw(st.lists(extents, min_size=min_rank, max_size=max_rank))
    if shape and draw(st.booleans()):
        shape[draw(st.integers(0, len(shape) - 1))] = draw(st.sampled_from([8, 19, 37]))
    return tuple(shape)


def laid_out(array):
    """The same values: row-major, in a named layout, or with the axes in any order in memory."""
    orders = st.permutations(range(array.ndim))
    permuted = orders.map(lambda order: array.transpose(order).copy().transpose(np.argsort(order)))
    return st.just(array) | in_any_layout(array) | permuted


@st.composite
def operands(draw, array):
    """The same values as a borrowed array, a dense tensor or a banded one."""
    form = draw(st.sampled_from(["banded", "array", "tensor"]))
    if form == "array":
        return draw(laid_out(array))
    with cf.context(engine="inline"):
        t = cf.tensor(array).with_fill(1)
        return t if form == "tensor" else cf.bands.split(t, draw(st.integers(1, 2)))


on_each_engine = pytest.mark.parametrize("engine", ["inline", "threads", "processes"])


def handed_out(engine):
    return cf.context(engine=engine, workers=2, always_split=True)


def problem_of(function, *args, **kwargs):
    with pytest.raises(cf.CellfoldError) as raised:
        function(*args, **kwargs)
    return raised.value

"""Evidence for the laws of mean, softmax and the norms."""

import functools
from typing import Any

import numpy as np
from hypothesis import strategies

import cellfold as cf
from cellfold.ops import normalize
from cellfold_laws.generators.operands import engine
from cellfold_laws.generators.values import values
from cellfold_laws.obligations import property_test
from cellfold_laws.obligations.transcendental import NARROW_FLOATS
from cellfold_laws.provers.sampling import Draw
from cellfold_spec import normalization as spec

_CASES = (8, 30, 500)
_SPLIT = "compiled, on every engine"

_LENGTHS = strategies.sampled_from((19, 1, 2, 67, 0))


def _values(
    draw: Draw, shape: tuple[int, ...], dtype: Any = "float32", special: bool = False
) -> Any:
    mixes = ["unit", "ordinary", "tiny", "huge"] + ["a few special"] * 2 * special
    seed, mix = draw(strategies.integers(0, 2**32), "seed"), draw(strategies.sampled_from(mixes))
    return values(seed, shape, np.dtype(dtype), mix)


def _batch(draw: Draw, dtypes: tuple[str, ...]) -> Any:
    outer = draw(strategies.sampled_from(((3,), (), (2, 1, 3), (0,))), "batch")
    dtype = draw(strategies.sampled_from(dtypes), "dtype")
    return _values(draw, (*outer, draw(_LENGTHS, "length")), dtype, special=True)


def _axis(draw: Draw, x: Any) -> Any:
    return draw(strategies.integers(-x.ndim, x.ndim - 1), "axis")


@property_test(spec.mean_is_sum_over_count, f"{_SPLIT}; every float dtype", cases=_CASES)
def _(draw: Draw) -> bool:
    x = _batch(draw, (*NARROW_FLOATS, "float64"))
    axis = _axis(draw, x)
    with engine(draw):
        return spec.mean_is_sum_over_count(x, axis, cf.mean(x, axis).numpy())


@property_test(spec.softmax_is_its_formula, f"{_SPLIT}; float32 and both halves", cases=_CASES)
def _(draw: Draw) -> bool:
    x = _batch(draw, NARROW_FLOATS)
    axis = _axis(draw, x)
    with engine(draw):
        return spec.softmax_is_its_formula(x, axis, cf.softmax(x, axis).numpy())


@property_test(spec.softmax_is_a_distribution, "compiled; float32 rows to 67", cases=_CASES)
def _(draw: Draw) -> bool:
    row = _values(draw, (draw(_LENGTHS, "length"),), special=True)
    return spec.softmax_is_a_distribution(row, cf.softmax(row).numpy())


@property_test(spec.softmax_ignores_padding, "compiled; float32 rows to 107", cases=_CASES)
def _(draw: Draw) -> bool:
    row = _values(draw, (draw(_LENGTHS, "length"),))
    places = draw(strategies.lists(strategies.integers(0, row.size), min_size=1, max_size=40), "at")
    padded = np.insert(row, places, -np.inf)
    return spec.softmax_ignores_padding(padded, cf.softmax(padded).numpy(), cf.softmax(row).numpy())


@property_test(spec.log_softmax_is_accurate, "compiled; float32 rows to 50,257", cases=(4, 12, 200))
def _(draw: Draw) -> bool:
    row = _values(draw, (draw(strategies.sampled_from((50_257, 19, 1)), "length"),))
    row[0] += draw(strategies.sampled_from((16, 0)), "lead of the first")
    return spec.log_softmax_is_accurate(row, cf.log_softmax(row).numpy())


@property_test(spec.layer_norm_is_its_formula, f"{_SPLIT}; every float dtype", cases=_CASES)
def _(draw: Draw) -> bool:
    x = _batch(draw, (*NARROW_FLOATS, "float64"))
    weight, bias = (
        None if draw(strategies.booleans(), f"no {name}") else _values(draw, x.shape[-1:], x.dtype)
        for name in ("weight", "bias")
    )
    eps = draw(strategies.sampled_from((1e-5, 1e-12, 0.0)), "eps")
    with engine(draw):
        result = cf.layer_norm(x, weight, bias, eps=eps).numpy()
    return spec.layer_norm_is_its_formula(x, weight, bias, eps, result)


@property_test(spec.batch_norm_is_its_formula, f"{_SPLIT}; every float dtype", cases=_CASES)
def _(draw: Draw) -> bool:
    x = _batch(draw, (*NARROW_FLOATS, "float64"))
    axis = _axis(draw, x)
    centre, spread, *parts = (_values(draw, (x.shape[axis],), x.dtype, True) for _ in range(4))
    weight, bias = (None if draw(strategies.booleans(), "left out") else it for it in parts)
    with engine(draw):
        result = normalize.batch_norm(x, axis, centre, abs(spread), weight, bias, 1e-5).numpy()
    defined = spec.batch_norm(x, axis, (centre, abs(spread), weight, bias), 1e-5)
    return spec.batch_norm_is_its_formula(defined, result)


@property_test(spec.norm_keeps_its_statistics, f"{_SPLIT}; every float dtype", cases=_CASES)
def _(draw: Draw) -> bool:
    x = _batch(draw, (*NARROW_FLOATS, "float64"))
    accumulator = draw(strategies.sampled_from(("float64", None)), "accumulator")
    with engine(draw):
        _, *kept = normalize.normalized(x, x.shape, -1, None, None, 1e-5, accumulator)
    return spec.norm_keeps_its_statistics(x, 1e-5, accumulator, [it.numpy() for it in kept])


@property_test(spec.normalization_ignores_the_batch, f"{_SPLIT}; to 70 rows", cases=_CASES)
def _(draw: Draw) -> bool:
    count = draw(strategies.integers(2, 70), "rows")
    x = _values(draw, (count, draw(_LENGTHS, "length")), special=True)
    row = draw(strategies.integers(0, count - 1), "row")
    for function in functools.partial(cf.mean, axis=-1), cf.softmax, cf.layer_norm:
        with engine(draw):
            in_batch = function(x).numpy()[row, ...]
        if not spec.normalization_ignores_the_batch(function(x[row]).numpy(), in_batch):
            return False
    return True

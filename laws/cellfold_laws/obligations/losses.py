"""Obligations for `cellfold_spec.losses`, but for those of the two that have rows."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from hypothesis import strategies as st

import cellfold as cf
from cellfold.base import dtypes
from cellfold.ops import gradients, losses
from cellfold_laws.generators.operands import among, arrays, engine, shapes
from cellfold_laws.generators.values import edges, values
from cellfold_laws.obligations import obligation, property_test
from cellfold_laws.obligations.transcendental import shipped
from cellfold_laws.provers.claims import Result
from cellfold_laws.provers.sampling import Draw
from cellfold_spec import gradients as gradient_spec
from cellfold_spec import losses as spec
from cellfold_spec.cells import Array, without

_CASES = (10, 25, 400)
_WIDE: tuple[np.dtype, ...] = dtypes.FLOAT32, np.dtype("float64")
_COUNT, _BEND = 7, 0.3


@property_test(spec.nll_grad_goes_to_the_targets, "float32 and float64; every engine", _CASES)
def _(draw: Draw) -> bool:
    shape, dtype = among(draw, [(6, 3), (2, 3, 2, 4), (3,), (0, 2)]), among(draw, _WIDE)
    axis, ignored = min(len(shape) - 1, 1), among(draw, [1, -100, 0])
    random, samples = np.random.default_rng(draw(st.integers(0, 99))), without(shape, axis)
    target = np.asarray(random.choice([ignored, *range(shape[axis])], samples))
    each = among(draw, [(), samples]), (shape[axis],), ()
    grad, *given = (draw(arrays(it, dtype), "operand") for it in each)
    weight, whole = (it if among(draw, [True, False]) else None for it in given)
    with engine(draw):
        result = losses.likelihood_grad(grad, np.zeros(shape), target, weight, ignored, whole)
    defined = spec.nll_grad(grad, shape, target, weight, ignored, whole)
    return spec.nll_grad_goes_to_the_targets(defined, result.numpy())


@property_test(spec.log_sum_exp_is_its_formula, "float32; special values; every engine", _CASES)
def _(draw: Draw) -> bool:
    x = draw(arrays(draw(shapes(range(1, 4)), "shape"), dtypes.FLOAT32), "operand")
    axis = draw(st.integers(-x.ndim, x.ndim - 1), "axis")
    with engine(draw):
        result = losses.log_sum_exp(x, axis, False).numpy()
    return spec.log_sum_exp_is_its_formula(x, axis, result)


def _operands(seed: int, dtype: np.dtype, count: int) -> list[Array]:
    """Every pair of boundary values in each two neighbours, then probabilities, then others."""
    random, pool = np.random.default_rng(seed), np.append(edges(dtype), np.array(_BEND, dtype))
    pairs = np.repeat(pool, len(pool)), np.tile(pool, len(pool))
    mixed = [
        [pairs[n % 2], random.choice(pool, count), random.random(count).astype(dtype)]
        + [values(seed + n, (count,), dtype, mix) for mix in ("unit", "ordinary")]
        for n in range(4)
    ]
    return [np.concatenate(it) for it in mixed]


def _terms(dtype: np.dtype, g: Array, x: Array, y: Array, w: Array) -> Iterator[tuple[Any, ...]]:
    """Each name, its arguments, and the definition's if those differ."""
    if dtype in _WIDE:
        yield "squared_grad", (g, x, y, 1 / _COUNT), (g, x, y, _COUNT)
        for name in "huber", "smooth_l1":
            yield name, (x, y, _BEND)
            yield f"{name}_grad", (g, x, y, 1 / _COUNT, _BEND), (g, x, y, _COUNT, _BEND)
    if dtype == dtypes.FLOAT32:
        yield "soft_margin", (x, y)
        yield "soft_margin_grad", (g, x, y, _COUNT)
        yield "binary_entropy", (x, y, w)
        yield "binary_entropy_grad", (g, x, y, w, _COUNT)
    if dtype.itemsize < 8:
        yield from (("entropy_of_logits", (x, y, w, it)) for it in (None, g))


_MIX = "every pair of boundary values, and {count} each of four other kinds"


@obligation(
    spec.loss_terms_are_their_formulas,
    "sweep",
    f"with their gradients; each dtype that they take; {_MIX}",
    count=(100, 300, 20_000),
)
def _(seed: int, count: int) -> Result:
    cases = 0
    for dtype in dtypes.FLOATS:
        for name, *arguments in _terms(dtype, *_operands(seed, dtype, count)):
            result = getattr(losses, name)(*arguments[0]).numpy()
            with np.errstate(all="ignore"):
                defined = getattr(spec, name)(*arguments[-1])
            if not spec.loss_terms_are_their_formulas(defined, result):
                return Result("refuted", f"{name} in {dtype}")
            cases += result.size
    return Result("tested", f"{cases} cases")


@obligation(
    gradient_spec.activation_grad_is_its_formula,
    "sweep",
    f"float32, and float64 for tanh and sigmoid; {_MIX}",
    count=(100, 300, 20_000),
)
def _(seed: int, count: int) -> Result:
    each = [(name, dtypes.FLOAT32) for name in gradient_spec.ACTIVATION_GRADS]
    for name, dtype in *each, ("tanh", _WIDE[1]), ("sigmoid", _WIDE[1]):
        grad, x, *_ = _operands(seed, dtype, count)
        result = gradients.activation_grad(name, grad, x).numpy()
        if not gradient_spec.activation_grad_is_its_formula(name, grad, x, result):
            return Result("refuted", f"{name} in {dtype}")
    return Result("tested", f"{(len(each) + 2) * x.size} cases")


Function = Callable[[Array], cf.Tensor]


def _with_gradients(x: Array, y: Array) -> Iterator[tuple[str, Function, cf.Tensor]]:
    one = np.ones_like(x)
    for name, rest, more in (
        ("squared", (), (1,)),
        ("huber", (_BEND,), (1, _BEND)),
        ("smooth_l1", (_BEND,), (1, _BEND)),
        ("soft_margin", (), (1,)),
        ("binary_entropy", (2,), (2, 1)),
    ):
        loss = functools.partial(lambda f, rest, at: f(at, y, *rest), getattr(losses, name), rest)
        yield name, loss, getattr(losses, f"{name}_grad")(one, x, y, *more)
    for name in gradient_spec.ACTIVATION_GRADS:
        kept = shipped(name)(x) if name in ("tanh", "sigmoid") else x
        yield name, shipped(name), gradients.activation_grad(name, one, kept)


@obligation(spec.gradient_is_the_slope, "sweep", "float32; a grid of arguments from 0.1 to 0.9")
def _(seed: int) -> Result:
    step, cases = 2.0**-10, 0
    x, y = np.array([*itertools.product(np.linspace(0.1, 0.9, 17), (0.02, 0.53, 0.98))], "f4").T
    for name, function, gradient in _with_gradients(x, y):
        sides = zip(*(function(x + it).tolist() for it in (-step, step)), strict=True)
        for at, pair, slope in zip(x, sides, gradient.tolist(), strict=True):
            if not spec.gradient_is_the_slope(pair, step, slope):
                return Result("refuted", f"that of {name} at {at} is {slope}")
            cases += 1
    return Result("tested", f"{cases} cases")

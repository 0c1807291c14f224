"""Evidence for the laws of the elementary functions and the activations."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from hypothesis import strategies

import cellfold as cf
from cellfold.ir.scalar import trace
from cellfold.ir.scalar.hard_cases import HARD_CASES
from cellfold.ir.scalar.inverses import ERFINV_HARD_CASES
from cellfold.ops.transcendental import atan2, correctly_rounded
from cellfold_laws.obligations import Law, obligation, property_test
from cellfold_laws.provers import expressions
from cellfold_laws.provers.claims import Result
from cellfold_laws.provers.sampling import Draw
from cellfold_spec import elementary
from cellfold_spec import transcendental as spec
from cellfold_spec.law import NotApplicable

NARROW_FLOATS = ("float32", "float16", "bfloat16")
_SAMPLE = "random bits, both sides of each seam, zeros, subnormals, infinities and NaN"
_CASES = (4, 12, 300)

_SEAMS = np.array([0, 0.625, 1, 1.4142135, 4, 10, 20, 87.33655, 88.72284, 89, 104, np.inf], "f4")


def shipped(name: str) -> Callable[[Any], cf.Tensor]:
    if name == "gelu_tanh":
        return functools.partial(cf.gelu, approximate="tanh")
    return getattr(cf, name, functools.partial(correctly_rounded, name))


def arguments(draw: Draw, *, nan: bool = True) -> np.ndarray:
    """About a thousand float32s: any bits, the range where results vary, and each seam."""
    random = np.random.default_rng(draw(strategies.integers(0, 2**32), "seed"))
    words = random.integers(0, 2**32, 256, np.uint32)
    seams = (_SEAMS.view(np.int32)[:, None] + np.arange(-2, 3, dtype=np.int32)).ravel().view("f4")
    varying = (random.uniform(-1, 1, (256, 3)) * (1, 8, 105)).astype("f4").ravel()
    x = np.concatenate([words.view("f4"), seams, -seams, varying])
    return x if nan else x[~np.isnan(x)]


def _same_bits(law: Law, names: Any, draw: Draw) -> bool:
    with np.errstate(all="ignore"):
        x = arguments(draw)
        inputs = [x.astype(dtype) for dtype in NARROW_FLOATS]
    return all(law(name, x, shipped(name)(x).numpy()) for name in names for x in inputs)


_law: Law
for _law, _names in (
    (spec.function_is_its_sequence, spec.FUNCTIONS),
    (spec.activation_is_its_formula, spec.ACTIVATIONS),
):
    property_test(_law, f"compiled; float32 and both halves; {_SAMPLE}", cases=_CASES)(
        functools.partial(_same_bits, _law, _names)
    )


@property_test(spec.function_error_is_bounded, f"compiled; {_SAMPLE}", cases=_CASES)
def _(draw: Draw) -> bool:
    x = arguments(draw, nan=False)
    law = spec.function_error_is_bounded
    return all(law(name, x, shipped(name)(x).numpy()) for name in spec.FUNCTIONS)


@property_test(spec.tanh_and_erf_are_odd, f"compiled; {_SAMPLE}", cases=_CASES)
def _(draw: Draw) -> bool:
    x = arguments(draw, nan=False)
    return all(spec.tanh_and_erf_are_odd(x, f(x).numpy(), f(-x).numpy()) for f in (cf.tanh, cf.erf))


def _pointwise(law: Law, names: tuple[str, ...], draw: Draw) -> bool:
    x, verdicts = arguments(draw), []
    for name in names:
        for pair in zip(x.tolist(), shipped(name)(x).tolist(), strict=True):
            try:
                verdicts.append(law(*pair))
            except NotApplicable:
                continue
    return bool(verdicts) and all(verdicts)


for _law, _named in (
    (spec.exp_saturates, ("exp",)),
    (spec.exp_of_zero_is_one, ("exp",)),
    (spec.tanh_and_erf_saturate, ("tanh", "erf")),
    (spec.sigmoid_is_a_probability, ("sigmoid",)),
    (spec.silu_and_gelu_are_gates, ("silu", "gelu", "gelu_tanh")),
):
    property_test(_law, f"compiled; {_SAMPLE}", cases=_CASES)(
        functools.partial(_pointwise, _law, _named)
    )


def _prove(law: Law, name: str, seed: int) -> Result:
    function = shipped(name)
    return expressions.prove(law, trace(function, ["float32"]), lambda x: function([x]).item())


for _law, _name in (
    (spec.exp_saturates, "exp"),
    (spec.tanh_and_erf_saturate, "tanh"),
    (spec.tanh_and_erf_saturate, "erf"),
):
    obligation(_law, "z3", f"the traced expression of {_name}; every float32")(
        functools.partial(_prove, _law, _name)
    )


_CHUNK = 1 << 14
_STEPS = (1_000_003, 65_521, 1)


def _floats(name: str, step: int) -> Iterator[np.ndarray]:
    """The float32s whose bits are a multiple of `step`, after the seams and the hard cases."""
    hard = np.array(
        list({**HARD_CASES, "erfinv": ERFINV_HARD_CASES}.get(name, ())), np.uint32
    ).view("f4")
    notable = np.concatenate([_SEAMS, hard, np.ldexp(np.float32(1), np.arange(-149, 128))])
    yield np.concatenate([notable, -notable, np.array([-150, np.nan], "f4")])
    for start in range(0, 2**32, _CHUNK * step):
        yield np.arange(start, min(start + _CHUNK * step, 2**32), step, dtype="u4").view("f4")


@cf.context(engine="inline")
def sweep(law: Law, names: Sequence[str], seed: int, step: int) -> Result:
    count = 0
    for name in names:
        function = shipped(name)
        for x in _floats(name, step):
            if not law(name, x, result := function(x).numpy()):
                at = next(n for n in range(x.size) if not law(name, x[n, None], result[n, None]))
                return Result("refuted", f"{name}({x[at]!s}) gives {result[at]!s}")
            count += x.size
    return Result("tested", f"{count} cases")


for _law, _swept in (
    (spec.function_is_its_sequence, tuple(spec.FUNCTIONS)),
    (spec.activation_is_its_formula, tuple(spec.ACTIVATIONS)),
    (elementary.function_is_correctly_rounded, elementary.NAMES),
):
    _scope = "one float32 in every {step}, powers of two, special values and hard cases"
    obligation(_law, "sweep", f"compiled; {', '.join(_swept)}; {_scope}", step=_STEPS)(
        functools.partial(sweep, _law, _swept)
    )


def _powers(draw: Draw) -> tuple[np.ndarray, np.ndarray]:
    """Every pair of special values, exact ties, any bits, and powers from all over the range."""
    random = np.random.default_rng(draw(strategies.integers(0, 2**32), "seed"))
    special = np.array([0, 1e-45, 0.5, 1, 2, 3, 4097, 4099, 2**24 - 1, 3e38, np.inf, np.nan], "f4")
    grid = np.meshgrid(*[np.concatenate([special, -special])] * 2)
    words = random.integers(0, 2**32, (2, 100), np.uint32).view("f4")
    bases = np.exp2(random.normal(0, 1, 600) * random.choice([1e-5, 1, 20], 600))
    spread = np.array([bases, random.uniform(-152, 130, 600) / np.log2(bases)], "f4")
    a, b = np.concatenate([np.reshape(grid, (2, -1)), words, spread], 1)
    return a, b


_PAIRS = "compiled; float32; special values, ties, random bits, and results of every size"


@property_test(elementary.pow_is_its_sequence, _PAIRS, cases=_CASES)
def _(draw: Draw) -> bool:
    a, b = _powers(draw)
    return elementary.pow_is_its_sequence(a, b, cf.pow(a, b).numpy())


@property_test(elementary.pow_error_is_bounded, _PAIRS, cases=_CASES)
def _(draw: Draw) -> bool:
    a, b = _powers(draw)
    a, b = (x[(a > 0) & (b == b)] for x in (a, b))
    return elementary.pow_error_is_bounded(a, b, cf.pow(a, b).numpy())


def _points(draw: Draw) -> tuple[np.ndarray, np.ndarray]:
    """The pairs for `pow`, and points at every angle."""
    random = np.random.default_rng(draw(strategies.integers(0, 2**32), "seed"))
    y, x = np.concatenate([_powers(draw), random.normal(0, 1, (2, 1000)).astype("f4")], 1)
    return y, x


_POINTS = "compiled; float32; special values, random bits, and points at every angle"


@property_test(elementary.atan2_is_its_sequence, _POINTS, cases=_CASES)
def _(draw: Draw) -> bool:
    y, x = _points(draw)
    return elementary.atan2_is_its_sequence(y, x, atan2(y, x).numpy())


@property_test(elementary.atan2_error_is_bounded, _POINTS, cases=_CASES)
def _(draw: Draw) -> bool:
    y, x = _points(draw)
    y, x = (it[(y == y) & (x == x)] for it in (y, x))
    return elementary.atan2_error_is_bounded(y, x, atan2(y, x).numpy())

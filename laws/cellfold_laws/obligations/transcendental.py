"""Evidence for the laws of exp, tanh, erf and the activations."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from hypothesis import strategies

import cellfold as cf
from cellfold.ir.scalar import trace
from cellfold_laws.obligations import Law, obligation, property_test
from cellfold_laws.provers import expressions
from cellfold_laws.provers.claims import Result
from cellfold_laws.provers.sampling import Draw
from cellfold_spec import transcendental as spec
from cellfold_spec.law import NotApplicable

NARROW_FLOATS = ("float32", "float16", "bfloat16")
_SAMPLE = "random bits, both sides of each seam, zeros, subnormals, infinities and NaN"
_CASES = (4, 12, 300)

_SEAMS = np.array([0, 0.625, 1, 1.4142135, 4, 10, 20, 87.33655, 88.72284, 89, 104, np.inf], "f4")


def shipped(name: str) -> Callable[[Any], cf.Tensor]:
    if name == "gelu_tanh":
        return functools.partial(cf.gelu, approximate="tanh")
    return getattr(cf, name)  # type: ignore[no-any-return]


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

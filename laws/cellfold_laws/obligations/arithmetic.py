"""Obligations for `cellfold_spec.arithmetic`."""

import contextlib
import platform
from collections.abc import Iterator

import numpy as np
import z3
from hypothesis import strategies as st

import cellfold as cf
from cellfold.backend.float_mode import switches
from cellfold.backend.matmul import gemm
from cellfold.backend.matmul.specialise import specialise
from cellfold.backend.matmul.vector import Profile
from cellfold_laws.generators.operands import engine
from cellfold_laws.generators.products import FLOATS, operands
from cellfold_laws.obligations import obligation, property_test
from cellfold_laws.provers.claims import Result
from cellfold_laws.provers.sampling import Draw
from cellfold_laws.provers.symbolic import prove_formula
from cellfold_spec.arithmetic import (
    one_nan,
    plain_fold_never_negative_zero,
    results_ignore_float_mode,
)

_X86 = platform.machine().lower() in ("x86_64", "amd64")
MODES = {
    "flush to zero": 0x9FC0 if _X86 else 1 << 24,
    "round up": 0x5F80 if _X86 else 1 << 22,
    "round to zero": 0x7F80 if _X86 else 3 << 22,
}
_STATUS_FLAGS = 0x3F if _X86 else 0

_SIZES = st.tuples(st.integers(1, 9), st.integers(1, 9), st.integers(1, 20))
_SHAPES = _SIZES.map(lambda sizes: (sizes[:2], sizes[1:]))


@contextlib.contextmanager
def float_mode(name: str) -> Iterator[list[int]]:
    """Run in another mode. The list gets the mode as it is found at the start and at the end."""
    enter, restore = switches()
    usual, seen = enter(), [MODES[name]]
    restore(MODES[name])
    try:
        yield seen
    finally:
        seen.append(enter() & ~_STATUS_FLAGS)
        restore(usual)


@property_test(one_nan, "compiled; every float dtype, profile and engine", cases=(20, 40, 400))
def _one_nan(draw: Draw) -> bool:
    a, b, fused = operands(draw, draw(_SHAPES, "shapes"), FLOATS, mixes=("a few special",))
    with engine(draw):
        return one_nan(cf.matmul(a, b, fused=fused).numpy())


@property_test(
    results_ignore_float_mode, "compiled matmul; every float dtype and engine", (30, 60, 600)
)
def _float_mode(draw: Draw) -> bool:
    a, b, fused = operands(draw, draw(_SHAPES, "shapes"), FLOATS, mixes=("tiny", "unit"))
    usual, name = cf.matmul(a, b, fused=fused), draw(st.sampled_from(list(MODES)), "mode")
    with engine(draw), float_mode(name) as modes:
        changed = cf.matmul(a, b, fused=fused)
    return results_ignore_float_mode(usual.numpy(), changed.numpy(), modes)


@obligation(
    plain_fold_never_negative_zero,
    "z3",
    "the kernel's `step` in IEEE arithmetic; every float32 sum and product",
)
def _step_keeps_sign(seed: int) -> Result:
    total, product, a, b = z3.FPs("total product a b", z3.Float32())
    primitives = {
        "PROFILE": Profile(fused=False),
        "multiply": lambda x, y: product,
        "add": lambda x, y: z3.fpAdd(z3.RNE(), x, y),
        "fused_multiply_add": lambda x, y, z: z3.fpFMA(z3.RNE(), x, y, z),
    }
    after = specialise([gemm], primitives)["step"](total, a, b)
    minus_zero = z3.fpMinusZero(z3.Float32())
    return prove_formula(plain_fold_never_negative_zero(total == minus_zero, after == minus_zero))


@property_test(plain_fold_never_negative_zero, "compiled; zeros and underflow", cases=(30, 40, 400))
def _no_negative_zero(draw: Draw) -> bool:
    a, b, _ = operands(draw, draw(_SHAPES, "shapes"), st.just(np.dtype("f4")), ("zeros", "tiny"))
    with engine(draw):
        result = cf.matmul(a, b).numpy()
    return bool(plain_fold_never_negative_zero(False, (result == 0) & np.signbit(result)).all())


@property_test(results_ignore_float_mode, "Python's floats, made into a tensor", (4, 4, 4))
def _python_floats(draw: Draw) -> bool:
    numbers, name = [0.1, -0.1, 0.7, -0.7, 1e-40], draw(st.sampled_from(list(MODES)), "mode")
    usual = cf.tensor(numbers)
    with float_mode(name) as modes:
        changed = cf.tensor(numbers)
    return results_ignore_float_mode(usual.numpy(), changed.numpy(), modes)

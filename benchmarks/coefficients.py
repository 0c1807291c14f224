"""Derive the constants of the elementary functions: `python benchmarks/coefficients.py [NAME ...]`.

exp, tanh and erf use weighted minimax fits, found by Lawson's iteration. Coefficients are rounded
to float32 one at a time from the lowest, and the rest are fitted again to take up the rounding.
The spec fixes them: another LAPACK may move a last digit here, and that would be a different
function. `accuracy.py` measures the result.

The correctly rounded functions sum Taylor series, and need only pieces of ln 2 and 1 / (2 pi).
erfinv alone has a polynomial, which meets it at Chebyshev points.
Given names of such functions, this searches every float32 for their rows of `hard_cases.py`.
"""

import math
import sys

import mpmath
import numpy as np

import cellfold as cf
from cellfold.ir.scalar import Scalar, inverses, rounded
from cellfold.ops.mapping import elementwise
from cellfold_spec.elementary import correctly_rounded


def grid(low: float, high: float, count: int = 2000) -> np.ndarray:
    """Chebyshev points, which leave out both ends."""
    return (low + high) / 2 + (high - low) / 2 * np.cos(np.pi * (np.arange(count) + 0.5) / count)


def minimax(basis: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The coefficients that minimise the largest of `abs(basis @ coefficients - target)`."""
    emphasis = np.ones_like(target)
    for _ in range(300):
        root = np.sqrt(emphasis)
        coefficients = np.linalg.lstsq(basis * root[:, None], target * root)[0]
        emphasis *= np.abs(basis @ coefficients - target)
        emphasis /= emphasis.sum()
    return coefficients


def fit(name: str, points: np.ndarray, values: np.ndarray, weight: np.ndarray, terms: int) -> None:
    """Print a polynomial near `values`. `weight` turns its error into the function's."""
    basis = np.vander(points, terms, increasing=True) * weight[:, None]
    left, fixed = values * weight, []
    for power in range(terms):
        fixed.append(np.float32(minimax(basis[:, power:], left)[0]))
        left = left - float(fixed[-1]) * basis[:, power]
    print(f"{name} = ({', '.join(map(str, fixed))})  # within {np.abs(left).max():.1e}")


def pieces(value: mpmath.mpf, bits: int, count: int) -> list[float]:
    """A number below 1, cut after every so many binary places."""
    cuts = [mpmath.floor(value * 2 ** (bits * n)) / 2 ** (bits * n) for n in range(count + 1)]
    return [float(cuts[n + 1] - cuts[n]) for n in range(count)]


@mpmath.workprec(400)
def print_constants() -> None:
    (high,) = pieces(mpmath.ln2, 40, 1)
    print(f"_LN_2 = {high, float(mpmath.ln2 - high)}")
    print(f"_LOG2_E, _LOG10_E = {float(1 / mpmath.ln2)}, {float(1 / mpmath.ln10)}")
    print(f"_TURNS_PER_RADIAN = {tuple(pieces(1 / (2 * mpmath.pi), 28, 8))}")


@mpmath.workprec(200)
def print_erfinv(terms: int = 40) -> None:
    def ratio(stretched: mpmath.mpf) -> mpmath.mpf:
        x = mpmath.sqrt(-mpmath.expm1(4 - (stretched / 0.8 + 3.25) ** 2))
        return mpmath.erfinv(x) / x

    points = [mpmath.cospi(mpmath.mpf(2 * n + 1) / (2 * terms)) for n in range(terms)]
    powers = mpmath.matrix([[point**n for n in range(terms)] for point in points])
    print(f"_ERFINV = {tuple(map(float, mpmath.lu_solve(powers, list(map(ratio, points)))))}")


def print_hard_cases(name: str) -> None:
    """Only a float64 that lies near the middle of two float32s can round to the wrong one."""
    function = {**rounded.FUNCTIONS, "erfinv": inverses.ERFINV}[name]
    offsets, found = np.arange(2**16, dtype=np.uint32), []

    def is_doubtful(x: Scalar) -> Scalar:
        wide = function.in_float64(x.astype("float64"))
        low, high = (abs(wide * (1 + it)).astype("float32") for it in (-(2**-49), 2**-49))
        return low < high

    for start in range(0, 2**31 if function.parity else 2**32, len(offsets)):
        x = (offsets + start).view(np.float32)
        found.append(x[elementwise(name, is_doubtful, x).numpy()])
    x = np.concatenate(found)
    plain = elementwise(name, lambda x: function.rounded(x, {}), x).numpy()
    right = correctly_rounded(x, name)
    pairs = np.stack([x, right], 1)[plain != right].view(np.uint32)
    print(f'"{name}": {{{", ".join(f"0x{x:08X}: 0x{y:08X}" for x, y in pairs)}}},', flush=True)


def print_fits() -> None:
    erf, erfc = np.vectorize(math.erf), np.vectorize(math.erfc)
    r = grid(-0.3467, 0.3467)
    fit("EXP", r, (np.expm1(r) - r) / r**2, r**2 / np.exp(r), 5)
    x = grid(0, 0.625)
    fit("TANH", x**2, (np.tanh(x) - x) / x**3, x**3 / np.tanh(x), 5)
    x = grid(0, 1)
    fit("ERF", x**2, erf(x) / x - 1, x / erf(x), 7)
    x = grid(1, 4)
    fit("LOG_ERFC", x - 1, np.log(erfc(x)), erfc(x) / erf(x), 7)


if __name__ == "__main__":
    with cf.context(engine="inline"):
        for name in sys.argv[1:]:
            print_hard_cases(name)
    if not sys.argv[1:]:
        print_fits()
        print_constants()
        print_erfinv()

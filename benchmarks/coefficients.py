"""Derive the polynomial coefficients of exp, tanh and erf: `python benchmarks/coefficients.py`.

Each polynomial is a weighted minimax fit, found by Lawson's iteration. Coefficients are rounded to
float32 one at a time from the lowest, and the rest are fitted again to take up the rounding.

This records where the constants came from. The spec fixes them: another LAPACK may move a last
digit here, and that would be a different function. `accuracy.py` measures the result.
"""

import math

import numpy as np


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


def main() -> None:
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
    main()

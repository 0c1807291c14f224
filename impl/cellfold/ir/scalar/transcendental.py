"""exp, tanh and erf of one float32, and the activations made of them.

Each is a fixed sequence of IEEE operations, with no fused step and no branch, so it vectorises and
gives the same bits everywhere. Polynomials list their lowest power first.
"""

from collections.abc import Sequence

from cellfold.ir.scalar.operands import where
from cellfold.ir.scalar.value import Scalar

_EXP = (0.49999994, 0.16666521, 0.041668262, 0.00836867, 0.0013820912)
_TANH = (-0.3333328, 0.13331406, -0.053736515, 0.020628167, -0.005692296)
_ERF = (
    *(0.12837917, -0.37612626, 0.11283579, -0.026853347),
    *(0.005187162, -0.0007997853, 7.806903e-05),
)
_LOG_ERFC = (
    *(-1.8496056, -2.6389627, -0.8431736, -0.04125197),
    *(0.009426983, -0.0014565231, 8.235605e-05),
)

_ROUNDER = 0x4B400000
"""The bits of 1.5 * 2^23. Adding it rounds a float to an integer, and leaves that in the bits."""
_SIGN, _ONE = 0x80000000, 0x3F800000


def horner(coefficients: Sequence[float], x: Scalar) -> Scalar:
    total = x * coefficients[-1] + coefficients[-2]
    for coefficient in reversed(coefficients[:-2]):
        total = total * x + coefficient
    return total


def _split_exp(x: Scalar) -> tuple[Scalar, Scalar]:
    """A float near 1 and an int32 `n`, such that exp(x) is that float times 2^n."""
    shifted = x * 1.442695 + 1.5 * 2**23
    n = shifted - 1.5 * 2**23
    rest = (x - n * 0.693359375) - n * -0.00021219444
    return 1 + (rest + rest * rest * horner(_EXP, rest)), shifted.view("int32") - _ROUNDER


def _scale(x: Scalar, n: Scalar) -> Scalar:
    """`x * 2^n`, where that and `x` are normal."""
    return (x.view("int32") + (n << 23)).view("float32")


def with_sign(size: Scalar, x: Scalar) -> Scalar:
    return size * ((x.view("uint32") & _SIGN) | _ONE).view("float32")


def exp(x: Scalar) -> Scalar:
    # Masked scores are -inf. Keeping them out of the arithmetic avoids slow underflows.
    vanishes = x <= -104
    near_one, n = _split_exp(where(vanishes, 0, where(x > 89, 89, x)))
    half = n >> 1
    first, second = (half + 127) << 23, where(vanishes, 0, (n - half + 127) << 23)
    return near_one * first.view("float32") * second.view("float32")


def tanh(x: Scalar) -> Scalar:
    size = abs(x)
    square = size * size
    small = size + size * (square * horner(_TANH, square))
    large = 1 - 2 / (_scale(*_split_exp(where(size < 10, size, 10) * 2)) + 1)
    return with_sign(where(size >= 0.625, large, small), x)


def erf(x: Scalar) -> Scalar:
    size = abs(x)
    small = size + size * horner(_ERF, size * size)
    large = 1 - _scale(*_split_exp(horner(_LOG_ERFC, where(size < 4, size, 4) - 1)))
    return with_sign(where(size >= 1, large, small), x)


def sigmoid(x: Scalar) -> Scalar:
    decay = exp(-abs(x))
    return where(x < 0, decay, 1) / (1 + decay)


def silu(x: Scalar) -> Scalar:
    return x * sigmoid(x)


def gelu(x: Scalar) -> Scalar:
    return (x * 0.5) * (1 + erf(x * 0.70710677))


def gelu_tanh(x: Scalar) -> Scalar:
    return (x * 0.5) * (1 + tanh((x + x * x * x * 0.044715) * 0.7978846))

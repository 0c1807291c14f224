"""Elementary functions in float64, good to a few units of its last place, with no branch or table.

They are for arguments that come from float32, so nothing here is subnormal or overflows. Each
reduces its argument and sums a Taylor series. `benchmarks/coefficients.py` derives the constants.
The bits of `pow` rest on `log2` and `exp2`, and those of `log_softmax` on `log`, step for step.
"""

import math

from cellfold.ir.scalar.functions import rint
from cellfold.ir.scalar.operands import where
from cellfold.ir.scalar.transcendental import horner
from cellfold.ir.scalar.value import Scalar

_LN_2 = (0.6931471805592082, 7.371002565167799e-13)
_LOG2_E, _LOG10_E = 1.4426950408889634, 0.4342944819032518
_TURNS_PER_RADIAN = (
    0.15915494039654732, 2.6953480142255515e-09, 4.038449450981451e-18, 1.9241762118391763e-26,
    4.1707168783816406e-35, 3.8770419007437455e-43, 1.7634897189248905e-52, 9.695135277047079e-60,
)  # fmt: skip

_LOG = tuple(2 / n for n in range(3, 23, 2))
_EXP = tuple(1 / math.factorial(n) for n in range(2, 14))
_SIN = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(1, 9))
_COS = tuple((-1) ** n / math.factorial(2 * n) for n in range(1, 9))
_ATAN = tuple((-1) ** n / (2 * n + 1) for n in range(1, 21))

_ROOT_OF_A_HALF = 0x3FE6A09E667F3BCD


def _split(x: Scalar) -> tuple[Scalar, Scalar]:
    """A whole `n`, and `m` from sqrt(1/2) up to sqrt(2), such that x = m * 2^n."""
    bits = x.view("int64")
    n = (bits - _ROOT_OF_A_HALF) >> 52
    return n.astype("int32").astype("float64"), (bits - (n << 52)).view("float64")


def _small_log1p(f: Scalar) -> Scalar:
    """2 atanh(s), where s = f / (2 + f). Its first term, 2s, is f - s f."""
    s = f / (2 + f)
    return f - s * (f - s * s * horner(_LOG, s * s))


def _if_positive(x: Scalar, logarithm: Scalar) -> Scalar:
    otherwise = where(x == 0, -math.inf, where(x < 0, math.nan, x))
    return where((x > 0) & (x < math.inf), logarithm, otherwise)


def log(x: Scalar) -> Scalar:
    n, m = _split(x)
    return _if_positive(x, n * _LN_2[0] + (_small_log1p(m - 1) + n * _LN_2[1]))


def log1p(x: Scalar) -> Scalar:
    n, m = _split(1 + x)
    rest = _small_log1p(where(n == 0, x, m - 1))
    return _if_positive(1 + x, where(n == 0, rest, n * _LN_2[0] + (rest + n * _LN_2[1])))


def log2(x: Scalar) -> Scalar:
    n, m = _split(x)
    return _if_positive(x, n + _small_log1p(m - 1) * _LOG2_E)


def log10(x: Scalar) -> Scalar:
    return log(x) * _LOG10_E


def _bounded(x: Scalar) -> Scalar:
    """Beyond 200, an exponential is far outside float32."""
    return where(x > 200, 200, where(x < -200, -200, x))


def _two_to_the(n: Scalar) -> Scalar:
    """Adding 2^52 leaves a small whole number in the low bits."""
    return ((n + (2.0**52 + 1023)).view("int64") << 52).view("float64")


def _small_expm1(r: Scalar) -> Scalar:
    return r + r * r * horner(_EXP, r)


def exp2(x: Scalar) -> Scalar:
    x = _bounded(x)
    n = rint(x)
    return (1 + _small_expm1((x - n) * (_LN_2[0] + _LN_2[1]))) * _two_to_the(n)


def expm1(x: Scalar) -> Scalar:
    n = rint(_bounded(x) * _LOG2_E)
    rest, scale = (_bounded(x) - n * _LN_2[0]) - n * _LN_2[1], _two_to_the(n)
    return where(x == 0, x, _small_expm1(rest) * scale + (scale - 1))


def _fraction(x: Scalar) -> Scalar:
    return x - rint(x)


def sin_and_cos(x: Scalar) -> tuple[Scalar, Scalar]:
    """A float32 times a piece of 1 / (2 pi) is exact, so whole turns drop out with no error.

    A rough sum of the parts finds the nearest quarter turn. The sum that starts from there is
    exact until the parts are too small to cancel it.
    """
    first, *others = (_fraction(x * piece) for piece in _TURNS_PER_RADIAN)
    quarters = rint(sum(others, first) * 4)
    turns = _fraction(first - quarters * 0.25)
    for part in others:
        turns = _fraction(turns + part)
    r = turns * math.tau
    sine, cosine = r + r * (r * r) * horner(_SIN, r * r), 1 + r * r * horner(_COS, r * r)
    quadrant = (quarters + 1.5 * 2**52).view("int64")
    odd, opposite = (quadrant & 1) != 0, (quadrant & 2) != 0
    sine, cosine = where(odd, cosine, sine), where(odd, -sine, cosine)
    return where(opposite, -sine, sine), where(opposite, -cosine, cosine)


def angle(rise: Scalar, run: Scalar) -> Scalar:
    """atan(rise / run), where neither is negative: from the nearest of 0, pi / 4 and pi / 2."""
    flat, steep = rise <= run * 0.4142, run <= rise * 0.4142
    t = where(flat, rise, where(steep, -run, rise - run)) / where(
        flat, run, where(steep, rise, rise + run)
    )
    rest = t + t * (t * t) * horner(_ATAN, t * t)
    return where(flat, rest, where(steep, rest + math.pi / 2, rest + math.pi / 4))

"""The formats that a kernel may round to, and what one rounding does to an enclosure."""

from dataclasses import dataclass, replace

import numpy as np

from cellfold_spec.arithmetic import Format
from cellfold_spec.enclosures import formulas
from cellfold_spec.enclosures.intervals import Array, Enclosure, Origin, also, hull

FLOAT32, FLOAT64 = Format(24, 127), Format(53, 1023)

#: Covers the rounding of a rule's own steps in float64, relative to their result.
OWN_ERROR = 2.0**-51

#: How many units in the last place a function such as `exp` may be out, unless declared.
ULPS = 4


def unit(numbers: Format) -> float:
    """The largest relative error of rounding to nearest. Any other direction has twice that."""
    return 2.0**-numbers.precision


def smallest(numbers: Format) -> float:
    """The smallest normal number."""
    return 2.0 ** (1 - numbers.max_exponent)


def largest(numbers: Format) -> float:
    return (2 - 2 * unit(numbers)) * 2.0**numbers.max_exponent


def narrowest(*formats: Format) -> Format:
    return Format(min(it.precision for it in formats), min(it.max_exponent for it in formats))


@dataclass(frozen=True)
class Arithmetic:
    """What a kernel may round to during one operation. It may always keep more digits."""

    stored: Format = FLOAT32  #: Each value that the operation's formula names.
    inner: Format = FLOAT32  #: Values that only a rewrite has, such as `x * log2(e)`.
    wide: Format = FLOAT32  #: The format in which functions are evaluated.
    accumulator: Format = FLOAT32  #: Partial sums.
    bounded: Format = FLOAT32  #: The format beyond whose range a value may become infinite.
    operands: Format | None = None  #: The operands of products, in any direction.
    weights: Format | None = None  #: Softmax weights, as operands of a product.
    ulps: float = ULPS

    @property
    def narrowing(self) -> float:
        """The relative error of storing an inner value."""
        return unit(self.stored) if self.stored != self.inner else 0.0

    @property
    def step_error(self) -> float:
        """The relative error of one step: a rounding in any direction, and then the storing."""
        return (1 + 2 * unit(self.inner)) * (1 + self.narrowing) - 1 + OWN_ERROR

    @property
    def function_error(self) -> float:
        declared = 2 * unit(self.inner) if self.inner != self.wide else 0.0
        return self.ulps * 2 * unit(self.wide) + declared + 2 * OWN_ERROR

    @property
    def sum_unit(self) -> float:
        """The error of one addition of a long sum, the rule's own included."""
        return unit(self.accumulator) + unit(FLOAT64)

    @property
    def inside(self) -> "Arithmetic":
        """For the steps within one operation. They may lose digits, but may not overflow early."""
        return replace(self, bounded=self.inner)

    @property
    def in_place(self) -> "Arithmetic":
        """For totals that are kept in the result itself, as atomic additions keep them."""
        return replace(self, accumulator=min(self.accumulator, self.stored))


def to_format(values: Array, numbers: Format, direction: np.ufunc = np.rint) -> Array:
    """Rounds with `np.rint`, `np.floor` or `np.ceil`, as if there were no largest number."""
    last_place = np.maximum(np.frexp(values)[1], 2 - numbers.max_exponent) - numbers.precision
    return np.ldexp(direction(np.ldexp(values, -last_place)), last_place)


def fits(values: Array, numbers: Format) -> Array:
    """Whether values have no more digits than a format. Its range is another matter."""
    spare = (1 << (53 - numbers.precision)) - 1
    return np.asarray(values, np.float64).view(np.int64) & spare == 0


def _lower_end(end: Array, relative: Array, how: Arithmetic) -> Array:
    result = formulas.lowered(end, relative) if np.any(relative) else end
    small = (abs(end) < smallest(how.stored)) & (end != 0)
    if np.any(small):
        spacing = 2 * unit(how.stored) * smallest(how.stored)
        nearby = np.minimum(
            to_format(result, how.stored, np.floor), result - spacing * (relative > 0)
        )
        flushed = np.where(end < smallest(how.wide), 0.0, np.maximum(nearby, 0.0))
        result = np.where(small, np.where(end > 0, flushed, nearby), result)
    overflows = result < -largest(how.bounded)
    return np.where(overflows, -np.inf, result) if np.any(overflows) else result


def perturbed(x: Enclosure, relative: Array, how: Arithmetic) -> Enclosure:
    """Allows a relative error, and what the ends of the range do: underflow, flushing, overflow.

    The number itself stays in the enclosure, since a wider format would hold it.
    """
    low = _lower_end(x.low, relative, how)
    high = -_lower_end(-x.high, relative, how)
    return replace(x, low=low, high=low if np.array_equal(low, high) else high)


def rounded(x: Enclosure, how: Arithmetic, sharp: Array = True, copied: Array = False) -> Enclosure:
    """The result of one step. A known number that fits the format is not rounded.

    `sharp` says where float64 found the ends without error. `copied` says where the step keeps the
    digits of an operand, whatever they are, as adding 0 and doubling do.
    """
    exact = copied
    if np.any(sharp) and np.any(known := x.known):
        exact = copied | (sharp & known & fits(x.low, how.stored))
    return perturbed(x, np.where(exact, 0.0, how.step_error), how)


def constant(value: float, how: Arithmetic) -> Enclosure:
    """A number in the reference's text, which a kernel may hold in any of its formats."""
    number = np.asarray(value, np.float64)
    return rounded(Enclosure(number, number, np.isnan(number)), how.inside)


def nearest(x: Enclosure, numbers: Format) -> Enclosure:
    """Both ends rounded to nearest, which keeps the order of all that lies between."""
    ends = (to_format(end, numbers) for end in x.ends)
    low, high = (np.where(abs(end) > largest(numbers), end * np.inf, end) for end in ends)
    return Enclosure(low, high, x.nan)


def converted(x: Enclosure, how: Arithmetic) -> Enclosure:
    """A conversion to a narrower format, which a kernel with wide intermediates leaves out."""
    if not x.decided or x.origin is Origin.WEIGHTS or how.inner != how.wide:
        return rounded(x, how)
    either = perturbed(hull(x, nearest(x, how.stored)), 0.0, how)
    return replace(either, terms=x.terms, origin=Origin.CONVERSION)


def flushable(x: Enclosure, numbers: Format) -> Enclosure:
    """A subnormal number may be read, or written, as zero."""
    return also(x, (x.low < smallest(numbers)) & (x.high > -smallest(numbers)) & ~x.has(0), 0, 0)


def written(x: Enclosure, numbers: Format) -> Enclosure:
    """A kernel's result: numbers of its format, to which it may have rounded in any direction."""
    if x.origin is Origin.CONVERSION:
        return flushable(nearest(x, numbers), numbers)
    top = largest(numbers)
    low, high = to_format(x.low, numbers, np.floor), to_format(x.high, numbers, np.ceil)
    low = np.where(low < -top, -np.inf, np.where(np.isfinite(low), np.minimum(low, top), low))
    high = np.where(high > top, np.inf, np.where(np.isfinite(high), np.maximum(high, -top), high))
    return flushable(Enclosure(low, high, x.nan), numbers)

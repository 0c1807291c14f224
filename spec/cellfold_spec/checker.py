"""Why the conformance checker cannot accuse a right kernel.

One thing is assumed of the kernel's arithmetic: an addition, a multiplication or a fused
multiply-add whose exact result is a normal number of its format returns that result, and otherwise
errs by less than one unit in the last place. IEEE 754 promises this in every rounding mode.
"""

import math
from collections.abc import Sequence
from fractions import Fraction

from cellfold_spec.arithmetic import Format
from cellfold_spec.law import assume, law


def holds(numbers: Format, value: Fraction) -> bool:
    """Whether a value is zero or a normal number of a format."""
    normal = abs(value) >= Fraction(2) ** (1 - numbers.max_exponent)
    return value == 0 or (normal and numbers.round(value) == value)


@law
def checker_partial_sums_fit(
    terms: int, largest: int, room: int, counts: tuple[int, int], sums: tuple[int, int]
) -> bool:
    """In an exact case, every partial sum, in any order and grouping, is within the room.

    By induction on the grouping. A sum of `count` terms is at most `count * largest`; this is the
    step, where two such sums over different terms are added.
    """
    assume(counts[0] + counts[1] <= terms)
    assume(abs(sums[0]) <= counts[0] * largest and abs(sums[1]) <= counts[1] * largest)
    return abs(sums[0] + sums[1]) <= (counts[0] + counts[1]) * largest <= room


@law
def checker_ranges_are_useful(wish: tuple[int, ...], granted: tuple[int, ...], room: int) -> bool:
    """Exactness is not bought with zeros: no range is below 1, and no term that fits is cut."""
    within = all(1 <= given <= asked for given, asked in zip(granted, wish, strict=True))
    return within and granted[0] == min(wish[0], room)


@law
def checker_cancelling_terms_fit(terms: int, pairs: int, large: int, room: int) -> bool:
    """Large terms that cancel, among terms of magnitude 1, together stay within the room."""
    assume(terms <= room)
    return 0 <= 2 * pairs <= terms and 2 * pairs * large + (terms - 2 * pairs) <= room


@law
def checker_scales_stay_normal(
    exponents: tuple[int, int], digits: tuple[int, int, int], low: int, high: int
) -> bool:
    """Scaled operands and sums lie between `2**low` and `2**high`, so flushing cannot touch them.

    `digits` are the bit lengths of the two operands' integers and of their largest sum.
    """
    scales = (*exponents, exponents[0] + exponents[1])
    return all(low <= scale <= high - width for scale, width in zip(scales, digits, strict=True))


@law
def checker_room_is_exact(beyond_room: bool, rounded_up: object, rounded_down: object) -> bool:
    """Every integer within the room that the checker grants a format is a number of that format."""
    return beyond_room | (rounded_up == rounded_down)


@law
def checker_cases_are_exact(
    left: Sequence[Fraction],
    right: Sequence[Fraction],
    bias: Fraction,
    inputs: Format,
    accumulator: Format,
) -> bool:
    """In a cell of a generated exact case, no operand and no partial sum has to be rounded.

    Every partial sum is a multiple of the terms' greatest common divisor, and is no larger than
    the sum of their magnitudes.
    """
    terms = [term for term in (*(a * b for a, b in zip(left, right, strict=True)), bias) if term]
    assume(len(terms) > 0)
    unit = min(Fraction(term.numerator & -term.numerator, term.denominator) for term in terms)
    mass = sum(map(abs, terms), Fraction(0))
    fits = mass < unit * 2**accumulator.precision and holds(accumulator, mass)
    return fits and holds(accumulator, unit) and all(holds(inputs, x) for x in (*left, *right))


@law
def checker_accepts_neighbours(numbers: Format, true: float, got: float, accepted: bool) -> bool:
    """Of a normal result, the checker accepts exactly what rounding up or down gives."""
    assume(holds(numbers, Fraction(got)) and holds(numbers, Fraction(2) ** math.frexp(true)[1]))
    assume(abs(true) >= 2.0 ** (1 - numbers.max_exponent))
    unit = Fraction(2) ** (math.frexp(true)[1] - numbers.precision)
    steps = Fraction(true) / unit
    return accepted == (Fraction(got) / unit in (math.floor(steps), math.ceil(steps)))


@law
def checker_roundings_are_counted(before: int, joined: int, after: int) -> bool:
    """The bound's count of roundings covers an adder that joins any number of terms to a sum.

    It truncates each of the `joined + 1` addends but the largest, and then the total.
    """
    assume(joined >= 1)
    return before + joined + 1 <= after


@law
def checker_bound_covers_any_order(true: Fraction, computed: Fraction, bound: float) -> bool:
    """However a kernel groups, rounds or truncates a sum, it stays within the checker's bound."""
    assume(math.isfinite(bound))
    return abs(computed - true) <= bound

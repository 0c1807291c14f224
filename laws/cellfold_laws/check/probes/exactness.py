"""The arithmetic that keeps a case exact. `cellfold verify` runs these functions under Z3.

A sum of integers whose *magnitudes* add up to less than `2**digits` has no partial sum, in any
order or grouping, that a format of that many digits must round. Such a case has one right answer.
Scaling by powers of two keeps it so, while every value stays a normal number.
"""


def exact_ranges(terms: int, left: int, right: int, room: int) -> tuple[int, int, int]:
    """Cuts a wish for `terms` products of integers up to `left` and `right` down to `room`.

    Returns how many terms may be nonzero, and the largest magnitude on each side.
    """
    kept = min(max(terms, 1), room)
    each = room // kept
    right = min(right, each)
    return kept, min(left, each // right), right


def cancelling_pairs(terms: int, large: int, room: int) -> int:
    """How many pairs `+large, -large` fit among `terms` terms whose others are 1 or -1."""
    return max(0, min(terms // 3, (room - terms) // (2 * large)))


def exact_exponents(
    left: int, right: int, left_digits: int, right_digits: int, sum_digits: int, low: int, high: int
) -> tuple[int, int]:
    """Moves a wish to scale by `2**left` and `2**right` until operands and sums stay normal."""
    left = max(low, min(left, high - left_digits))
    right = max(low, low - left, min(right, high - right_digits, high - sum_digits - left))
    return left, right


def exponent_spread(sum_digits: int, low: int, high: int) -> int:
    """How far each of two exponents may stray from 0 while their total keeps a sum normal."""
    return min(-low, high - sum_digits) // 2


def roundings(terms: int) -> int:
    """How many relative errors of one unit a sum of `terms` terms can gather.

    An adder that aligns `n + 1` addends to the largest, truncates each and then truncates the
    total errs `n + 1` times for `n` additions. Two for each addition is its worst case.
    """
    return 2 * terms

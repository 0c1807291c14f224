"""The numbers in a product's operands. All ranges of exact cases come from `exactness`."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from cellfold_laws.check.formats import Array, Precision, Shape
from cellfold_laws.check.probes import exactness

#: Values that need every digit of the declared precision, yet have one right answer.
PRECISE = ("full_left", "full_right", "halves", "wide_left", "wide_right")
#: Values with a pattern that tempts a shortcut.
PATTERNED = ("sparse", "identity", "positive", "negative", "constant", "triangular")
#: Values whose every bit the spec fixes, and no other order would give.
FOR_BITS = ("bits", "bits_zeros", "bits_tiny", "bits_huge")

_FAR = 10_000
#: The powers of two that each scale wishes for, on the left and on the right.
SCALES = {
    "fraction": (-3, -4),
    "tiny_left": (-_FAR, -_FAR),
    "tiny_right": (0, -_FAR),
    "small": (-60, -_FAR),
    "huge_left": (_FAR, _FAR),
    "huge_right": (0, _FAR),
    "large": (50, _FAR),
    "opposed_left": (-_FAR, _FAR),
    "opposed_right": (_FAR, -_FAR),
    "graded": (0, 0),
}
SPECIALS = (
    "nan", "infinity", "zero_times_infinity", "zero_times_nan", "zeros_times_infinity",
    "zeros_times_nan", "opposite_infinities", "scattered",
)  # fmt: skip


@dataclass
class Operands:
    """Matrices or stacks of them, as int64 or float64, with the range left over for a bias."""

    left: Array
    right: Array
    bias_limit: int = 0
    bias_scale: float = 1.0


def nonzero_integers(random: Generator, shape: Shape, limit: int) -> Array:
    """No term is zero, so none can be dropped unseen."""
    drawn = random.integers(-limit, limit, shape, dtype=np.int64)
    return np.asarray(drawn + (drawn >= 0))


def full_integers(random: Generator, shape: Shape, limit: int) -> Array:
    """Odd integers near `limit`, so that both the first and the last digit count."""
    odd = random.integers(limit // 4, (limit - 1) // 2 + 1, shape, dtype=np.int64) * 2 + 1
    return np.asarray(odd * nonzero_integers(random, shape, 1))


def rough(random: Generator, shape: Shape) -> Array:
    """Full mantissas over a few binades, far from overflow and underflow in every format."""
    signs = nonzero_integers(random, shape, 1)
    return np.asarray(np.ldexp(signs * (1 + random.random(shape)), random.integers(-3, 1, shape)))


def draw(
    random: Generator, kind: str, scale: str, shapes: tuple[Shape, Shape], precision: Precision,
    spare: int,
) -> Operands:  # fmt: skip
    """Operands of the named kind. `spare` is the number of terms to leave room for."""
    left, right = shapes
    if kind == "wrapping":
        limit = 2**precision.stored.digits - 1
        return Operands(full_integers(random, left, limit), full_integers(random, right, limit), 9)
    if kind == "cancelling":
        return _cancelling(random, left, right, precision)
    if kind in ("rough", "noisy", *FOR_BITS):
        return _inexact(random, kind, left, right, precision)
    formats = precision.operands
    digits = min(precision.sums.digits, -formats.low) if scale else precision.sums.digits
    widest, terms = 2**formats.digits - 1, left[-1]
    half = min(widest, 2 ** (digits // 2) - 1)
    wish = {
        "full_left": (1, widest, 1),
        "full_right": (1, widest, 1),
        "halves": (1, half, half),
        "wide_left": (terms + spare, widest, 3),
        "wide_right": (terms + spare, widest, 3),
    }.get(kind, (terms + spare, 9, 9 if digits > 11 else 2))
    kept, a_limit, b_limit = exactness.exact_ranges(*wish, 2**digits - 1)
    single = kind in ("full_left", "full_right", "halves")
    mirrored = kind.endswith("_right")
    if mirrored:
        left, right = _swapped(right), _swapped(left)
    numbers = full_integers if kind in PRECISE else nonzero_integers
    a, b = numbers(random, left, a_limit), numbers(random, right, b_limit)
    a, b = _patterned(random, kind, a, b)
    b = thinned(random, b, kept if single else kept - spare)
    operands = Operands(a, b, 0 if single else a_limit * b_limit)
    if mirrored:
        operands.left, operands.right = b.swapaxes(-1, -2), a.swapaxes(-1, -2)
        a_limit, b_limit = b_limit, a_limit
    if scale:
        _scale(random, operands, scale, (a_limit, b_limit, kept * a_limit * b_limit), precision)
    return operands


def _swapped(shape: Shape) -> Shape:
    return (*shape[:-2], shape[-1], shape[-2])


def _patterned(random: Generator, kind: str, a: Array, b: Array) -> tuple[Array, Array]:
    if kind == "sparse":
        rows, inner = (*a.shape[:-1], 1), (*b.shape[:-1], 1)
        a = a * (random.random(a.shape) < 0.3) * (random.random(rows) < 0.7)
        return a, b * (random.random(b.shape) < 0.6) * (random.random(inner) < 0.7)
    if kind == "identity":
        return a, np.broadcast_to(np.eye(*b.shape[-2:], dtype=np.int64), b.shape).copy()
    if kind == "constant":
        return np.full_like(a, a.max(initial=1)), b
    if kind == "triangular":
        return np.tril(a), np.triu(b)
    if kind in ("positive", "negative"):
        return abs(a), abs(b) * (1 if kind == "positive" else -1)
    return a, b


def thinned(random: Generator, b: Array, kept: int) -> Array:
    """Leaves `kept` terms in each column. The columns take turns, from the two ends of K inward."""
    terms, columns = b.shape[-2:]
    if kept >= terms:
        return b
    order = random.permutation(terms)
    ends = list(dict.fromkeys([terms - 1, 0, *range(terms - 1, terms - 1 - kept // 2, -1)]))
    order = np.concatenate([ends, order[~np.isin(order, ends)]])
    turns = np.arange(columns * kept).reshape(columns, kept)
    mask = np.zeros((terms, columns), bool)
    mask[order[turns % terms], np.arange(columns)[:, None]] = True
    return np.asarray(b * mask)


def _scale(
    random: Generator, operands: Operands, scale: str, limits: tuple[int, int, int],
    precision: Precision,
) -> None:  # fmt: skip
    a, b = operands.left.astype(np.float64), operands.right.astype(np.float64)
    a_digits, b_digits, sum_digits = (limit.bit_length() for limit in limits)
    low, high = precision.operands.low, precision.operands.high
    if scale == "graded":
        spread = exactness.exponent_spread(sum_digits, low, high)
        rows, inner, columns = (
            random.integers(-spread, spread + 1, n) for n in (*a.shape[-2:], b.shape[-1])
        )
        operands.left = np.ldexp(a, rows[:, None] + inner)
        operands.right = np.ldexp(b, columns - inner[:, None])
        operands.bias_limit = 0
        return
    left, right = exactness.exact_exponents(
        *SCALES[scale], a_digits, b_digits, sum_digits, low, high
    )
    operands.left, operands.right = np.ldexp(a, left), np.ldexp(b, right)
    operands.bias_scale = 2.0 ** (left + right)


def _cancelling(random: Generator, left: Shape, right: Shape, precision: Precision) -> Operands:
    """Terms of 1 among large ones that cancel. Only a wide accumulator keeps the ones."""
    root = 2 ** min(precision.stored.digits // 2 + 2, precision.operands.high // 2)
    room = 2**precision.accumulator.digits - 1
    a, b = nonzero_integers(random, left, 1), nonzero_integers(random, right, 1)
    pairs = exactness.cancelling_pairs(left[-1], root * root, room)
    _pair_up(random, a, b, pairs, root)
    return Operands(a, thinned(random, b, room))


def _pair_up(random: Generator, a: Array, b: Array, pairs: int, factor: int) -> None:
    first, second = random.permutation(a.shape[-1])[: 2 * pairs].reshape(2, pairs)
    a[..., first] *= factor
    b[..., first, :] *= factor
    a[..., second], b[..., second, :] = a[..., first], -b[..., first, :]


def _inexact(
    random: Generator, kind: str, left: Shape, right: Shape, precision: Precision
) -> Operands:
    a, b = rough(random, left), rough(random, right)
    low, high = precision.stored.low, precision.stored.high
    if kind in ("noisy", "bits") and precision.accumulator.high > 15:
        # Large terms that cancel leave their rounding errors where even a half can show them.
        _pair_up(random, a, b, left[-1] // 3, 64)
    elif kind == "bits_zeros":
        a, b = -abs(a) * (random.random((*left[:-1], 1)) < 0.3), abs(b)
    elif kind == "bits_tiny":
        a = np.ldexp(a, low - random.integers(0, 5, (*left[:-1], 1)))
    elif kind == "bits_huge":
        a = np.ldexp(a, high - 1)
    return Operands(a, b, 1)


def place_special(random: Generator, kind: str, a: Array, b: Array, where: str) -> None:
    """Puts special values in `a`, and in `b` the zeros that they meet. Both are float64."""
    if not a.size or not b.size:
        return
    pick = {"first": lambda n: 0, "last": lambda n: n - 1}.get(where, random.integers)
    cell = tuple(int(pick(extent)) for extent in a.shape)
    a[cell] = np.nan if kind.endswith("nan") else np.inf * random.choice([-1, 1])
    if kind.startswith("zeros"):
        b[...] = 0
    elif kind.startswith("zero"):
        b[..., cell[-1], :: int(random.integers(1, 3))] = 0
    elif kind == "opposite_infinities":
        a[(*cell[:-1], cell[-1] - 1)] = -a[cell]
    elif kind == "scattered":
        for operand in (a, b):
            for value in (0, 0, np.inf, -np.inf, np.nan):
                operand[tuple(random.integers(operand.shape))] = value

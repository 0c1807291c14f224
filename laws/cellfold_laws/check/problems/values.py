"""Values on which the enclosure of a result is narrow, or which a kind of fault needs.

A bound for any order of summation is wide on random numbers. On a coarse grid, products and sums
are exact, and add nothing to it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from cellfold_laws.check.formats import Array, limits_of, narrow, widen


@dataclass(frozen=True)
class Canvas:
    """One float tensor to fill. Its structure lies along `axis`.

    `unit` is a power of two near the maker's spread. With `cramped`, some dtype ends near 2^16.
    """

    random: Generator
    given: Array
    axis: int
    cramped: bool

    @property
    def shape(self) -> tuple[int, ...]:
        return self.given.shape or (1,)

    @property
    def extent(self) -> int:
        return self.shape[self.axis]

    @property
    def unit(self) -> float:
        some = widen(self.given.reshape(-1)[:1024])
        spread = math.sqrt(np.square(some[abs(some) < 1e4]).sum() / max(some.size, 1))
        return 2.0 ** min(max(round(math.log2(spread or 1)), -8), 4)

    @property
    def epsilon(self) -> float:
        return limits_of(self.given.dtype.name)[0]

    @property
    def headroom(self) -> int:
        """A power of two past the numbers that stand in for infinity, if the dtypes have one."""
        return 13 if self.cramped else 36

    @property
    def places(self) -> Array:
        """Each cell's position along the axis."""
        shape = [1] * len(self.shape)
        shape[self.axis] = self.extent
        return np.arange(self.extent).reshape(shape)

    def integers(self, most: int) -> Array:
        return self.random.integers(1, most + 1, self.shape, np.int8).astype(np.float64)

    def signs(self) -> Array:
        return np.where(self.integers(2) == 1, -1.0, 1.0)

    def grid(self) -> Array:
        return np.asarray(self.signs() * self.integers(4))

    def few(self, *, whole_rows: bool = False) -> Array:
        """One to three cells of each line, which are often its last or its first."""
        lines = [*self.shape[:-1], 1 if whole_rows else self.shape[-1]]
        lines[self.axis] = 1
        chosen = np.zeros(self.shape, bool)
        for _ in range(3):
            reach = self.extent // 6 + 1
            place = self.random.integers(-reach, self.extent + reach, lines)
            chosen |= self.places == np.clip(place, 0, self.extent - 1)
        return chosen

    def one(self, values: Array, special: float) -> Array:
        values.flat[self.random.integers(values.size)] = special
        return values

    def offset(self, by: float) -> Array:
        """A spread of 1, or as little as the dtype can hold there."""
        spacing = 2.0 ** math.floor(math.log2(abs(by))) * self.epsilon
        return np.asarray(by + self.signs() * self.integers(2) * max(1.0, spacing))

    def level(self) -> Array:
        """One full mantissa for each line, so that the roundings of its sum all lean one way."""
        lines = list(self.shape)
        lines[self.axis] = 1
        return self.random.uniform(1, 2, lines)

    def blocked(self, last: bool) -> Array:
        """All but an eighth of each line, which holds whole tiles of any size up to that."""
        kept = self.extent // 8 + 1
        return self.places >= kept if last else self.places < self.extent - kept


STYLES: dict[str, Callable[[Canvas], Array]] = {
    "zeros": lambda c: np.zeros(c.shape),
    "ones": lambda c: np.ones(c.shape),
    "signs": lambda c: c.signs(),
    "grid": lambda c: c.grid() * c.unit / 2,
    "fine grid": lambda c: c.signs() * c.integers(127) * c.unit / 16,
    "level": lambda c: c.level(),
    "positive": lambda c: c.integers(4) * c.unit / 2,
    "negative": lambda c: c.integers(8) * c.unit / -2,
    "sparse": lambda c: c.few() * c.grid(),
    "peaks": lambda c: np.where(c.few(), 0.0, -32.0 if c.cramped else -256.0),
    "peak rows": lambda c: np.where(c.few(whole_rows=True), 0.0, -256.0),
    "spikes": lambda c: c.grid() * np.where(c.few(whole_rows=True), 2.0**c.headroom, 0.5),
    "far apart": lambda c: c.signs() * 8,
    "rising": lambda c: np.floor(c.places * 64 / c.extent) / 4 + c.integers(2) - 8,
    "falling": lambda c: np.floor(c.places * -64 / c.extent) * 4 + c.integers(2),
    "cancelling": lambda c: np.where(c.places * 2 < c.extent, 1, -1) * (2 * c.integers(2) + 1),
    "normal": lambda c: c.random.standard_normal(c.shape) * c.unit,
    "sparse digits": lambda c: c.few() * c.signs() * c.random.uniform(1, 2, c.shape),
    "many scales": lambda c: c.signs() * 2 ** c.random.uniform(-12, 4.5, c.shape),
    "offset 100": lambda c: c.offset(100),
    "offset -120": lambda c: c.offset(-120),
    "offset 1000": lambda c: c.offset(1000),
    "offset 10000": lambda c: c.offset(10000),
    "offset, level": lambda c: c.level() * 2**13 * (1 + c.few() * c.epsilon),
    "offset far below": lambda c: c.offset(-20000 if c.cramped else -3 * 2**19),
    "small": lambda c: c.grid() * 2.0**-10,
    "tiny": lambda c: c.grid() * 2.0 ** (-13 if c.cramped else -30),
    "large": lambda c: c.grid() * 32,
    "huge": lambda c: c.grid() * 2.0 ** (8 if c.cramped else 20),
    "nan": lambda c: c.one(c.grid(), np.nan),
    "infinity": lambda c: c.one(c.grid(), np.inf),
    "-inf first": lambda c: np.where(c.blocked(last=False), -np.inf, c.grid() / 2),
    "-inf last": lambda c: np.where(c.blocked(last=True), -np.inf, c.grid() / 2),
}
#: These differ from cell to cell, so that a cell that is misplaced or left out shows.
VARIED = ("given", "grid", "signs", "normal", "sparse", "far apart", "positive", "peaks")
FULL = ("normal", "sparse digits", "many scales")
OFFSETS = tuple(name for name in STYLES if name.startswith("offset"))
SCALES = ("small", "tiny", "large", "huge")
BLOCKS = ("-inf first", "-inf last")
SPECIAL = ("nan", "infinity", *BLOCKS)


def floats(style: str, canvas: Canvas, domain: tuple[float, float]) -> Array:
    given = canvas.given
    if not given.size or (style == "given" and domain == (-math.inf, math.inf)):
        return given
    values = widen(given) if style == "given" else STYLES[style](canvas)
    _, top = limits_of(given.dtype.name)
    values = np.where(np.isfinite(values), np.clip(values, -top, top), values)
    values = np.broadcast_to(values, canvas.shape).reshape(given.shape)
    if domain == (-math.inf, math.inf):
        return narrow(values, given.dtype.name)
    return _within(values, *domain, given.dtype)


def _within(values: Array, low: float, high: float, dtype: np.dtype[np.generic]) -> Array:
    """Mirrors and halves, which keeps exact values exact, and then clips."""
    if low >= 0 or high <= 0:
        values = abs(values) * (1 if high > 0 else -1)
    near = low if low > 0 else high if high < 0 else 0.0
    room, reach = max(high - near, near - low), abs(values[np.isfinite(values)]).max(initial=0)
    if reach > room > 0:
        values = values * 2.0 ** math.floor(math.log2(room / reach))
    stored = narrow(np.clip(values + near, low, high), dtype.name)
    for beyond, inward in ((widen(stored) < low, np.inf), (widen(stored) > high, -np.inf)):
        stored = np.where(
            beyond, np.nextafter(stored, narrow(np.array(inward), dtype.name)), stored
        )
    return stored


#: For integers and booleans. Only 8-bit data leaves the values that the maker gave.
ARRANGEMENTS = ("given", "shuffled", "repeated", "greatest", "least", "ends", "sorted", "backwards")


def integers(arrangement: str, canvas: Canvas, domain: tuple[float, float]) -> Array:
    given, random = canvas.given, canvas.random
    if arrangement == "given" or not given.size:
        return given
    if given.dtype.kind == "b":
        return _mask(arrangement, canvas)
    least, greatest = given.min(), given.max()
    if given.itemsize == 1 and (least, greatest) != (0, 1):
        limits = np.iinfo(given.dtype)
        least, greatest = max(limits.min, domain[0]), min(limits.max, domain[1])
    flat = given.reshape(-1)
    made = {
        "shuffled": lambda: random.permutation(flat),
        "repeated": lambda: random.choice(random.choice(flat, 3), flat.size),
        "greatest": lambda: np.full(flat.size, greatest),
        "least": lambda: np.full(flat.size, least),
        "ends": lambda: random.choice([least, greatest], flat.size),
        "sorted": lambda: np.sort(flat),
        "backwards": lambda: np.sort(flat)[::-1],
    }[arrangement]()  # type: ignore[no-untyped-call]
    return np.asarray(made, given.dtype).reshape(given.shape)


def _mask(arrangement: str, canvas: Canvas) -> Array:
    """Each row keeps both values, since either may be the one that hides a cell."""
    given = canvas.given
    if given.ndim == 0 or given.shape[-1] < 2:
        return given
    if arrangement in ("shuffled", "repeated"):
        return canvas.random.permuted(given, axis=-1)
    rows = Canvas(canvas.random, given, -1, canvas.cramped)
    block = rows.blocked(last=arrangement in ("least", "ends", "backwards"))
    return np.broadcast_to(block ^ (arrangement in ("sorted", "backwards")), given.shape)

"""What an enclosure is, and how enclosures are moved about and joined."""

import enum
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cellfold_spec.enclosures import formulas

Array = Any
"""A NumPy array, or a number that stands for an array full of it."""


class Origin(enum.Enum):
    """Where values come from, in the two cases in which a later rule needs to know."""

    ANY = enum.auto()
    WEIGHTS = enum.auto()  # Exponentials, which a kernel may hold relative to a running maximum.
    CONVERSION = enum.auto()  # Known numbers, converted: these are rounded to nearest.


class Terms(NamedTuple):
    """Says that each element is a sum, which a kernel may have merged with the steps after it.

    `count` is the number of terms, and of other roundings that count like one. `mass` adds up their
    magnitudes. All terms are multiples of `grain`, which is 0 if nothing of the kind is known.
    `length` is the extent that a reduction ran over, and `products` says that terms are products.
    """

    count: Array
    mass: Array
    grain: Array
    length: int = 0
    products: bool = False


@dataclass(frozen=True, eq=False)
class Enclosure:
    """Each element lies from `low` to `high`, or is NaN where `nan` allows that.

    Where only NaN will do, both ends are NaN. The ends are float64, or int64 for integers and
    truth values. The two zeros are not told apart.
    """

    low: Array
    high: Array
    nan: Array = np.False_
    terms: Terms | None = None
    origin: Origin = Origin.ANY

    @property
    def shape(self) -> tuple[int, ...]:
        return np.shape(self.low)

    @property
    def ends(self) -> formulas.Ends:
        return self.low, self.high

    @property
    def integral(self) -> bool:
        return bool(np.asarray(self.low).dtype.kind != "f")

    @property
    def known(self) -> Array:
        """Where there is only one number to choose from."""
        return self.low == self.high

    @cached_property
    def decided(self) -> bool:
        """Whether there is nothing to choose anywhere."""
        return self.low is self.high or not np.any(self.low < self.high)

    @cached_property
    def ordinary(self) -> bool:
        """Whether every element is sure to be finite."""
        finite = np.isfinite(self.low).all() and np.isfinite(self.high).all()
        return bool(finite and not np.any(self.nan))

    @property
    def magnitude(self) -> Array:
        """The larger magnitude of the ends that are finite."""
        if self.ordinary:
            return abs(self.low) if self.low is self.high else np.maximum(-self.low, self.high)
        return np.maximum(abs(finite_part(self.low)), abs(finite_part(self.high)))

    def has(self, value: float) -> Array:
        return (self.low <= value) & (value <= self.high)

    def only(self, value: float) -> Array:
        return (self.low == value) & (self.high == value)

    def moved(self, move: Callable[[Array], Array]) -> "Enclosure":
        """The same elements in other places, as `move` puts those of an array."""
        return joined(lambda arrays: move(arrays[0]), [self])


def exactly(values: Any) -> Enclosure:
    array = np.asarray(values)
    if array.dtype.kind in "iub":
        array = array.astype(np.int64, copy=False)
        return Enclosure(array, array)
    array = array.astype(np.float64, copy=False)
    nan = np.isnan(array)
    return Enclosure(array, array, nan if nan.any() else np.False_)


def finite_part(values: Array) -> Array:
    return np.where(np.isfinite(values), values, 0.0)


def grain_of(x: Enclosure) -> Array:
    """The largest power of two that divides each element: infinite for 0, and 0 if unknown."""
    known = x.known
    if not np.any(known):
        return np.float64(0)
    size = np.asarray(abs(x.low), np.float64)
    bits = size.view(np.int64)
    without_last_bit = np.asarray(bits & (bits - 1)).view(np.float64)
    grain = np.where(bits & (2**52 - 1), size - without_last_bit, size)
    return np.where(known, np.where(size == 0, np.inf, grain), 0.0)


def terms_of(x: Enclosure) -> Terms:
    """What is no sum is a sum of one term."""
    if x.terms is not None:
        return x.terms
    mass = x.magnitude
    return Terms(np.asarray(mass > 0, np.float32), mass, grain_of(x))


def joined(join: Callable[[list[Array]], Array], parts: Sequence[Enclosure]) -> Enclosure:
    """Copies of the parts' elements, as `join` picks them from one array for each part."""

    def each(arrays: Sequence[Array]) -> Array:
        return join([np.broadcast_to(it, x.shape) for it, x in zip(arrays, parts, strict=True)])

    low = each([x.low for x in parts])
    high = low if all(x.low is x.high for x in parts) else each([x.high for x in parts])
    nan = each([x.nan for x in parts]) if any(np.any(x.nan) for x in parts) else np.False_
    terms = None
    if any(x.terms for x in parts):
        every = [terms_of(x) for x in parts]
        count, mass, grain = (each([it[field] for it in every]) for field in range(3))
        length, products = max(it.length for it in every), any(it.products for it in every)
        terms = Terms(count, mass, grain, length, products)
    origins = {x.origin for x in parts}
    origin = Origin.WEIGHTS if Origin.WEIGHTS in origins else Origin.ANY
    return Enclosure(low, high, nan, terms, origins.pop() if len(origins) == 1 else origin)


def hull(a: Enclosure, b: Enclosure) -> Enclosure:
    """Holds whatever either holds."""
    return Enclosure(np.fmin(a.low, b.low), np.fmax(a.high, b.high), a.nan | b.nan)


def widened(x: Enclosure, radius: Array) -> Enclosure:
    """Every finite end moves outward. A radius that is NaN counts as infinite."""
    if not np.any(radius):
        return x
    if x.ordinary and np.isfinite(radius).all():
        return replace(x, low=x.low - radius, high=x.high + radius)
    radius = np.where(np.isnan(radius), np.inf, radius)
    low = np.where(np.isfinite(x.low), x.low - radius, x.low)
    return replace(x, low=low, high=np.where(np.isfinite(x.high), x.high + radius, x.high))


def clipped(x: Enclosure, least: float, most: float = np.inf) -> Enclosure:
    return replace(x, low=np.clip(x.low, least, most), high=np.clip(x.high, least, most))


def also(x: Enclosure, where: Array, low: Array, high: Array, nan: Array = False) -> Enclosure:
    """Allows more in some places."""
    if not np.any(where):
        return x
    low = np.where(where, np.fmin(x.low, low), x.low)
    high = np.where(where, np.fmax(x.high, high), x.high)
    return replace(x, low=low, high=high, nan=x.nan | (where & nan))


def anything(x: Enclosure, where: Array) -> Enclosure:
    return also(x, where, -np.inf, np.inf, nan=True)


def instead(x: Enclosure, where: Array, value: float) -> Enclosure:
    """Requires one value in some places, which may be NaN."""
    if not np.any(where):
        return x
    low, high = np.where(where, value, x.low), np.where(where, value, x.high)
    return replace(x, low=low, high=high, nan=x.nan | (where & np.isnan(value)))

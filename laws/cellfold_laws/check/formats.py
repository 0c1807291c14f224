"""Number formats, and the precision that a target has declared."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]


@dataclass(frozen=True)
class Format:
    """Holds every integer below `2**digits`, and normal numbers from `2**low` past `2**high`."""

    name: str
    digits: int
    low: int = 0
    high: int = 0

    @property
    def epsilon(self) -> float:
        """The largest relative error of one rounding in any direction, truncation included."""
        return 2.0 ** (1 - self.digits)


FORMATS = {
    entry.name: entry
    for entry in (
        Format("float32", 24, -126, 127),
        Format("float64", 53, -1022, 1023),
        Format("float16", 11, -14, 15),
        Format("bfloat16", 8, -126, 127),
        Format("tf32", 11, -126, 127),
        Format("int32", 31),
        Format("int64", 63),
    )
}
DTYPES = tuple(name for name in FORMATS if name != "tf32")
FLOATS = tuple(name for name in FORMATS if not name.startswith("int"))
#: What the tensors of a reference may hold.
TENSOR_DTYPES = (*DTYPES, "float8_e4m3fn", "float8_e5m2", "int16", "int8", "uint8", "bool")


def numpy_dtype(name: str) -> np.dtype[Any]:
    if not name.startswith(("bfloat", "float8")):
        return np.dtype(name)
    import ml_dtypes  # Slow to load, and most targets' processes never need it.

    dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
    return dtype


def limits_of(name: str) -> tuple[float, float]:
    """Of a float dtype: the spacing at 1, and the greatest number."""
    import ml_dtypes

    limits = ml_dtypes.finfo(numpy_dtype(name))  # type: ignore[no-untyped-call]
    return float(limits.eps), float(limits.max)


def is_float(dtype: np.dtype[Any]) -> bool:
    return dtype.kind not in "iub"


def bits_of(array: Array) -> Array:
    return array.view(f"u{array.itemsize}")


def widen(array: Array) -> Array:
    """The same values as int64 or float64, which loses nothing."""
    with np.errstate(invalid="ignore"):
        return array.astype(np.int64 if array.dtype.kind in "iub" else np.float64)


def narrow(array: Array, dtype: str) -> Array:
    """Rounds to nearest, or wraps."""
    with np.errstate(over="ignore", invalid="ignore"):
        return np.asarray(array).astype(numpy_dtype(dtype))


def differing_bits(left: Array, right: Array) -> Array:
    """Where two arrays of one dtype differ. Any NaN equals any NaN."""
    with np.errstate(invalid="ignore"):
        both_nan = (left != left) & (right != right)
    return np.asarray((bits_of(left) != bits_of(right)) & ~both_nan)


@dataclass(frozen=True)
class Precision:
    """What a product may round to: its inputs, its running sum and its result."""

    stored: Format
    inputs: Format
    accumulator: Format

    @classmethod
    def declared(
        cls, dtype: str, inputs: str | None = None, accumulator: str | None = None
    ) -> "Precision":
        stored = FORMATS[dtype]
        if dtype not in FLOATS:
            return cls(stored, stored, stored)
        usual = "float64" if dtype == "float64" else "float32"
        return cls(stored, FORMATS[inputs or dtype], FORMATS[accumulator or usual])

    @property
    def integral(self) -> bool:
        return self.stored.name not in FLOATS

    @cached_property
    def sums(self) -> Format:
        """What both the accumulator and the result can hold."""
        return _common(self.stored, self.accumulator)

    @cached_property
    def operands(self) -> Format:
        """What all three formats can hold."""
        return _common(self.sums, self.inputs)


def _common(one: Format, other: Format) -> Format:
    return Format(
        f"{one.name} and {other.name}",
        min(one.digits, other.digits),
        max(one.low, other.low),
        min(one.high, other.high),
    )

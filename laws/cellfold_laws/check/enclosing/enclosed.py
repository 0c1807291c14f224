"""What `enclose` is given and what it gives. None of this needs PyTorch."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

import numpy as np

from cellfold_laws.check.formats import Array, Shape, widen


class NoRule(Exception):
    """The reference does something that cannot be enclosed. `name` says what."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.name = name

    def __str__(self) -> str:
        return f"there is no enclosure rule for {self.name}"


@dataclass(frozen=True)
class Allowances:
    """What a kernel declares: narrow formats by name, and the error of its functions."""

    input_precision: str | None = None
    accumulator: str | None = None
    intermediate: str | None = None
    ulps: float | None = None


@dataclass(frozen=True, eq=False)
class Enclosed:
    """The right values of one tensor: from `low` to `high`, and NaN where `nan` is set.

    The ends are float64, both NaN where only NaN is right, or int64 for integers and truth values.

    Indices chosen by rank have `keys`, the (low, high, nan) of each row that was searched, and
    `picks`, each index's (low, high, nan, row). An index is right if its key may be the pick, and
    no other index of that row is the same.
    """

    dtype: str
    shape: Shape
    low: Array
    high: Array
    nan: Array
    keys: Array | None = None
    picks: Array | None = None

    def outside(self, result: Array) -> Array:
        """Where a result of this shape is wrong."""
        got = widen(np.asarray(result))
        inside = ((self.low <= got) & (got <= self.high)) | (self.nan & (got != got))
        if self.keys is None or self.picks is None:
            return np.asarray(~inside)
        row, index = self.picks[3].astype(np.int64), np.where(inside, got, 0).astype(np.int64)
        low, high, nan = self.keys[:, row, index]
        right = ((low <= self.picks[1]) & (self.picks[0] <= high)) | (nan * self.picks[2] > 0)
        chosen = np.where(inside & right, row * self.keys.shape[-1] + index, -1)
        repeated = np.ones(self.shape, bool)
        repeated.flat[np.unique(chosen, return_index=True)[1]] = False
        return np.asarray(repeated | (chosen < 0))

    def arrays(self) -> dict[str, Array]:
        """All that `from_arrays` needs besides the dtype."""
        found = {field.name: getattr(self, field.name) for field in fields(self)[2:]}
        return {name: array for name, array in found.items() if array is not None}

    @classmethod
    def from_arrays(cls, dtype: str, arrays: Mapping[str, Array]) -> "Enclosed":
        return cls(dtype, arrays["low"].shape, **arrays)

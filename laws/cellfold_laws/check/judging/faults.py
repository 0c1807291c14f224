"""What a reply did wrong."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cellfold_laws.check.formats import Array
from cellfold_laws.check.operations_and_laws import LAWS


@dataclass(frozen=True)
class Cells:
    """A result beside what was expected of it, in one dtype."""

    got: Array
    expected: Array
    wrong: Array


@dataclass(frozen=True)
class Fault:
    """What call number `call` did wrong. Shrinking keeps the `symptom`, but may change the law."""

    law: str
    symptom: str
    text: str
    call: int = 0
    cells: Cells | None = None

    @property
    def spoils_the_case(self) -> bool:
        """A wrong dtype or a stray write leaves the values to be judged."""
        return self.symptom != "dtype" and self.symptom not in LAWS


def index(at: Sequence[np.integer]) -> str:
    return str([int(i) for i in at])


def show(value: np.generic) -> str:
    """A value with its bits."""
    word = int.from_bytes(value.tobytes(), "little" if np.little_endian else "big")
    return f"{value!s} (0x{word:0{2 * value.itemsize}x})"


def describe(cells: Cells) -> str:
    at = np.unravel_index(int(cells.wrong.argmax()), cells.wrong.shape)
    return (
        f"cell {index(at)} is {show(cells.got[at])}, expected {show(cells.expected[at])}; "
        f"{cells.wrong.sum()} of {cells.wrong.size} cells differ"
    )

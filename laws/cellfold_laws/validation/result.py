"""What the validator answers."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

SCOPE = "all input values, at these shapes and dtypes"


class Failure(Exception):
    """A step of the proof that does not go through.

    It is `certain` if it is a fault on every input. Otherwise the programs might still be equal,
    for a reason that the proof does not see.
    """

    def __init__(self, reason: str, *, certain: bool, cell: tuple[int, ...] | None = None) -> None:
        super().__init__(reason)
        self.reason, self.certain, self.cell = reason, certain, cell
        self.instruction: int | None = None


@dataclass(frozen=True, eq=False)
class Witness:
    """Inputs, one array for each parameter, on which the two programs were run and differed."""

    inputs: tuple[np.ndarray, ...]
    difference: str


@dataclass(frozen=True)
class Counterexample:
    """The position of the first wrong instruction, and the index at which Z3 found it wrong.

    A memory fault needs no witness: it happens whatever the inputs hold.
    """

    instruction: int | None
    cell: tuple[int, ...] | None
    witness: Witness | None


@dataclass(frozen=True)
class Validation:
    verdict: Literal["proved", "refuted", "inconclusive"]
    queries: int
    seconds: float
    reason: str = ""
    counterexample: Counterexample | None = None

    @property
    def ok(self) -> bool:
        return self.verdict == "proved"

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        if self.ok:
            return f"proved equal for {SCOPE} (Z3, {self.queries} queries, {self.seconds:.2f} s)"
        lines = [f"{self.verdict}: {self.reason}"]
        if self.counterexample and (witness := self.counterexample.witness):
            for number, array in enumerate(witness.inputs):
                shown = np.array2string(array, threshold=24, separator=", ", prefix=" " * 11)
                lines.append(f"  input {number}: {shown}")
            lines.append(f"  {witness.difference}")
        return "\n".join(lines)

"""A probe is a small description of a case: cheap to list, to price and to simplify."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol, TypeVar, runtime_checkable

import numpy as np

from cellfold_laws.check.cases import Case
from cellfold_laws.check.formats import Precision
from cellfold_laws.check.layouts import LAYOUTS
from cellfold_laws.check.options import HIGHEST_RANK, Options

#: An extent or a count of cells past this is a large one.
LARGE = 4096
#: The features that a probe should have, before they are fitted to what the target takes.
Wish = dict[str, Any]
T = TypeVar("T")


class Kind(NamedTuple):
    """A kind of fault, as the laws name it, and the part of it that one case can show."""

    name: str
    part: str = ""


PLAIN = Kind("plain cases")
ACCUMULATOR = Kind("lost precision", "in the accumulator")
DIGITS = Kind("lost precision", "in the operands")
ROUNDED = Kind("lost precision", "in results that need rounding")
#: The last threshold. A target may decline it or be too slow for it, but no budget may cut it.
FAR_TERMS = Kind("size thresholds", "2^16 terms")
FAR_RESULT = Kind("size thresholds", "2^16 results")
FAR = frozenset([FAR_TERMS, FAR_RESULT])
THREADS = Kind("thread counts")
LARGE_BITS = Kind("the spec's bits", "where threads start")


@dataclass(frozen=True, eq=False)
class Scope:
    """One operation and dtype of one target, with what may be sent to it."""

    op: str
    dtype: str
    options: Options
    threads: bool = True
    blas: bool = False
    #: The same operation in the first dtype checked, where a fault of every dtype is reported.
    usual: "Scope | None" = None

    @cached_property
    def precision(self) -> Precision:
        return Precision.declared(
            self.dtype, self.options.input_precision, self.options.accumulator
        )

    @cached_property
    def layouts(self) -> tuple[str, ...]:
        taken = self.options.layouts
        return tuple(n for n, needs in LAYOUTS.items() if not taken or set(needs) <= set(taken))

    @cached_property
    def ranks(self) -> tuple[int, ...]:
        usual = (2,) if self.op == "addmm" else tuple(range(1, HIGHEST_RANK + 1))
        return self.options.ranks or usual

    def spans_blocks(self, extent: int, axes: str) -> bool:
        """Whether an extent is past any usual block, or as near to that as the target takes."""
        return extent > min(256, self.options.longest(axes) // 2)

    def moved_bits(self, name: str, work: int) -> frozenset[Kind]:
        """What a case shows whose sums are long enough to have an order, and must round."""
        threads_start = work > 2**15 or self.options.max_extent is not None
        if name == THREADS.name:
            return frozenset([THREADS] * threads_start)
        return frozenset([Kind(name), *[LARGE_BITS] * (name == LARGE_BITS.name and threads_start)])

    def random(self, *stream: int) -> np.random.Generator:
        return np.random.default_rng([self.options.seed % 2**64, *stream])


class Probe(Protocol):
    @property
    def scope(self) -> Scope: ...

    @property
    def op(self) -> str: ...

    @property
    def law(self) -> str: ...

    @property
    def size(self) -> tuple[int, ...]:
        """Counts whose product is the work: batches and calls, then such as M, K and N."""

    @property
    def tells(self) -> frozenset[Kind]:
        """The kinds of fault that the case would show. Too small a case shows none."""

    def build(self) -> Case: ...

    def plainer(self) -> Iterator["Probe"]:
        """This probe with one feature taken away. A failure that stays is not that feature's."""

    def smaller(self) -> Iterator["Probe"]:
        """This probe with less in it, the boldest cuts first."""


@runtime_checkable
class Sized(Protocol):
    """A probe whose sizes have names."""

    def nearby(self) -> Iterator[Iterator[tuple[str, int, Probe]]]:
        """For each side of each size: its name, another value, and the probe with that value."""


def pick(random: np.random.Generator, choices: Sequence[T]) -> T:
    return choices[int(random.integers(len(choices)))]


def view_kinds(layout: str, operand: str) -> set[Kind]:
    return {Kind("views", f"{family} {operand}") for family in LAYOUTS[layout][-1:]}


def lesser(extent: int) -> list[int]:
    """Extents to try in place of one, such that repeating the choice ends at a threshold."""
    if extent <= 1:
        return []
    powers = [2**p + d for p in range(1, extent.bit_length()) for d in (0, 1)]
    closer = [extent - (extent >> shift) for shift in range(1, extent.bit_length())]
    return sorted({e for e in (1, *powers[:6], *powers[-4:], *closer) if e < extent})

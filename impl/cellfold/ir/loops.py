"""Loop nests as data. The back end renders these values, and adds no loop of its own.

A kernel's arguments are a row of 64-bit words: addresses, extents, strides and constants. So one
kernel serves every shape. Integers are 64 bits wide and wrap, and addresses count bytes. A name
stands for a counter or a cursor among integers, and for a vector of elements elsewhere.
"""

from dataclasses import dataclass
from typing import Literal

from cellfold.ir.expression import Expression

Access = Literal["adjacent", "repeated", "strided"]
"""How the lanes of a vector lie in memory: side by side, all at one address, or a stride apart."""


@dataclass(frozen=True)
class Word:
    """One of the kernel's arguments."""

    place: int


@dataclass(frozen=True)
class Arithmetic:
    """`udiv` and `urem` read their operands as unsigned."""

    operator: Literal["add", "mul", "and", "udiv", "urem"]
    left: "Integer"
    right: "Integer"


Integer = int | str | Word | Arithmetic


def moved(address: Integer, turns: Integer, stride: Integer) -> Integer:
    return Arithmetic("add", address, Arithmetic("mul", turns, stride))


@dataclass(frozen=True)
class Place:
    """Lane n lies at `address + n * stride`. With several lanes, `access` must be true of that.

    Of an adjacent place with a `count`, which is less than its lanes, only that many are touched.
    """

    address: Integer
    stride: Integer = 0
    access: Access = "adjacent"
    count: Integer | None = None


@dataclass(frozen=True)
class For:
    """`for counter in range(start, stop, step)`, with a positive step."""

    counter: str
    start: Integer
    stop: Integer
    step: int
    body: "Block"


@dataclass(frozen=True)
class Walk:
    """Any number of nested loops, none empty, in each of which every cursor moves by a stride.

    From the word that `table` names on lie the number of loops, and then each one's extent and
    strides, innermost first.
    """

    table: Word
    cursors: tuple[str, ...]
    starts: tuple[Integer, ...]
    body: "Block"


@dataclass(frozen=True)
class Reserve:
    """Name the address of some bytes of scratch memory."""

    address: str
    size: int


@dataclass(frozen=True)
class Locate:
    """Name the index that lies at an address, or `last` if it is not from 0 to `last`.

    Indices are checked before a kernel runs. This holds even if another thread then changes them.
    """

    position: str
    dtype: str
    address: Integer
    last: Integer


@dataclass(frozen=True)
class Load:
    """A `raw` vector was stored before its NaNs were made canonical."""

    target: str
    dtype: str
    lanes: int
    source: Place
    raw: bool = False


@dataclass(frozen=True)
class LoadGroup:
    """Lane n of target m is the m-th of the adjacent elements that start at the source's lane n."""

    targets: tuple[str, ...]
    dtype: str
    lanes: int
    source: Place


@dataclass(frozen=True)
class Compute:
    """An expression, lane by lane. A word among the operands is that element in every lane.

    If it is `raw`, the result may be any NaN in place of the canonical one. Arithmetic cannot tell
    them apart, so that is put right only where the bits could show.
    """

    target: str
    expression: Expression
    lanes: int
    operands: tuple[str | Word, ...]
    raw: bool = False


@dataclass(frozen=True)
class Store:
    source: str
    target: Place


Statement = For | Walk | Reserve | Locate | Load | LoadGroup | Compute | Store
Block = tuple[Statement, ...]

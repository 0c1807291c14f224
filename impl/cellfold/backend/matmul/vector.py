"""The primitives that the matmul kernel is written in, and the constants that specialise it.

The names here are declarations. `specialise` binds them: to LLVM instructions when the kernel is
compiled (`instructions.py`), and to a symbolic model when it is proved. That the instructions do
what these docstrings say is trusted, and tested bit for bit.
"""

from typing import NamedTuple, NewType, NoReturn

from cellfold.plan.tiles import Tile

Vector = NewType("Vector", object)
"""`TILE.lanes` elements, held in registers."""


class Profile(NamedTuple):
    fused: bool


TILE = Tile(item=0, rows=0, lanes=0, block_depth=0, block_columns=0)
PROFILE = Profile(fused=False)
REGISTERS = 8


def _unbound() -> NoReturn:
    raise TypeError("a vector primitive has a meaning only inside a specialised kernel")


def zero() -> Vector:
    """+0.0 in every lane."""
    _unbound()


def splat(address: int) -> Vector:
    """One element in every lane."""
    _unbound()


def load(address: int, count: int) -> Vector:
    """`count` adjacent elements, then +0.0 in the other lanes, whose memory is not touched."""
    _unbound()


def gather(address: int, stride: int, count: int) -> Vector:
    """Like `load`, for elements that lie `stride` bytes apart."""
    _unbound()


def gather_group(room: list[Vector], address: int, stride: int) -> None:
    """For each g below `TILE.group`, gather all lanes from g elements on into `room[g]`."""
    _unbound()


def store(address: int, vector: Vector, count: int) -> None:
    """Write the first `count` lanes to adjacent elements."""
    _unbound()


def prefetch(address: int) -> None:
    """A hint to the cache. It reads nothing, so any address will do."""
    _unbound()


def multiply(left: Vector, right: Vector) -> Vector:
    """The products, each rounded."""
    _unbound()


def add(left: Vector, right: Vector) -> Vector:
    """The sums, each rounded."""
    _unbound()


def fused_multiply_add(left: Vector, right: Vector, addend: Vector) -> Vector:
    """`left * right + addend`, rounded once."""
    _unbound()


def canonical(vector: Vector) -> Vector:
    """The same values, with every NaN replaced by the positive quiet one."""
    _unbound()


def registers() -> list[Vector]:
    """Room for `REGISTERS` vectors."""
    _unbound()

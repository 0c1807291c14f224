"""Call the matmul kernel on arrays."""

import functools
import struct
import threading
from typing import NamedTuple

import numpy as np

from cellfold.backend import cache, native
from cellfold.plan.blocks import CACHE_LINE, in_lines
from cellfold.plan.gemm_call import ShapeAndStrides, frame_words, plan_call
from cellfold.plan.tiles import TILES, Tile, choose_tile

_MODULES = ("gemm", "instructions", "lowering", "matrix", "packing", "vector")
_SOURCES = ("plan/tiles.py", *(f"backend/matmul/{name}.py" for name in _MODULES))
SCRATCH_BYTES = max(tile.scratch_bytes for tiles in TILES.values() for tile in tiles)
_addresses = struct.Struct("4q").pack


class GemmRecipe(NamedTuple):
    tile: Tile
    floating: bool
    fused: bool

    def key(self) -> str:
        return f"{self} {cache.fingerprint(*_SOURCES)}"

    def source(self) -> str:
        from cellfold.backend.matmul.instructions import variant

        return variant(_generic(), *self)


@functools.cache
def _generic() -> str:
    """The IR that all variants share."""
    from cellfold.backend.matmul import gemm, lowering

    return lowering.lower(gemm.product)


class _Scratch(threading.local):
    def __init__(self) -> None:
        self.room = np.empty(SCRATCH_BYTES + CACHE_LINE, np.uint8)
        self.address = in_lines(native.address(self.room))


_scratch = _Scratch()


def multiply(
    out: np.ndarray, left: np.ndarray, right: np.ndarray, instruction_set: str, fused: bool
) -> None:
    """Write `left @ right` to `out`, which is not empty and has adjacent columns.

    All three have one dtype of 4 or 8 bytes, and one rank of at least 2. A batch axis of an operand
    has `out`'s extent, or 1.
    """
    layouts = (out.shape, out.strides), (left.shape, left.strides), (right.shape, right.strides)
    kernel, swapped, words = launch_for(*layouts, out.dtype, instruction_set, fused)
    if swapped:
        left, right = right, left
    address = native.address
    kernel(_addresses(address(out), address(left), address(right), _scratch.address) + words)


@functools.lru_cache(maxsize=1024)
def launch_for(
    out: ShapeAndStrides,
    left: ShapeAndStrides,
    right: ShapeAndStrides,
    dtype: np.dtype,
    instruction_set: str,
    fused: bool,
) -> tuple[native.Kernel, bool, bytes]:
    """All of a kernel call but the addresses."""
    frame = plan_call(out, left, right, dtype.itemsize)
    tiles = TILES[instruction_set, dtype.itemsize]
    tile = choose_tile(tiles, frame.rows.extent, frame.columns.extent, frame.columns.right)
    words, floating = frame_words(frame), dtype.kind == "f"
    kernel = native.kernel(GemmRecipe(tile, floating, fused and floating))
    return kernel, frame.swapped, native.pack(words)

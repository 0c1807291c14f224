"""Call the matmul kernel on arrays."""

import functools
import os
import struct
import subprocess
import threading
from typing import NamedTuple

import numpy as np

from cellfold.errors import CellfoldError
from cellfold.interpreter import python_command
from cellfold.kernel import cache, native
from cellfold.plan.frame import absorb_batch, frame_of, frame_words, read_strides, turn_column
from cellfold.plan.shapes import Shape
from cellfold.plan.tiles import TILES, Tile, Tiles, choose_tile

_SOURCES = (
    "plan/tiles.py",
    *(f"kernel/{name}.py" for name in ("gemm", "instructions", "lowering", "matrix", "vector")),
)
_SCRATCH_BYTES = max(tile.scratch_bytes for tiles in TILES.values() for tile in tiles)
_CACHE_LINE = 64
_addresses = struct.Struct("4q").pack


class GemmRecipe(NamedTuple):
    tile: Tile
    floating: bool
    fused: bool

    def key(self) -> str:
        return f"{self} {cache.fingerprint(*_SOURCES)}"

    def source(self) -> str:
        from cellfold.kernel.instructions import variant

        return variant(cache.remember(cache.fingerprint(*_SOURCES), _run_numba).decode(), *self)


def _run_numba() -> bytes:
    """Optimising is left until the variant is known."""
    settings = {name: value for name, value in os.environ.items() if "NUMBA_" not in name}
    done = subprocess.run(
        python_command("cellfold.kernel.lowering"),
        env={**settings, "NUMBA_OPT": "0"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    if done.returncode != 0:
        raise CellfoldError(
            "matmul", f"the kernel did not compile:\n{done.stderr.decode()[-2000:]}"
        )
    return done.stdout


class Launch(NamedTuple):
    """All of a kernel call but the addresses."""

    recipe: GemmRecipe
    swapped: bool
    words: bytes


class _Scratch(threading.local):
    def __init__(self) -> None:
        self.room = np.empty(_SCRATCH_BYTES + _CACHE_LINE, np.uint8)
        self.address = -(-native.address(self.room) // _CACHE_LINE) * _CACHE_LINE


_scratch = _Scratch()


def multiply(
    out: np.ndarray, left: np.ndarray, right: np.ndarray, tiles: Tiles, fused: bool
) -> None:
    """Write `left @ right` to `out`, which is not empty and has adjacent columns.

    All three have one rank, at least 2. A batch axis of an operand has `out`'s extent, or 1.
    """
    launch = launch_for(out, left, right, tiles, fused)
    if launch.swapped:
        left, right = right, left
    address = native.address
    buffers = _addresses(address(out), address(left), address(right), _scratch.address)
    native.kernel(launch.recipe)(buffers + launch.words)


def launch_for(
    out: np.ndarray, left: np.ndarray, right: np.ndarray, tiles: Tiles, fused: bool
) -> Launch:
    layouts = (out.shape, out.strides), (left.shape, left.strides), (right.shape, right.strides)
    return _launch(*layouts, tiles, out.dtype.kind == "f", fused)


Layout = tuple[Shape, Shape]


def plan_call(out: Layout, left: Layout, right: Layout, item: int) -> "Frame":
    frame = frame_of(out[0], left[0][-1], out[1], read_strides(*left), read_strides(*right))
    return turn_column(absorb_batch(frame), item)


@functools.lru_cache(maxsize=1024)
def _launch(
    out: Layout, left: Layout, right: Layout, tiles: Tiles, floating: bool, fused: bool
) -> Launch:
    frame = plan_call(out, left, right, tiles.wide.item)
    tile = choose_tile(tiles, frame.rows.extent, frame.columns.extent, frame.columns.right)
    words = frame_words(frame)
    recipe = GemmRecipe(tile, floating, fused and floating)
    return Launch(recipe, frame.swapped, struct.pack(f"{len(words)}q", *words))

"""The register tiles and cache blocks that ship, and which one suits a product."""

from typing import NamedTuple


class Tile(NamedTuple):
    """One variant of the matmul kernel. `item` is an element's size in bytes."""

    item: int
    rows: int
    lanes: int
    block_depth: int
    block_columns: int

    @property
    def group(self) -> int:
        """The elements in 128 bits."""
        return 16 // self.item

    @property
    def panel_rows(self) -> int:
        """From one packed panel to the next. The spare row keeps them in different cache sets."""
        return self.block_depth + 1

    @property
    def scratch_bytes(self) -> int:
        """One panel for a strip of the left operand, and the panels of a block of the right."""
        return (self.lanes + self.block_columns) * self.panel_rows * self.item


class Tiles(NamedTuple):
    """The variants for one instruction set and element size."""

    wide: Tile
    slim: Tile
    tall: Tile
    narrow: Tile
    row: Tile
    dots: Tile
    wide_dots: Tile


def _tiles(item: int, *shapes: tuple[int, int, int, int]) -> Tiles:
    """Each shape is rows, bytes across a tile, terms in a block, and bytes across a block."""
    return Tiles(
        *(Tile(item, r, across // item, k, block // item) for r, across, k, block in shapes)
    )


_TALL, _NARROW = (8, 16, 1024, 64), (4, 16, 256, 256)
_ROW, _LONG_ROW = (1, 128, 8, 16384), (1, 256, 8, 16384)
_DOTS, _WIDE_DOTS = (1, 32, 4096, 32), (1, 64, 4096, 64)
_SHAPES = {
    "avx512": (
        (6, 256, 256, 2048),
        (8, 64, 1024, 128),
        _TALL,
        _NARROW,
        _LONG_ROW,
        _DOTS,
        _WIDE_DOTS,
    ),
    "avx2": ((5, 64, 256, 1024), (8, 32, 1024, 64), _TALL, _NARROW, _ROW, _DOTS, _DOTS),
    "simd128": ((4, 32, 256, 1024), _TALL, _TALL, _NARROW, _ROW, _DOTS, _DOTS),
}
_CACHE_WAY = 4096
"""Streams that lie a multiple of this apart fall in one set of the cache, which holds eight."""

TILES = {(name, item): _tiles(item, *_SHAPES[name]) for name in _SHAPES for item in (4, 8)}


def choose_tile(tiles: Tiles, rows: int, columns: int, right_column_stride: int) -> Tile:
    """The fastest variant for a matrix product. Any other would give the same bits."""
    if columns <= tiles.narrow.lanes:
        return tiles.narrow if rows <= tiles.narrow.rows else tiles.tall
    if rows == 1 and right_column_stride == tiles.row.item:
        return tiles.row
    if rows == 1:
        return tiles.wide_dots if right_column_stride % _CACHE_WAY else tiles.dots
    return tiles.slim if 2 * columns <= tiles.wide.lanes else tiles.wide

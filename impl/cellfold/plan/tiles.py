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
    narrow: Tile
    row: Tile
    dots: Tile


# Rows, bytes across a tile, terms in a block, bytes across a block.
_NARROW = (4, 16, 256, 256)
_SHAPES = {
    "avx512": (
        (6, 256, 256, 2048),
        (8, 64, 256, 1024),
        _NARROW,
        (1, 256, 8, 16384),
        (1, 32, 64, 32),
    ),
    "avx2": ((5, 64, 256, 1024), (8, 32, 256, 1024), _NARROW, (1, 128, 8, 16384), (1, 32, 64, 32)),
    "simd128": ((4, 32, 256, 1024), _NARROW, _NARROW, (1, 128, 8, 16384), (1, 32, 64, 32)),
}

TILES = {
    (name, item): Tiles(
        *(
            Tile(item, rows, across // item, depth, block // item)
            for rows, across, depth, block in shapes
        )
    )
    for name, shapes in _SHAPES.items()
    for item in (4, 8)
}


def choose_tile(tiles: Tiles, rows: int, columns: int, right_column_stride: int) -> Tile:
    """The fastest variant for a matrix product. Any other would give the same bits."""
    if columns <= tiles.narrow.lanes:
        return tiles.narrow
    if rows == 1:
        return tiles.row if right_column_stride == tiles.row.item else tiles.dots
    return tiles.slim if 2 * columns <= tiles.wide.lanes else tiles.wide

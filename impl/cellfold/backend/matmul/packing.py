"""Packing: copy a block of an operand into panels that the matmul kernel reads in order.

A panel is `TILE.lanes` columns wide, with its rows end to end. Lanes past the block's last column
hold +0.0. Terms are never padded, as adding 0 x 0 can turn a fused -0.0 into +0.0.
"""

from cellfold.backend.matmul.matrix import Matrix, cell, window
from cellfold.backend.matmul.vector import (
    TILE,
    gather,
    gather_group,
    load,
    prefetch,
    registers,
    store,
)


def panel_of(panels: Matrix, column: int) -> Matrix:
    """The packed panel that holds `TILE.lanes` columns from `column` on."""
    return window(panels, column // TILE.lanes * TILE.panel_rows, 0)


def pack(panels: Matrix, source: Matrix, depth: int, columns: int) -> None:
    """Copy a block into panels, reading it in the order in which it lies."""
    if source.column_stride == TILE.item:
        pack_rows(panels, source, depth, columns)
    else:
        pack_panels(panels, source, depth, columns)


def pack_rows(panels: Matrix, source: Matrix, depth: int, columns: int) -> None:
    for k in range(depth):
        pack_row(window(panels, k, 0), window(source, k, 0), columns)


def pack_row(panels: Matrix, source: Matrix, columns: int) -> None:
    for j in range(0, columns, TILE.lanes):
        prefetch(cell(source, 4, j))
        values = load(cell(source, 0, j), min(TILE.lanes, columns - j))
        store(cell(panel_of(panels, j), 0, 0), values, TILE.lanes)


def pack_panels(panels: Matrix, source: Matrix, depth: int, columns: int) -> None:
    for j in range(0, columns, TILE.lanes):
        panel, part, width = panel_of(panels, j), window(source, 0, j), min(TILE.lanes, columns - j)
        grouped = (
            depth // TILE.group * TILE.group
            if width == TILE.lanes and source.row_stride == TILE.item
            else 0
        )
        pack_groups(panel, part, grouped)
        pack_singly(window(panel, grouped, 0), window(part, grouped, 0), depth - grouped, width)


def pack_groups(panels: Matrix, source: Matrix, depth: int) -> None:
    for k in range(0, depth, TILE.group):
        group = registers()
        gather_group(group, cell(source, k, 0), source.column_stride)
        for g in range(TILE.group):
            store(cell(panels, k + g, 0), group[g], TILE.lanes)


def pack_singly(panels: Matrix, source: Matrix, depth: int, columns: int) -> None:
    for k in range(depth):
        store(
            cell(panels, k, 0),
            gather(cell(source, k, 0), source.column_stride, columns),
            TILE.lanes,
        )

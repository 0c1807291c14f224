"""The matmul kernel. This one source is compiled to LLVM IR and run symbolically by Z3.

Lanes hold different cells, never different terms of one cell, and a block of terms starts from the
sums that the block before it left in the output. So each cell is a left fold, whatever the tile.

Every `fold_*` function does the same job on a smaller box than its caller: `out` holds the fold of
the first `done` terms, and gets the next `depth` added. The proof rests on that shape. Each has one
loop over an extent, and no loop hands a local variable on to its next iteration.
"""

from collections.abc import Sequence

from cellfold.backend.matmul.matrix import Matrix, cell, transposed, window
from cellfold.backend.matmul.packing import pack, panel_of
from cellfold.backend.matmul.vector import (
    PROFILE,
    TILE,
    Vector,
    add,
    canonical,
    fused_multiply_add,
    gather,
    gather_group,
    load,
    multiply,
    prefetch,
    registers,
    splat,
    store,
    zero,
)

OUT, LEFT, RIGHT, SCRATCH = range(4)
"""The first words of a call are these addresses. The words of a `plan.gemm_call.Frame` follow."""
BATCHES, AXES, EXTENTS = range(SCRATCH + 1, SCRATCH + 4)
STRIDES = EXTENTS + 3
BATCH_AXES = STRIDES + 6

UNROLL = 4
AHEAD = 64
NEAR = 16384
"""A block that spans at most this many bytes stays in the first-level cache without packing."""


def product(words: Sequence[int]) -> None:
    """Multiply every pair of matrices of a batch."""
    rows, columns, depth = words[EXTENTS], words[EXTENTS + 1], words[EXTENTS + 2]
    scratch = Matrix(words[SCRATCH], TILE.lanes * TILE.item, TILE.item)
    for batch in range(words[BATCHES]):
        out = matrix_of(words, OUT, batch)
        left = matrix_of(words, LEFT, batch)
        right = matrix_of(words, RIGHT, batch)
        fold_matrix(out, left, right, scratch, rows, columns, depth)


def matrix_of(words: Sequence[int], operand: int, batch: int) -> Matrix:
    """An operand's matrix for one batch. Each batch axis is its extent, then three strides."""
    address = words[operand]
    for axis in range(words[AXES] - 1, 0, -1):
        at = BATCH_AXES + 4 * axis
        address += batch % words[at] * words[at + 1 + operand]
        batch //= words[at]
    address += batch * words[BATCH_AXES + 1 + operand]
    return Matrix(address, words[STRIDES + 2 * operand], words[STRIDES + 2 * operand + 1])


def fold_matrix(
    out: Matrix, left: Matrix, right: Matrix, scratch: Matrix, rows: int, columns: int, depth: int
) -> None:
    """Take the columns in blocks that fit the second-level cache."""
    for j in range(0, columns, TILE.block_columns):
        width = min(TILE.block_columns, columns - j)
        fold_columns(window(out, 0, j), left, window(right, 0, j), scratch, rows, width, depth)


def fold_columns(
    out: Matrix, left: Matrix, right: Matrix, scratch: Matrix, rows: int, columns: int, depth: int
) -> None:
    """Take the terms in blocks, first to last. With no terms, one empty block writes the zeros."""
    reach = min(TILE.block_depth, depth) * abs(right.row_stride)
    scattered = right.column_stride != TILE.item
    spread = reach > NEAR and right.row_stride != TILE.lanes * TILE.item
    packed = TILE.rows > 1 and (scattered or (rows > TILE.rows and spread))
    for k in range(0, max(depth, 1), TILE.block_depth):
        terms = min(TILE.block_depth, depth - k)
        block = window(right, k, 0)
        if packed:
            panels = window(scratch, TILE.panel_rows, 0)
            pack(panels, block, terms, columns)
            block = panels
        fold_block(out, window(left, 0, k), block, packed, scratch, rows, columns, terms, k)


def fold_block(
    out: Matrix,
    left: Matrix,
    right: Matrix,
    packed: bool,
    scratch: Matrix,
    rows: int,
    columns: int,
    depth: int,
    done: int,
) -> None:
    """Take the rows in strips. A strip whose terms lie far apart is packed first.

    The narrowest tiles do so little that finding their rows shows. Their whole strips get a call of
    their own, which compiles with the height known.
    """
    for i in range(0, rows, TILE.rows):
        height = min(TILE.rows, rows - i)
        strip = window(left, i, 0)
        if TILE.rows <= TILE.lanes < columns and depth * abs(left.column_stride) > NEAR:
            pack(scratch, transposed(strip), depth, height)
            strip = transposed(scratch)
        if TILE.lanes == TILE.group and height == TILE.rows:
            fold_strip(window(out, i, 0), strip, right, packed, TILE.rows, columns, depth, done)
        else:
            fold_strip(window(out, i, 0), strip, right, packed, height, columns, depth, done)


def fold_strip(
    out: Matrix,
    left: Matrix,
    right: Matrix,
    packed: bool,
    rows: int,
    columns: int,
    depth: int,
    done: int,
) -> None:
    """Take the strip's tiles. A whole tile gets a call of its own, which compiles without masks."""
    for j in range(0, columns, TILE.lanes):
        panel = panel_of(right, j) if packed else window(right, 0, j)
        if columns - j >= TILE.lanes:
            fold_tile(window(out, 0, j), left, panel, rows, TILE.lanes, depth, done)
        else:
            fold_tile(window(out, 0, j), left, panel, rows, columns - j, depth, done)


def fold_tile(
    out: Matrix, left: Matrix, right: Matrix, rows: int, columns: int, depth: int, done: int
) -> None:
    """Fold one tile in registers. Registers past the last row repeat it, and are not stored.

    The usual layouts get calls of their own, which LLVM compiles with their strides known.
    """
    sums = registers()
    for r in range(TILE.rows):
        sums[r] = load(cell(out, min(r, rows - 1), 0), columns) if done > 0 else zero()
    taken, whole = 0, columns == TILE.lanes
    if whole and left.column_stride == TILE.item and right.row_stride == TILE.lanes * TILE.item:
        taken = depth // UNROLL * UNROLL
        take_terms(sums, left, right, rows, TILE.lanes, 0, taken, UNROLL)
    elif whole and TILE.rows == 1 and right.column_stride == TILE.item:
        taken = depth
        take_terms(sums, left, right, rows, TILE.lanes, 0, taken, 1)
    elif whole and TILE.rows == 1 and right.row_stride == TILE.item:
        taken = depth // TILE.group * TILE.group
        take_groups(sums, left, right, taken)
    take_terms(sums, left, right, rows, columns, taken, depth, 1)
    for r in range(TILE.rows):
        if r < rows:
            store(cell(out, r, 0), canonical(sums[r]), columns)


def take_terms(
    sums: list[Vector],
    left: Matrix,
    right: Matrix,
    rows: int,
    columns: int,
    first: int,
    end: int,
    at_once: int,
) -> None:
    """The innermost loop. A tile of one row uses each factor once, so it never packs them."""
    for k in range(first, end, at_once):
        for u in range(at_once):
            if TILE.rows == 1 and right.column_stride != TILE.item:
                factors = gather(cell(right, k + u, 0), right.column_stride, columns)
            else:
                factors = load(cell(right, k + u, 0), columns)
            for r in range(TILE.rows):
                sums[r] = step(sums[r], splat(cell(left, min(r, rows - 1), k + u)), factors)


def take_groups(sums: list[Vector], left: Matrix, right: Matrix, end: int) -> None:
    """The innermost loop for one row, when each cell's factors lie side by side.

    Each lane is a stream of its own, and is prefetched once in a cache line, which is four turns.
    """
    for k in range(0, end, TILE.group):
        for g in range(TILE.lanes // 4):
            prefetch(cell(right, k + AHEAD, k // TILE.group % 4 + 4 * g))
        group = registers()
        gather_group(group, cell(right, k, 0), right.column_stride)
        for g in range(TILE.group):
            sums[0] = step(sums[0], splat(cell(left, 0, k + g)), group[g])


def step(total: Vector, left: Vector, right: Vector) -> Vector:
    """Add one term to each lane's sum."""
    if PROFILE.fused:
        return fused_multiply_add(left, right, total)
    return add(total, multiply(left, right))

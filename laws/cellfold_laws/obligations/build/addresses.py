"""From a box of the output to the addresses that the kernel is given, by the shipped code."""

import math
import sys
from collections.abc import Iterable
from types import FunctionType, SimpleNamespace
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

from cellfold.backend.matmul import gemm, matrix, product
from cellfold.backend.matmul.matrix import Matrix, cell, transposed, window
from cellfold.backend.matmul.specialise import specialise
from cellfold.backend.matmul.vector import Profile
from cellfold.backend.processor import INSTRUCTION_SETS
from cellfold.execute.products import box_call
from cellfold.plan import gemm_call
from cellfold.plan.tiles import TILES, choose_tile
from cellfold_laws.obligations import crosshair_proof, z3_proof
from cellfold_laws.obligations.build.splits import offer_digits
from cellfold_laws.obligations.joints.arrays import unknown
from cellfold_laws.provers.claims import Given
from cellfold_laws.provers.loops import require_no_carry
from cellfold_spec.build import Layout, batched_build_logical_cells
from cellfold_spec.law import assume
from cellfold_spec.matmul import factor_indices
from cellfold_spec.shapes import Index, Shape, position

_TILE = TILES["avx2", 4].wide
_FRAME = (
    "the call's frame and the kernel's batch loop; all extents and strides; "
    "assumes that multiplying commutes"
)


class ArrayStandIn(Layout):
    """As much of a NumPy array as the build uses."""

    dtype = np.dtype(np.float32)
    __getattr__ = unknown

    def __getitem__(self, key: Any) -> Any:
        pairs = list(zip(key, self.shape, strict=True))
        if not all((s.start >= 0) & (s.start <= s.stop) & (s.stop <= n) for s, n in pairs):
            raise IndexError("a slice reaches outside its array")
        start = self.address(tuple(part.start for part in key))
        return ArrayStandIn(start, tuple(part.stop - part.start for part in key), self.strides)


def _array(given: Given, name: str, shape: Shape) -> ArrayStandIn:
    strides = given.shape(f"{name} strides", len(shape), minimum=None)
    return ArrayStandIn(given.integer(name), shape, strides)


def _dot(index: Index, strides: Shape) -> int:
    return sum(at * stride for at, stride in zip(index, strides, strict=True))


_BOXES = "a box's views of the operands; all extents, boxes and strides; ranks 2 to {rank}"


@z3_proof(batched_build_logical_cells, _BOXES, rank=(3, 6, 8))
@crosshair_proof(batched_build_logical_cells, _BOXES, rank=(2, 2, 3))
def _box_reads(given: Given, rank: int) -> bool:
    """The operands are taken in turn, each against one that is stretched along every batch axis."""
    axes, side = given.choose("batch axes", range(rank - 1)), given.choose("side", (0, 1))
    shape, depth = given.shape("product", axes + 2, 1), given.integer("depth", 1)
    own = given.shape("operand's batch", axes)
    assume(all((e == 1) | (e == whole) for e, whole in zip(own, shape, strict=False)))
    batches = (own, (1,) * axes) if side == 0 else ((1,) * axes, own)
    left = _array(given, "left", (*batches[0], shape[-2], depth))
    right = _array(given, "right", (*batches[1], depth, shape[-1]))
    out = _array(given, "out", shape)
    starts = given.index("box start", shape)
    box = tuple((s, given.integer(f"box end[{n}]", s + 1, shape[n])) for n, s in enumerate(starts))
    call: Any = box_call(out, left, right, box, ("", False))  # type: ignore[arg-type]
    inner, k = given.index("cell in box", call.out.shape), given.integer("k", 0, depth - 1)
    where = tuple(start + at for start, at in zip(starts, inner, strict=True))
    a, b = call.inputs
    in_a, in_b = factor_indices(left.shape, right.shape, inner, k)
    *sides, height, width = (end - start for start, end in box)
    fitting = [[1 if e == 1 else s for e, s in zip(x, sides, strict=True)] for x in batches]
    return (
        call.function is product.multiply
        and (a.shape, b.shape) == ((*fitting[0], height, depth), (*fitting[1], depth, width))
        and (call.out.shape, call.out.address(inner))
        == ((*sides, height, width), out.address(where))
        and batched_build_logical_cells(left, right, where, k, (a.address(in_a), b.address(in_b)))
    )


_STRIDES = "the strides that an operand is read with; all extents and strides; ranks 2 to {rank}"


@z3_proof(batched_build_logical_cells, _STRIDES, rank=(3, 6, 8))
@crosshair_proof(batched_build_logical_cells, _STRIDES, rank=(2, 3, 5))
def _stretched_reads(given: Given, rank: int) -> bool:
    """The operand stands on both sides, once as it is and once transposed."""
    axes = given.choose("batch axes", range(rank - 1))
    left = _array(given, "left", given.shape("shape", axes + 2, 1))
    right = ArrayStandIn(left.start, *((*x[:-2], x[-1], x[-2]) for x in (left.shape, left.strides)))
    batch, (i, k) = given.shape("batch", axes), given.index("row and term", left.shape[-2:])
    reads = (
        left.start + _dot((*batch, i, k), gemm_call.read_strides(left.shape, left.strides)),
        right.start + _dot((*batch, k, i), gemm_call.read_strides(right.shape, right.strides)),
    )
    return batched_build_logical_cells(left, right, (*batch, i, i), k, reads)


class _Variant(NamedTuple):
    """What a product is asked for. With no instruction set, one tile stands for all."""

    instruction_set: str | None
    dtype: np.dtype
    fused: bool


def _launched(
    out: ArrayStandIn, left: ArrayStandIn, right: ArrayStandIn, variant: _Variant
) -> tuple[product.GemmRecipe, tuple[Any, ...]]:
    """The kernel that `multiply` calls, and its words, given the strides to read with."""
    calls: list[tuple[product.GemmRecipe, tuple[Any, ...]]] = []
    planned = specialise([gemm_call], {"read_strides": lambda shape, strides: strides})
    names = specialise(
        [product],
        {
            "plan_call": planned["plan_call"],
            "choose_tile": choose_tile if variant.instruction_set else lambda *anything: _TILE,
            "native": SimpleNamespace(
                kernel=lambda recipe: lambda words: calls.append((recipe, words)),
                address=lambda x: x.start,
                pack=tuple,
            ),
            "_addresses": lambda *addresses: addresses,
        },
    )
    names["launch_for"] = FunctionType(product.launch_for.__wrapped__.__code__, names)
    with mock.patch.object(ArrayStandIn, "dtype", variant.dtype):
        names["multiply"](out, left, right, variant.instruction_set or "avx2", variant.fused)
    (call,) = calls
    return call


def _matrices(recipe: product.GemmRecipe, words: tuple[Any, ...], batch: int) -> tuple[Any, ...]:
    """What the kernel's entry point hands to `fold_matrix` for one of its batches."""
    calls: list[tuple[Any, ...]] = []

    def one_batch(*bounds: Any) -> Iterable[Any]:
        if (caller := sys._getframe(1)).f_code.co_name != "product":
            return range(*bounds)
        require_no_carry(caller)
        return [batch] if bounds == (words[gemm.BATCHES],) else []

    stand_ins = {
        "range": one_batch,
        "fold_matrix": lambda *given: calls.append(given),
        "TILE": recipe.tile,
        "PROFILE": Profile(recipe.fused),
    }
    specialise([matrix, gemm], stand_ins)["product"](words)
    (arguments,) = calls
    return arguments


@z3_proof(
    batched_build_logical_cells,
    f"{_FRAME}; ranks 2 to {{rank}}; one tile, float32, plain",
    rank=(3, 6, 7),
)
def _(given: Given, rank: int) -> bool:
    return _kernel_reads(given, rank, _Variant(None, np.dtype(np.float32), False))


@z3_proof(
    batched_build_logical_cells,
    f"the choice of kernel, {_FRAME}; ranks 2 to {{rank}}; each dtype, profile, tile: {{sets}}",
    rank=(2, 2, 3),
    sets=(("avx2",), INSTRUCTION_SETS, INSTRUCTION_SETS),
)
def _(given: Given, rank: int, sets: tuple[str, ...]) -> bool:
    dtype = np.dtype(given.choose("dtype", ("float32", "float64", "int32", "int64")))
    fused = given.choose("fused", (False, True))
    return _kernel_reads(given, rank, _Variant(given.choose("instruction set", sets), dtype, fused))


@z3_proof(
    batched_build_logical_cells,
    f"{_FRAME}; rank {{rank}}, where no batch axis becomes rows; one tile, float32, plain",
    rank=(8, 9, 9),
)
def _(given: Given, rank: int) -> bool:
    return _kernel_reads(given, rank, _Variant(None, np.dtype(np.float32), False), tall=True)


def _kernel_reads(given: Given, rank: int, variant: _Variant, tall: bool = False) -> bool:
    """Each cell is one of the kernel's cells, and the kernel has no more cells than that."""
    axes = rank - 2 if tall else given.choose("batch axes", range(rank - 1))
    shape, depth = given.shape("product", axes + 2, 1), given.integer("depth")
    out = _array(given, "out", shape)
    out = ArrayStandIn(out.start, shape, (*out.strides[:-1], item := variant.dtype.itemsize))
    left = _array(given, "left", (*shape[:-1], depth))
    right = _array(given, "right", (*shape[:-2], depth, shape[-1]))
    assume(not tall or (shape[-3] > 1 and shape[-1] > 1 and right.strides[-3] != 0))
    # Operands are told apart by their addresses. Their strides already say what is stretched.
    left, right = (
        ArrayStandIn(x.start * 2 + n, x.shape, x.strides) for n, x in enumerate((left, right))
    )
    where, k = given.index("cell", shape), given.integer("k")
    recipe, words = _launched(out, left, right, variant)
    floating, tiles = variant.dtype.kind == "f", TILES[variant.instruction_set or "avx2", item]
    if recipe.tile not in tiles or recipe[1:] != (floating, floating and variant.fused):
        return False

    turned = bool(words[gemm.LEFT] == right.start)
    # The other batch axes became rows. A frame that keeps none is given one of extent 1.
    kept = 0 if words[gemm.BATCH_AXES :] == (1, 0, 0, 0) else words[gemm.AXES]
    batch = offer_digits(given, shape[:kept], where[:kept])
    i, j = position(shape[kept:-1], where[kept:-1]), where[-1]
    extents = math.prod(shape[kept:-1]), shape[-1]
    (i, j), extents = ((j, i), extents[::-1]) if turned else ((i, j), extents)
    c, a, b, scratch, *sizes = _matrices(recipe, words, batch)
    reads = cell(a, i, k), cell(b, k, j)
    ours, theirs = (Layout(x.start, (2,) * len(shape), x.strides) for x in (left, right))
    return (
        (words[gemm.BATCHES], *sizes) == (math.prod(shape[:kept]), *extents, depth)
        and (c.column_stride, cell(c, i, j)) == (item, out.address(where))
        and scratch == (words[gemm.SCRATCH], recipe.tile.lanes * item, item)
        and recipe.tile.scratch_bytes <= product.SCRATCH_BYTES
        and batched_build_logical_cells(ours, theirs, where, k, reads[::-1] if turned else reads)
    )


_WINDOWS = "`cell`, `window` and `transposed`, as the kernel's proof models them; all integers"


@z3_proof(batched_build_logical_cells, _WINDOWS)
def _windows(given: Given) -> bool:
    start, down, across, row, column, i, k = given.shape("matrix, corner and cell", 7, minimum=None)
    whole, part = (
        Layout(start, (2, 2), (down, across)),
        window(Matrix(start, down, across), row, column),
    )
    turned = Layout(start, (2, 2), (across, down))
    reads = cell(part, i, k), cell(transposed(part), k, i)
    return part[1:] == transposed(part)[1:][::-1] == whole.strides and batched_build_logical_cells(
        whole, turned, (row + i, row + i), column + k, reads
    )

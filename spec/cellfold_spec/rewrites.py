"""The laws by which the other operations are written in the core ones.

An operation has one definition, which eager calls run and traces record. Most are one map_reduce,
and the law says where its map reads: `read` is the index that the map gives at `index`, a point of
the loops. The rest are several core operations, whose recorded program must mean the spec's bits.
"""

from cellfold_spec import layout
from cellfold_spec.arithmetic import same_bits
from cellfold_spec.cells import Array, origin_in, without
from cellfold_spec.law import Refusal, law
from cellfold_spec.matmul import factor_indices, geometry
from cellfold_spec.shapes import Index, Shape, broadcast_index, is_inside, position


@law
def rewrite_transpose(shape: Shape, order: Index, index: Index, read: Index) -> bool:
    """A transpose is a map_reduce whose map permutes the counters."""
    origin = origin_in(shape, read)
    return is_inside(shape, read) and layout.transpose_cell(shape, order, index, origin)


@law
def rewrite_flip(shape: Shape, axis: int, index: Index, read: Index) -> bool:
    """A flip is a map_reduce whose map counts one axis down."""
    return is_inside(shape, read) and layout.flip_cell(shape, axis, index, origin_in(shape, read))


@law
def rewrite_slice(
    shape: Shape, axis: int, start: int, step: int, index: Index, read: Index
) -> bool:
    """A slice is a map_reduce whose map scales and shifts one counter."""
    origin = origin_in(shape, read)
    return is_inside(shape, read) and layout.slice_cell(shape, axis, start, step, index, origin)


@law
def rewrite_upsample(shape: Shape, scale: int, index: Index, read: Index) -> bool:
    """Upsampling is a map_reduce whose map divides the last two counters."""
    origin = origin_in(shape, read)
    return is_inside(shape, read) and layout.upsample_cell(shape, scale, index, origin)


@law
def rewrite_reshape(shape: Shape, place: int, read: Index) -> bool:
    """A reshape is one loop over positions. Each of its two maps gives that position's index."""
    return is_inside(shape, read) and position(shape, read) == place


@law
def rewrite_elementwise(shape: Shape, index: Index, read: Index) -> bool:
    """An elementwise operation is a map_reduce that reads each operand as it broadcasts."""
    return read == broadcast_index(shape, index)


@law
def rewrite_reduction(axis: int, index: Index, term: int, read: Index) -> bool:
    """A reduction is a map_reduce with the axis as its reduction loop."""
    return read[axis] == term and without(read, axis) == index


@law
def rewrite_matmul(left: Shape, right: Shape, index: Index, k: int, reads: list[Index]) -> bool:
    """A product is a map_reduce over k that reads the factors of the definition's term k."""
    shapes, batch = geometry(left, right), index[: len(geometry(left, right).batch)]
    row = 0 if len(left) == 1 else index[len(batch)]
    column = 0 if len(right) == 1 else index[-1]
    ours, theirs = factor_indices(shapes.left, shapes.right, (*batch, row, column), k)
    defined = [position(shapes.left, ours), position(shapes.right, theirs)]
    return [position(left, reads[0]), position(right, reads[1])] == defined


@law
def rewrite_broadcast_to(defined: Array, meaning: Array) -> bool:
    """`broadcast_to` is a reshape to the new rank, then a broadcast."""
    return same_bits(meaning, defined)


@law
def rewrite_set_slice(defined: Array, meaning: Array) -> bool:
    """`set_slice` is a concat of what comes before the part, the part, and what comes after."""
    return same_bits(meaning, defined)


@law
def rewrite_gather(defined: Array, meaning: Array) -> bool:
    """`gather` is one map_reduce, whose map gives the index at the view's row-major offset."""
    return same_bits(meaning, defined)


@law
def rewrite_subscript(defined: Array, meaning: Array) -> bool:
    """`t[key]` is one map_reduce, whatever its integers, slices and new axes."""
    return same_bits(meaning, defined)


@law
def rewrite_apply_indexed(defined: Array, meaning: Array) -> bool:
    """`apply_indexed` is a map_reduce that adds up the position from one literal for each axis."""
    return same_bits(meaning, defined)


@law
def rewrite_matmul_grads(defined: Array, meaning: Array) -> bool:
    """Each gradient is a product with one operand read transposed, then a sum."""
    return same_bits(meaning, defined)


@law
def rewrites_keep_refusals(eager: Shape | Refusal, traced: Shape | Refusal) -> bool:
    """Recorded or run, a call has the same shape, or is refused for the same reason."""
    return traced == eager

"""Kernels that must raise no alarm. `RIGHT` maps each name to the flags that declare it."""

import functools

import ml_dtypes
import numpy as np

RIGHT = {}


def right(**flags):
    def register(kernel):
        RIGHT[kernel.__name__] = flags
        return kernel

    return register


def matmul_rules(core):
    """Makes a whole matmul of `core`, which gets two stacks of matrices with one batch shape."""

    @functools.wraps(core)
    def kernel(a, b):
        x, y = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
        if x.shape[-1] != y.shape[-2]:
            raise ValueError("the inner extents differ")
        batch = np.broadcast_shapes(x.shape[:-2], y.shape[:-2])
        with np.errstate(all="ignore"):
            result = core(*(np.broadcast_to(z, batch + z.shape[-2:]) for z in (x, y)))
            return result.astype(a.dtype).squeeze((-2,) * (a.ndim == 1) + (-1,) * (b.ndim == 1))

    return kernel


def terms(a, b):
    """The products, with k first, after a +0.0 to start from."""
    products = np.moveaxis(a[..., :, :, None] * b[..., None, :, :], -2, 0)
    return np.concatenate([np.zeros((1, *products.shape[1:]), products.dtype), products])


def in_order(a, b):
    if a.shape[-1] > 300:
        return np.add.accumulate(terms(a, b))[-1]
    total = np.zeros((*a.shape[:-1], b.shape[-1]), a.dtype)
    for k in range(a.shape[-1]):
        total += a[..., :, k, None] * b[..., None, k, :]
    return total


def cut(x, digits, how=np.trunc):
    fraction, exponent = np.frexp(x)
    return np.ldexp(how(np.ldexp(fraction, digits)), exponent - digits)


def flushed(x):
    return np.where(abs(x) < np.finfo(x.dtype).tiny, x * 0, x)


@right()
@matmul_rules
def left_fold(a, b):
    return in_order(a, b)


@right()
@matmul_rules
def reversed_fold(a, b):
    return in_order(a[..., ::-1], b[..., ::-1, :])


@right()
@matmul_rules
def pairwise(a, b):
    level = terms(a, b)
    while len(level) > 1:
        half = len(level) // 2
        level = np.concatenate([level[:half] + level[half : 2 * half], level[2 * half :]])
    return level[0]


@right()
@matmul_rules
def split_k(a, b):
    return sum(np.ascontiguousarray(a[..., i::3]) @ b[..., i::3, :].copy() for i in (2, 0, 1))


@right(budget=4)
def fused(a, b):
    import cellfold

    with cellfold.context(engine="inline"):
        return np.array(cellfold.matmul(a, b, fused=True))


@right(accumulator="float64")
def wide_accumulator(a, b):
    return (a.astype(np.float64) @ b.astype(np.float64)).astype(a.dtype)


@right()
def flushing(a, b):
    return flushed(np.asarray(flushed(a) @ flushed(b)))


@right(budget=4)
@matmul_rules
def truncating(a, b):
    """As a tensor core adds: align a block to its largest addend, truncate each, then the sum."""
    a, b = a.astype(np.float64), b.astype(np.float64)
    total = np.zeros((*a.shape[:-1], b.shape[-1]))
    step = 8 if a.shape[-1] < 2000 else 64
    for k in range(0, a.shape[-1], step):
        block = terms(a[..., k : k + step], b[..., k : k + step, :])
        block[0] = total
        largest = np.where(np.isfinite(block), abs(block), 0).max(0)
        unit = np.ldexp(1.0, np.frexp(largest)[1] - 24)
        total = cut((np.trunc(block / unit) * unit).sum(0), 24)
    return total


@right(input_precision="tf32")
def tf32(a, b):
    return cut(a, 11) @ cut(b, 11, np.rint)


@right(dtype="float16")
def float16_with_wide_sums(a, b):
    return (a.astype(np.float32) @ b.astype(np.float32)).astype(a.dtype)


@right(dtype="bfloat16")
def bfloat16_truncated_once(a, b):
    wide = a.astype(np.float32) @ b.astype(np.float32)
    return np.asarray(cut(wide, 8)).astype(a.dtype)


@right(dtype="float16", accumulator="float16", budget=4)
@matmul_rules
def float16_throughout(a, b):
    return in_order(a, b)


@right(dtype="int64")
def integers(a, b):
    return a @ b


@right(op="addmm")
def bias_first(a, b, bias):
    return (
        np.add(bias, a[:, :1] @ b[:1]) + a[:, 1:] @ b[1:]
        if a.shape[1] == len(b) > 0
        else a @ b + bias
    )


@right(out_arg=True, dtype="float64")
def into_out(a, b, out):
    out[...] = a @ b


@right(
    ranks=2, layouts="contiguous", multiple_of=16, min_extent=1, max_extent=512, no_refusals=True
)
def narrow_minded(a, b):
    """Anything that it did not declare ends the process."""
    takes = a.ndim == b.ndim == 2 and a.shape[1] == b.shape[0]
    takes = takes and a.flags.c_contiguous and b.flags.c_contiguous
    if not takes or any(n % 16 or not 0 < n <= 512 for n in (*a.shape, *b.shape)):
        raise SystemExit(1)
    return a @ b


# Other operations.


def in_blocks(x, axis, block):
    """Widened, with the axis first."""
    wide = np.moveaxis(x, axis, 0).astype(np.float32 if x.itemsize == 2 else x.dtype)
    return np.split(wide, range(block, len(wide), block))


@right(op="sum", dtype="bfloat16,float16")
def sum_of_blocks_backwards(x, axis):
    return np.asarray(sum(block.sum(0) for block in in_blocks(x, axis, 1000)[::-1])).astype(x.dtype)


@right(op="sum", dtype="bfloat16", accumulator="bfloat16")
def sum_in_bfloat16(x, axis):
    return x.sum(axis)


@right(op="sum", axes=1, ranks=2, multiple_of="k=8", layouts="contiguous")
def sum_of_rows(x, block=8):
    assert x.flags.c_contiguous
    return x.reshape(len(x), x.shape[1] // block, block).sum(1).sum(1)


@right(op="max", dtype="int32", axes="last", out_arg=True)
def maximum_of_rows(x, axis, out):
    assert axis == -1
    out[...] = x.max(-1)


@right(op="min", dtype="float16,int32")
def minimum(x, axis):
    return x.min(axis)


@right(op="subtract", no_broadcast=True, no_refusals=True, multiple_of=8, out_arg=True)
def flat_subtraction(a, b, out):
    if not a.shape == b.shape == out.shape or a.size % 8:
        raise SystemExit(1)
    out.flat = a.ravel() - b.ravel()


@right(op="divide", dtype="float16")
def division(a, b):
    return a / b


@right(op="divide", dtype="float32,float16,bfloat16")
def times_a_flushed_reciprocal(a, b):
    def stored(x):
        limits = ml_dtypes.finfo(a.dtype)
        return np.where(abs(x) < float(limits.tiny), x * 0, cut(x, limits.nmant + 1))

    return stored(a.astype(np.float64) * stored(1 / b.astype(np.float64))).astype(a.dtype)


@right(op="add", dtype="bfloat16")
def truncated_addition(a, b):
    return np.asarray(cut(a.astype(np.float32) + b.astype(np.float32), 8)).astype(a.dtype)


@right(op="multiply", input_precision="tf32")
def multiplication_in_tf32(a, b):
    return cut(a, 11) * cut(b, 11)


@right(op="matmul_grads", dtype="bfloat16,float16", ranks="2-3", no_broadcast=True)
def gradients(a, b, grad):
    x, y, g = (each.astype(np.float32) for each in (a, b, grad))
    return (g @ y.mT).astype(a.dtype), (x.mT @ g).astype(a.dtype)


@right(out_arg=True, ranks=2)
def refuses_to_work_in_place(a, b, out):
    if np.may_share_memory(out, a) or np.may_share_memory(out, b):
        raise ValueError("out overlaps an operand")
    product = a @ b
    out[...] = 0
    out += product


@right(ranks=1, multiple_of=8)
def dot_of_whole_vectors(a, b):
    return (a.reshape(len(a) // 8, 8) * b.reshape(len(a) // 8, 8)).sum()

"""The laws about banded values, tested through real workers."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from hypothesis import strategies as st

import cellfold as cf
from cellfold_laws.generators import calls, element_calls
from cellfold_laws.generators.operands import (
    DTYPES,
    NUMBERS,
    arrays,
    band_plans,
    banded,
    engine,
    shapes,
)
from cellfold_laws.obligations import obligation, property_test
from cellfold_laws.obligations.bands.geometry import ranges_of, tree_of
from cellfold_laws.obligations.common.call_tests import counting, defined, draw_operands
from cellfold_laws.obligations.common.comparisons import Comparison, each, sweep
from cellfold_laws.provers.claims import Result
from cellfold_laws.provers.sampling import Draw
from cellfold_spec import bands as spec
from cellfold_spec.bands import Rows
from cellfold_spec.shapes import Shape

_ANY_PLAN = "any cuts; inline, threads and processes"
_IMAGES = shapes(range(4, 5))


@property_test(spec.bands_hold_their_rows, f"rank 4; {_ANY_PLAN}")
def _(draw: Draw) -> bool:
    shape = draw(_IMAGES, "shape")
    tensor, first, second = (
        counting(shape),
        draw(band_plans(shape), "plan"),
        draw(band_plans(shape), "next"),
    )
    halo = Rows(*sorted(draw(st.tuples(*[st.integers(0, first.end)] * 2), "range")))
    with engine(draw):
        split = cf.bands.split(tensor, first)
        bands = [*cf.bands.bands_of(cf.bands.repartition(split, second)), *cf.bands.bands_of(split)]
    read, offset = cf.bands.read_range(split, *halo), draw(st.sampled_from([3, 0, 300]), "offset")
    room = np.zeros((len(read), offset + read.shape[1], read.shape[2]), read.dtype)
    placed = cf.bands.read_range(split, *halo, out=room, offset=offset)[:, offset:]
    buffers = [*(band.buffer for band in bands), read, placed]
    return spec.bands_hold_their_rows(
        tensor, [*ranges_of(second), *ranges_of(first), halo, halo], buffers
    )


@property_test(spec.split_then_gather_is_identity, f"every dtype; ranks 0 to 6; {_ANY_PLAN}")
def _(draw: Draw) -> bool:
    tensor = draw(arrays(draw(shapes()), draw(DTYPES)), "tensor")
    with engine(draw):
        split = cf.bands.split(tensor, draw(band_plans(tensor.shape), "plan"))
    gathered = cf.bands.gather(split), cf.bands.gather(split, out=np.ones_like(tensor))
    return all(spec.split_then_gather_is_identity(tensor, it) for it in gathered)


@property_test(
    spec.banding_never_shows,
    f"layout, elementwise and reduction calls; every number dtype; ranks 0 to 6; {_ANY_PLAN}",
    (30, 200, 3000),
)
def _(draw: Draw) -> bool:
    call = draw(calls.calls(element_calls.EVERY, calls.Care.VALID), "call")
    operands = draw_operands(draw, call, NUMBERS)
    defined(call, operands)
    with cf.context(engine="inline", workers=1):
        dense = call.run(cf, *operands)
    held = [banded(draw, operand) for operand in operands]
    with engine(draw):
        return spec.banding_never_shows(dense.numpy(), call.run(cf, *held).numpy())


@property_test(spec.bands_are_kept, f"ranks 3 and 4; {_ANY_PLAN}")
def _(draw: Draw) -> bool:
    shape = draw(shapes(range(3, 5)).filter(lambda it: all(it) and it[-2] > 1), "shape")
    plan = draw(
        band_plans(shape).filter(lambda it: it != cf.bands.plan_of(counting(shape))), "plan"
    )
    tensor, zeros = cf.bands.split(counting(shape), plan), (0,) * len(shape)
    scale = draw(st.integers(1, 3), "scale")
    with engine(draw):
        kept = [
            *(cf.copy(tensor), cf.flip(tensor, -1), cf.pad(tensor, zeros, zeros)),
            *(-tensor, counting(shape) - tensor, cf.concat([tensor, tensor], -3)),
        ]
        results = [(cf.upsample_nearest(tensor, scale), scale), *((it, 1) for it in kept)]
    return all(
        spec.bands_are_kept(tree_of(plan), n, tree_of(cf.bands.plan_of(it))) for it, n in results
    )


def _halves(band: cf.bands.Band) -> Iterator[cf.bands.Band]:
    (first, end), half = band.rows, band.rows.size // 2
    yield cf.bands.Band(cf.bands.Rows(first, first + half), band.buffer[:, :half])
    yield cf.bands.Band(cf.bands.Rows(first + half, end), band.buffer[:, half:])


def _after_a_read(x: Any) -> Any:
    """Reading puts the block in row-major order, and the next operation puts it back."""
    return np.asarray(x).copy(), -x


_ON_BANDS: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
    "two plans": (lambda x, y: x - y * 2, lambda x: -x),
    "a stretched operand": (lambda x, y: x - y[..., :1], lambda x: x - x[..., :1]),
    "flips": (
        lambda x, y: [cf.flip(x, -n) for n in (1, 2, 3)],
        lambda x: [np.flip(x, -n) for n in (1, 2, 3)],
    ),
    "a slice": (lambda x, y: x[..., 1:, :, ::2], lambda x: x[..., 1:, :, ::2]),
    "upsampling": (lambda x, y: cf.upsample_nearest(x, 2), lambda x: x.repeat(2, -1).repeat(2, -2)),
    "joins": (
        lambda x, y: [cf.concat([x, -x], -3), cf.concat([x, y], -3), cf.concat([x, x], -1)],
        lambda x: [np.concat([x, -x], -3), np.concat([x, x], -3), np.concat([x, x], -1)],
    ),
    "a sum": (lambda x, y: cf.sum(x, -2), lambda x: x.sum(-2)),
    "another plan": (lambda x, y: cf.bands.repartition(x, cf.bands.plan_of(y)), lambda x: x),
    "a transform": (lambda x, y: cf.bands.gather(cf.bands.transform(x, _halves)), lambda x: x),
    "a read": (lambda x, y: _after_a_read(x), lambda x: (x, -x)),
}


def _on_large_bands(shape: Shape) -> Iterator[Comparison]:
    array, (batch, _, height, _) = counting(shape), cf.bands.geometry_of(shape)
    plans = [cf.bands.image_plan(batch, height, depth) for depth in (1, 2)]
    for name, (ours, theirs) in _ON_BANDS.items():
        tensors = cf.bands.split(array, plans[0]), cf.bands.split(array, plans[1]).with_fill(77)
        yield Comparison(
            f"{name}, {shape}", functools.partial(theirs, array), functools.partial(ours, *tensors)
        )


@obligation(
    spec.banding_never_shows, "sweep", "int64; 8,193 channels, rows or columns; and rank 10"
)
def _(seed: int) -> Result:
    long = 2**13 + 1
    large = (1, long, 5, 2), (2, 2, long, 3), (2, 5, long), (2, *[1] * 5, 2, 2, 5, 3)
    return sweep(each(spec.banding_never_shows), (it for s in large for it in _on_large_bands(s)))

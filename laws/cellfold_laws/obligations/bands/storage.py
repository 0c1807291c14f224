"""The laws about banded values, tested through real workers."""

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
from cellfold_laws.obligations import property_test
from cellfold_laws.obligations.bands.geometry import ranges_of, tree_of
from cellfold_laws.obligations.common.call_tests import counting, defined, draw_operands
from cellfold_laws.provers.sampling import Draw
from cellfold_spec import bands as spec
from cellfold_spec.bands import Rows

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
    buffers = [*(band.buffer for band in bands), cf.bands.read_range(split, *halo)]
    return spec.bands_hold_their_rows(
        tensor, [*ranges_of(second), *ranges_of(first), halo], buffers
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

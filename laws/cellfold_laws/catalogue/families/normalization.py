"""mean, softmax and layer norm."""

from cellfold.base import dtypes
from cellfold_laws.catalogue.row import Row
from cellfold_laws.generators.calls import Call, Drawer, Pick, from_rank, plain
from cellfold_spec.shapes import Shape

_BATCH = "normalization_ignores_the_batch"


def _along_an_axis(name: str) -> Drawer:
    return from_rank(1)(lambda pick, shape: plain(name, shape, axis=pick.axis(shape)))


@from_rank(1)
def _layer_norm(pick: Pick, shape: Shape) -> Call:
    parts = [pick.operand(shape[-1:]) for _ in range(pick.among([2, 1, 0]))]
    return plain("layer_norm", shape, *parts, eps=pick.among([1e-5, 1e-12, 0.0]))


ROWS = [
    Row("mean", _along_an_axis("mean"), dtypes.FLOATS, "`sum(t) / count`", laws=["mean_*", _BATCH]),
    Row(
        "softmax",
        _along_an_axis("softmax"),
        (dtypes.FLOAT32, *dtypes.HALVES),
        "With `e = exp(t - max(t))`: `e / sum(e)`",
        laws=["softmax_*", _BATCH],
    ),
    Row(
        "layer_norm",
        _layer_norm,
        dtypes.FLOATS,
        "On the last axis, with `d = t - mean(t)`: `d / sqrt(mean(d * d) + eps) * weight + bias`",
        laws=["layer_norm_is_its_formula", _BATCH],
    ),
]

"""The public losses."""

from typing import Any

from cellfold.base import dtypes
from cellfold_laws.catalogue.row import Row
from cellfold_laws.generators.calls import Call, Care, Pick, from_rank, plain
from cellfold_laws.mutants import Mutant
from cellfold_spec import losses as spec
from cellfold_spec.cells import without
from cellfold_spec.shapes import Shape

_FILE = "cellfold/ops/losses.py"
_NLL = ("nll_loss_is_its_formula",)


def _one_may_stray(pick: Pick, count: int) -> list[Pick]:
    """Nothing says which of two faults is reported."""
    if pick.care == Care.VALID:
        return [pick] * count
    chosen = pick.among(range(count))
    return [pick if n == chosen else Pick(pick.draw, Care.VALID) for n in range(count)]


def _options(pick: Pick) -> dict[str, Any]:
    reduction = "median" if pick.strays() else pick.among(["mean", "none", "sum"])
    return {"reduction": reduction, "accumulator": pick.accumulator()}


def _mse(pick: Pick, shape: Shape) -> Call:
    of_target, of_options = _one_may_stray(pick, 2)
    target = of_target.operand(pick.among([shape, shape[1:]]))
    return plain("mse_loss", shape, target, **_options(of_options))


@from_rank(1)
def _nll(pick: Pick, shape: Shape) -> Call:
    if not shape:
        return plain("nll_loss", shape, pick.indices((), 0, 0))
    of_shape, of_classes, of_weight, of_options = _one_may_stray(pick, 4)
    axis, ignored = min(len(shape) - 1, 1), pick.among([0, -1, -100])
    shape = (*shape[:axis], shape[axis] or 1, *shape[axis + 1 :])
    lowest, samples = -1 if ignored == -1 else 0, of_shape.operand(without(shape, axis))
    target = of_classes.indices(samples, lowest, shape[axis] - 1)
    weight = [of_weight.operand((shape[axis],))][: pick.among([1, 0])]
    return plain("nll_loss", shape, target, *weight, ignore_index=ignored, **_options(of_options))


ROWS = [
    Row(
        "mse_loss",
        _mse,
        dtypes.FLOATS,
        "The mean of `(t - target) * (t - target)`, where the two broadcast",
        bits_law=spec.mse_loss_is_its_formula,
        mutants=[
            Mutant(
                "mse_loss_multiplied_out",
                _FILE,
                "(x - y) * (x - y)",
                "x * (x - y) - y * (x - y)",
                ("mse_loss_is_its_formula",),
            )
        ],
    ),
    Row(
        "nll_loss",
        _nll,
        dtypes.FLOATS,
        "With `c` each target that is not ignored: `sum(-(t[c] * weight[c])) / sum(weight[c])`",
        bits_law=spec.nll_loss_is_its_formula,
        mutants=[
            Mutant("ignored_targets_have_weight", _FILE, "sum(counted,", "sum(shares,", _NLL),
            Mutant("ignored_targets_have_a_loss", _FILE, "where(counts, -x, 0)", "-x", _NLL),
        ],
    ),
]

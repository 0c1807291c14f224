"""mean, var, softmax and the norms."""

from typing import Any

from cellfold.base import dtypes
from cellfold_laws.catalogue.row import Row
from cellfold_laws.generators import sized_calls
from cellfold_laws.generators.calls import Call, Pick, from_rank, plain
from cellfold_laws.mutants import Mutant
from cellfold_spec import normalization as spec
from cellfold_spec.shapes import Shape

_FILE = "cellfold/ops/normalize.py"
_BATCH = "normalization_ignores_the_batch"
_GROUP, _RMS = "group_norm_is_its_formula", "rms_norm_is_its_formula"


@from_rank(1)
def _mean(pick: Pick, shape: Shape) -> Call:
    return plain("mean", shape, axis=pick.axis(shape), accumulator=pick.accumulator())


@from_rank(1)
def _var(pick: Pick, shape: Shape) -> Call:
    options = {"correction": pick.among([1, 0, 0.3, 4]), "accumulator": pick.accumulator()}
    return plain("var", shape, axis=pick.axis(shape), **options)


@from_rank(1)
def _softmax(pick: Pick, shape: Shape) -> Call:
    return plain("softmax", shape, axis=pick.axis(shape), accumulator=pick.accumulator())


@from_rank(1)
def _log_softmax(pick: Pick, shape: Shape) -> Call:
    return plain("log_softmax", shape, axis=pick.axis(shape), accumulator=pick.accumulator())


def _options(pick: Pick) -> dict[str, Any]:
    return {"eps": pick.among([1e-5, 1e-12, 0.0]), "accumulator": pick.accumulator()}


@from_rank(1)
def _layer_norm(pick: Pick, shape: Shape) -> Call:
    parts = [pick.operand(shape[-1:]) for _ in range(pick.among([2, 1, 0]))]
    return plain("layer_norm", shape, *parts, **_options(pick))


@from_rank(1)
def _rms_norm(pick: Pick, shape: Shape) -> Call:
    parts = [pick.operand(shape[-1:]) for _ in range(pick.among([1, 0]))]
    return plain("rms_norm", shape, *parts, **_options(pick))


@from_rank(2)
def _group_norm(pick: Pick, shape: Shape) -> Call:
    parts = [pick.operand(shape[1:2]) for _ in range(pick.among([2, 1, 0]))]
    fitting = [n for n in (2, 3, *shape[1:2], 1) if n and sum(shape[1:2]) % n == 0]
    groups, options = pick.among([0, 2, -1] if pick.strays() else fitting), _options(pick)

    def run(on: Any, x: Any, *rest: Any) -> Any:
        return on.group_norm(x, groups, *rest, **options)

    return Call("group_norm", [shape, *parts], run, groups=groups, **options)


ROWS = [
    Row(
        "mean",
        _mean,
        dtypes.FLOATS,
        "`sum(t) / count`",
        sized=sized_calls.fold("mean", accumulator=[None, "float64"]),
        laws=["mean_*", _BATCH],
    ),
    Row(
        "var",
        _var,
        dtypes.FLOATS,
        "With `d = t - mean(t)`: `sum(d * d) / max(count - correction, 0)`",
        sized=sized_calls.fold("var", accumulator=[None, "float64"], correction=[0, 1, 3]),
        bits_law=spec.var_takes_two_passes,
        mutants=[
            Mutant(
                "var_in_one_pass",
                _FILE,
                "unrounded_sum(multiply(centred, centred),",
                "unrounded_sum(multiply(centred, x),",
                ("var_takes_two_passes",),
            ),
            Mutant(
                "var_uncorrected", _FILE, " - correction, 0))", ", 0))", ("var_takes_two_passes",)
            ),
        ],
    ),
    Row(
        "softmax",
        _softmax,
        (dtypes.FLOAT32, *dtypes.HALVES),
        "With `e = exp(t - max(t))`: `e / sum(e)`",
        laws=["softmax_*", _BATCH],
    ),
    Row(
        "log_softmax",
        _log_softmax,
        (dtypes.FLOAT32, *dtypes.HALVES),
        "With `s = t - max(t)`: `s - log(sum(exp(s)))`, in the accumulator's dtype from the sum on",
        bits_law=spec.log_softmax_is_its_formula,
        laws=["log_softmax_is_accurate"],
        mutants=[
            Mutant(
                "log_softmax_rounds_its_logarithm",
                _FILE,
                "(gap - logarithm)",
                '(gap - logarithm.astype("float32").astype(gap.dtype))',
                ("log_softmax_is_its_formula",),
            ),
            Mutant(
                "log_softmax_has_a_narrow_total",
                _FILE,
                'str | None = "float64"',
                "str | None = None",
                ("log_softmax_is_accurate",),
            ),
        ],
    ),
    Row(
        "layer_norm",
        _layer_norm,
        dtypes.FLOATS,
        "On the last axis, with `d = t - mean(t)`: `d / sqrt(mean(d * d) + eps) * weight + bias`",
        laws=["layer_norm_is_its_formula", _BATCH],
    ),
    Row(
        "group_norm",
        _group_norm,
        dtypes.FLOATS,
        "`layer_norm` of each group of channels in `[batch, channels, ...]`, "
        "with a weight and a bias for each channel",
        sized=sized_calls.group_norm,
        bits_law=spec.group_norm_is_its_formula,
        mutants=[
            Mutant(
                "all_channels_in_one_group",
                _FILE,
                "shape[0], groups, count_of(shape[1:]) // groups",
                "shape[0], 1, count_of(shape[1:])",
                (_GROUP,),
            )
        ],
    ),
    Row(
        "rms_norm",
        _rms_norm,
        dtypes.FLOATS,
        "On the last axis: `t * (1 / sqrt(mean(t * t) + eps)) * weight`",
        bits_law=spec.rms_norm_is_its_formula,
        mutants=[
            Mutant("rms_norm_divides", _FILE, "multiply(x, divide(1, ", "divide(x, (", (_RMS,)),
        ],
    ),
]

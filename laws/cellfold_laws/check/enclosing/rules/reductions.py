"""Sums, scans, maxima, sorting, softmax and the normalisations."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from cellfold_laws.check.enclosing.calls import Call, rule
from cellfold_laws.check.enclosing.memory import Choice
from cellfold_laws.check.enclosing.rules.pointwise import extreme_of_two
from cellfold_spec.enclosures import choices, elementwise, functions, norms, ranking, softmax, sums
from cellfold_spec.enclosures.intervals import Enclosure, exactly, instead


def _along(call: Call, x: Enclosure) -> tuple[Enclosure, int]:
    """A tensor of rank 0 is scanned as a vector."""
    return (x, call["dim"]) if x.shape else (x.moved(np.ravel), 0)


rule("sum")(lambda call: sums.total(call.real("self"), call.axes(), call.how))


@rule("mean")
def _mean(call: Call) -> Enclosure | None:
    return sums.mean(call.real("self"), call.axes(), call.how) if call["self"].numel() else None


@rule("cumsum")
def _cumsum(call: Call) -> Enclosure:
    x, axis = _along(call, call.real("self"))
    return sums.summed(x, lambda it: np.cumsum(it, axis), call.how)


@rule("prod")
def _prod(call: Call) -> Enclosure:
    x, axes = call.real("self"), call.axes()
    count = math.prod(x.shape[axis] for axis in axes)
    return sums.multiplied(x, lambda it: np.prod(it, axes), count, call.how.in_place)


@rule("cumprod")
def _cumprod(call: Call) -> Enclosure:
    x, axis = _along(call, call.real("self"))
    count = np.cumsum(np.ones(x.shape), axis)
    return sums.multiplied(x, lambda it: np.cumprod(it, axis), count, call.how.in_place)


def _pick(call: Call) -> np.ufunc:
    return np.maximum if "max" in call.name or call.name == "any" else np.minimum


@rule("amax amin")
def _extreme_values(call: Call) -> Enclosure:
    if _pick(call) is np.maximum:
        call.memory.note_maximum(call.first, call["self"], call.axes())
    return ranking.extreme(call.read("self"), call.axes(), _pick(call))


@rule("any all")
def _any(call: Call) -> Enclosure | None:
    if not call["self"].numel():
        return None
    axes = () if call.get("dim") == [] else call.axes()
    return ranking.extreme(choices.is_nonzero(call.read("self")), axes, _pick(call))


def _ranked(
    call: Call, indices: Any, choose: Any, locate: Any = None
) -> tuple[Enclosure, Enclosure]:
    """The values that `choose` takes from each row, and their indices, which `locate` may find."""
    x, axis = replace(call.read("self"), terms=None), call.get("dim")
    if axis is None or not x.shape:
        x, axis = x.moved(np.ravel), 0
    keys = x.moved(lambda it: np.moveaxis(it, axis, -1))
    found = ranking.Ranking(keys, choose(keys))
    places = locate(keys) if locate else ranking.index_of(*found)
    slots = exactly(np.arange(found.values.low.size).reshape(found.values.shape))
    values, places, slots = (
        it.moved(lambda array: np.moveaxis(array, -1, axis)) for it in (found.values, places, slots)
    )
    call.memory.choose(indices, Choice(found, slots))
    return values, places


@rule("max min argmax argmin")
def _extreme(call: Call) -> Any:
    if "other" in call.arguments:
        return extreme_of_two(call)
    if "dim" not in call.arguments:
        return _extreme_values(call)
    only_indices = call.name.startswith("arg")
    indices = call.result if only_indices else call.result[1]
    found = _ranked(call, indices, lambda keys: ranking.extreme(keys, (-1,), _pick(call)))
    return found[1] if only_indices else (_extreme_values(call), found[1])


@rule("sort topk kthvalue")
def _sorted(call: Call) -> Any:
    """With `sorted=False`, each place may hold any of the chosen values."""
    step = -1 if call.get("descending") or call.get("largest") else 1
    ranks = slice(call["k"] - 1 if call.name == "kthvalue" else 0, call.get("k"))

    def chosen(every: Enclosure) -> Enclosure:
        some = every.moved(lambda it: it[..., ::step][..., ranks])
        return some if call.get("sorted", True) else ranking.in_any_order(some)

    values, indices = _ranked(
        call,
        call.result[1],
        lambda keys: chosen(ranking.in_order(keys)),
        lambda keys: chosen(ranking.order_of(keys)),
    )
    return values, None if call.get("stable") and call.read("self").decided else indices


@rule("median")
def _median(call: Call) -> Any:
    """The lower of two middle values. A NaN anywhere in the row is the result."""

    def choose(keys: Enclosure) -> Enclosure:
        middle = ranking.in_order(keys).moved(lambda it: it[..., [(keys.shape[-1] - 1) // 2]])
        top = ranking.extreme(keys, (-1,), np.maximum)
        return instead(replace(middle, nan=top.nan), np.isnan(top.low), np.nan)

    if "dim" in call.arguments:
        return _ranked(call, call.result[1], choose)
    return choose(call.read("self").moved(np.ravel)) if call["self"].numel() else None


@rule("cummax cummin")
def _running_extreme(call: Call) -> tuple[Enclosure, Enclosure]:
    """An index lies between the first that may hold the value, and the last."""
    x, axis = _along(call, call.read("self"))
    values = ranking.running_extreme(x, axis, _pick(call))
    place = np.cumsum(np.ones(x.shape, np.int64), axis) - 1
    before = values.moved(lambda it: np.roll(it, 1, axis))
    first = np.where(ranking.may_be_equal(x, values) & ~ranking.may_be_equal(x, before), place, 0)
    last = np.where(ranking.may_be_equal(x, values), place, 0)
    if not x.decided:
        first = np.zeros_like(first)
    return values, Enclosure(np.maximum.accumulate(first, axis), np.maximum.accumulate(last, axis))


rule("_softmax")(lambda call: softmax.softmax(call.real("self"), call.axes(), call.how))
rule("_safe_softmax")(
    lambda call: softmax.attention_weights(call.real("self"), call.axes(), call.how)
)
rule("_log_softmax")(lambda call: softmax.log_softmax(call.real("self"), call.axes(), call.how))


@rule("logsumexp")
def _log_sum_exp(call: Call) -> Enclosure | None:
    x = call.real("self")
    return softmax.log_sum_exp(x, call.axes(), call.how) if x.low.size else None


@rule("logcumsumexp")
def _running_log_sum_exp(call: Call) -> Enclosure:
    return softmax.running_log_sum_exp(*_along(call, call.real("self")), call.how)


@rule("_softmax_backward_data")
def _softmax_gradient(call: Call) -> Enclosure:
    axes = call.axes(of="output")
    return softmax.softmax_gradient(call.real("grad_output"), call.real("output"), axes, call.how)


@rule("var std var_mean std_mean")
def _variance(call: Call) -> Any:
    if not call["self"].numel():
        return None
    x, axes, how = call.real("self"), call.axes(), call.how
    rooted = call.name.startswith("std")
    result = norms.variance(x, axes, call.get("correction", 1), how.inside if rooted else how)
    result = functions.monotone("sqrt", result, how) if rooted else result
    return (result, norms.moments(x, axes, how)[0]) if call.name.endswith("mean") else result


def _normalised(call: Call, x: Enclosure, mean: Enclosure, spread: Enclosure, shape: Any) -> Any:
    """The three results of each of ATen's norms. `shape` lines the weight and bias up with `x`."""
    weight, bias = (
        None if call[name] is None else call.real(name).moved(lambda it: it.reshape(shape))
        for name in ("weight", "bias")
    )
    scale = norms.inverse_deviation(spread, call["eps"], call.how.inside)
    return norms.normalised(x, mean, scale, weight, bias, call.how), mean, scale


@rule("native_layer_norm")
def _layer_norm(call: Call) -> Any:
    x, shape = call.real("input"), call["normalized_shape"]
    axes = tuple(range(-len(shape), 0))
    return _normalised(call, x, *norms.moments(x, axes, call.how.inside), shape)


@rule("native_group_norm")
def _group_norm(call: Call) -> Any:
    groups, width = call["group"], call["C"] // call["group"]
    x = call.real("input").moved(lambda it: it.reshape(call["N"], groups, width, call["HxW"]))
    return _normalised(call, x, *norms.moments(x, (2, 3), call.how.inside), (groups, width, 1))


@rule("native_batch_norm _native_batch_norm_legit _native_batch_norm_legit_no_training")
def _batch_norm(call: Call) -> Any:
    x, how = call.real("input"), call.how.inside
    shape, axes = (-1, *[1] * (len(x.shape) - 2)), (0, *range(2, len(x.shape)))
    if not call.get("training"):
        mean, spread = (
            call.real(name).moved(lambda it: it.reshape(shape))
            for name in ("running_mean", "running_var")
        )
        return _normalised(call, x, mean, spread, shape)
    mean, spread = norms.moments(x, axes, how)
    if call.get("running_mean") is not None:
        _update(call, "running_mean", mean)
        _update(call, "running_var", norms.variance(x, axes, 1, how))
    return _normalised(call, x, mean, spread, shape)


def _update(call: Call, name: str, batch: Enclosure) -> None:
    how, momentum = call.how, call["momentum"]
    kept = elementwise.multiply(call.real(name), call.converted(1 - momentum), how)
    new = elementwise.multiply(batch.moved(np.ravel), call.converted(momentum), how)
    call.memory.write(call[name], replace(elementwise.add(kept, new, how), terms=None))

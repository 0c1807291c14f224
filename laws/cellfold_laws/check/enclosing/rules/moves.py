"""Operations that copy elements. Run on numbered elements, each shows where it takes them."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from cellfold_laws.check.enclosing.calls import Call, as_indices, positions, rule
from cellfold_laws.check.enclosing.memory import Tensor
from cellfold_laws.check.enclosing.rules.pointwise import times
from cellfold_spec.enclosures import choices, elementwise, indexing, integers, sums
from cellfold_spec.enclosures.intervals import Array, Enclosure, also, exactly, joined

aten = torch.ops.aten

_SOURCES = ("self", "tensors", "src", "weight", "grad_output", "input", "source")
_STEERING = ("index", "indices", "mask")

_COPIES = """
    cat stack flip roll repeat tril triu constant_pad_nd diag_embed im2col pixel_shuffle
    pixel_unshuffle channel_shuffle slice_scatter select_scatter diagonal_scatter masked_scatter
    masked_select slice_backward select_backward diagonal_backward
    reflection_pad1d reflection_pad2d reflection_pad3d
    replication_pad1d replication_pad2d replication_pad3d
    upsample_nearest1d upsample_nearest2d upsample_nearest3d
    _upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d
    index _unsafe_index index_select embedding take
"""


@rule(_COPIES)
def _copy(call: Call) -> Enclosure:
    """Number 0 is what the operation fills in by itself."""
    parts, count = [call.copied(call.get("value", 0))], 1

    def numbered(tensor: Tensor) -> Tensor:
        nonlocal count
        parts.append(call.copied(tensor))
        count += tensor.numel()
        return positions(tensor, count - tensor.numel())

    arguments = dict(call.arguments)
    for name in _sources(call):
        given = arguments[name]
        arguments[name] = list(map(numbered, given)) if isinstance(given, list) else numbered(given)
    if "value" in arguments:
        arguments["value"] = 0
    read = as_indices(call.operation(*_in_order(call, arguments)))
    result = joined(lambda arrays: np.concatenate([np.ravel(it) for it in arrays])[read], parts)
    return _with_doubtful_indices(call, result, parts[-1])


def _sources(call: Call) -> list[str]:
    return [name for name in _SOURCES if name in call.arguments]


def _in_order(call: Call, arguments: dict[str, Any]) -> list[Any]:
    return [arguments[it.name] for it in call.operation._schema.arguments]


def _with_doubtful_indices(call: Call, result: Enclosure, source: Enclosure) -> Enclosure:
    """Where an index is undecided, the result may be any element of the source."""
    doubt = np.False_
    for name in (it for it in _STEERING if not isinstance(call.get(it, 0), int)):
        given = call[name] if isinstance(call[name], list) else [call[name]]
        found = [None if it is None else call.memory.read(it) for it in given]
        for tensor, index in zip(given, found, strict=True):
            if index is not None and tensor.dtype == torch.bool:
                call.known(tensor)
        if all(it is None or it.decided for it in found):
            continue
        numbers = positions(call.get("self", call.get("weight")))
        reads = []
        for end in (0, 1):
            ends = [
                it and _as_tensor(it.ends[end], own) for it, own in zip(found, given, strict=True)
            ]
            changed = {name: ends if isinstance(call[name], list) else ends[0]}
            changed |= dict.fromkeys(_sources(call), numbers)
            try:
                reads.append(call.operation(*_in_order(call, call.arguments | changed)).numpy())
            except (IndexError, RuntimeError):  # An end is out of range, so little is known.
                reads.append(np.nan)
        doubt = reads[0] != reads[1]
    if not np.any(doubt):
        return result
    low, high = np.fmin.reduce(source.low, None), np.fmax.reduce(source.high, None)
    return also(replace(result, terms=None), doubt, low, high, np.any(source.nan))


def _as_tensor(values: Array, like: Tensor) -> Tensor:
    return torch.tensor(np.array(values), dtype=like.dtype)


def _places(call: Call, find: Any) -> tuple[Enclosure, int]:
    """The flat positions in `self` that `index` names along `dim`, and the stride of that axis."""
    shape, numbers = call["self"].shape or (1,), positions(call["self"])
    axis = call["dim"] % len(shape)
    index = call.read("index")
    low, high = (
        as_indices(find(numbers, axis, _as_tensor(np.clip(end, 0, shape[axis] - 1), call["index"])))
        for end in index.ends
    )
    return Enclosure(low, high), max(math.prod(shape[axis + 1 :]), 1)


rule("gather")(lambda call: indexing.gathered(call.read("self"), *_places(call, torch.gather)))


def _mode(call: Call) -> str | None:
    """How values that are sent to one place are combined. With `None` they replace."""
    return "sum" if call.name.endswith("_add") else call.get("reduce")


def _sent(
    call: Call, places: Enclosure, source: Enclosure, mode: str | None, stride: int = 1
) -> Any:
    x = call.read("self")
    if not places.low.size:
        return x
    if mode is None:
        return indexing.overwritten(x, places, source, stride)
    hits = np.bincount(places.low.ravel(), minlength=x.low.size).reshape(x.shape)
    alone = not call.get("include_self", True)
    if mode in ("amax", "amin") and places.decided:
        start = x
        if alone:  # Any one of the values that are sent will do to start from.
            last = np.zeros(x.low.size, np.int64)
            last[places.low.ravel()] = np.arange(places.low.size)
            sent = indexing.gathered(source, exactly(last.reshape(x.shape)))
            start = choices.where(exactly(hits > 0), sent, x)
        pick = np.maximum if mode == "amax" else np.minimum
        return indexing.extreme_into(start, places, source, pick)
    if mode not in ("sum", "add", "mean") or ((alone or mode == "mean") and not places.decided):
        return NotImplemented
    if x.integral and all(it.decided for it in (x, places, source)):
        return None
    start = choices.where(exactly((hits > 0) & alone), exactly(0.0), call.real("self"))
    total = indexing.added_into(start, places, integers.as_reals(source), call.how, stride)
    counts = exactly(np.maximum(hits + (not alone), 1.0))
    return elementwise.divide(total, counts, call.how) if mode == "mean" else total


@rule("scatter scatter_add scatter_reduce")
def _scatter(call: Call) -> Any:
    places, stride = _places(call, torch.gather)
    corner = tuple(slice(extent) for extent in places.shape)
    source = call.copied(call.get("src", call.get("value")))
    source = source.moved(
        lambda it: it[corner] if it.ndim == len(corner) else np.broadcast_to(it, places.shape)
    )
    return _sent(call, places, source, _mode(call), stride)


@rule("index_add index_copy index_reduce")
def _send_slices(call: Call) -> Any:
    places, stride = _places(call, torch.index_select)
    source = call.read("source")
    if call.get("alpha", 1) != 1:
        source = times(call, call.real("source"), "alpha")
    return _sent(call, places, source, _mode(call), stride)


@rule("index_put _index_put_impl _unsafe_index_put")
def _index_put(call: Call) -> Any:
    indices = [it for it in call["indices"] if it is not None]
    values = call.copied(call["values"])
    if (
        len(call["indices"]) == 1
        and indices[0].dtype == torch.bool
        and values.low.size == 1
        and not call["accumulate"]
    ):
        extra = (1,) * (call["self"].ndim - indices[0].ndim)
        mask = call.memory.read(indices[0]).moved(lambda it: it.reshape(it.shape + extra))
        return choices.where(mask, values.moved(lambda it: it.reshape(())), call.read("self"))
    for index in indices:
        call.known(index)
    places = exactly(as_indices(aten.index(positions(call["self"]), call["indices"])))
    source = values.moved(
        lambda it: np.broadcast_to(
            it.reshape(it.shape[max(it.ndim - len(places.shape), 0) :]), places.shape
        )
    )
    return _sent(call, places, source, "sum" if call["accumulate"] else None)


@rule("bincount")
def _count(call: Call) -> Enclosure:
    places = exactly(call.known(call["self"]))
    start = exactly(np.zeros(call.result.shape))
    return indexing.added_into(start, places, call.real("weights"), call.how)


def _returned(call: Call, gradient: str, read: Tensor) -> Enclosure:
    """The gradient of a copy: each element gets the sum over the places that read it."""
    cells, size = as_indices(read).ravel(), call.result.numel()

    def add(values: Array) -> Array:
        return np.bincount(cells, values.ravel(), size + 1)[1:].reshape(call.result.shape)

    return sums.summed(call.real(gradient), add, call.how.in_place)


@rule("reflection_pad1d_backward reflection_pad2d_backward reflection_pad3d_backward")
@rule("replication_pad1d_backward replication_pad2d_backward replication_pad3d_backward")
@rule("upsample_nearest1d_backward upsample_nearest2d_backward upsample_nearest3d_backward")
def _copy_gradient(call: Call) -> Enclosure:
    forward = getattr(aten, call.name.removesuffix("_backward")).default
    rest = [call[it.name] for it in forward._schema.arguments[1:]]
    return _returned(call, "grad_output", forward(positions(call.result, 1), *rest))


@rule("col2im")
def _fold(call: Call) -> Enclosure:
    rest = [call[name] for name in ("kernel_size", "dilation", "padding", "stride")]
    return _returned(call, "self", aten.im2col(positions(call.result, 1), *rest))


@rule("unfold_backward")
def _unfold_gradient(call: Call) -> Enclosure:
    read = positions(call.result, 1).unfold(call["dim"], call["size"], call["step"])
    return _returned(call, "grad_in", read)

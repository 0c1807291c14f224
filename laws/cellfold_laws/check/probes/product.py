"""The probe for a matmul or addmm case: its law, what is allowed, and what is simpler."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

from cellfold_laws.check.cases import Case
from cellfold_laws.check.layouts import view_in
from cellfold_laws.check.operations_and_laws import LAWS
from cellfold_laws.check.probes import product_calls
from cellfold_laws.check.probes.probe import (
    ACCUMULATOR,
    DIGITS,
    FAR_RESULT,
    FAR_TERMS,
    LARGE,
    PLAIN,
    Kind,
    lesser,
    view_kinds,
)
from cellfold_laws.check.probes.product_features import Features
from cellfold_laws.check.probes.values import FOR_BITS, PRECISE

_PLAIN = {
    "vary": "", "sequence": "", "alias": "", "special": "", "scale": "", "values": "integers",
    "scaling": None, "in_place": "",
    "left": "contiguous", "right": "contiguous", "out": "contiguous", "bias": "row",
    "bias_layout": "contiguous", "vectors": "",
}  # fmt: skip
#: Values under which every term of a sum counts.
_DENSE = ("integers", "positive", "negative")
#: The layouts that each way of sharing a buffer puts the operands in.
_APART = {
    "gram": {"right": "transposed"},
    "gram_corner": {"right": "transposed"},
    "gram_left": {"left": "transposed"},
    "corner": {"left": "padded_rows", "right": "padded_rows"},
    "shifted": {"left": "window", "right": "window"},
}


class Product(Features):
    @property
    def size(self) -> tuple[int, int, int, int]:
        calls = product_calls.count(self)
        return calls * max(math.prod(self.batch), 1), max(self.m, 1), max(self.k, 1), max(self.n, 1)

    @cached_property
    def law(self) -> str:
        """The law of the rarest feature. Shrinking removes those that a failure does not need."""
        if self.flaw:
            return {
                "inner": "inner_mismatch_is_refused",
                "batch": "batch_mismatch_is_refused",
                "bias": "bad_arguments_are_refused",
            }.get(self.flaw, "rank_zero_is_refused")
        if self.vary:
            return f"same_bits_{self.vary}"
        views = [view_in(*pair) for pair in zip((self.left, self.right), self.shapes, strict=True)]
        views.append(view_in(self.bias_layout, (self.n,)))
        out = view_in(self.out, self.result_shape)
        extents = self.m, self.k, self.n
        least = (self.scope.options.fit(4, axis) for axis in "mkn")
        features = {
            "bits_match_the_spec": self.values in FOR_BITS,
            "integers_wrap": self.values == "wrapping",
            "out_may_be_an_operand": self.in_place,
            "bias_broadcasts": self.bias != "row",
            "alpha_and_beta_scale": self.scaling,
            "calls_are_independent": self.sequence,
            "empty_axes_are_accepted": 0 in self.result_shape,
            "empty_inner_is_zero": self.k == 0,
            "operands_may_alias": self.alias,
            "special_values_propagate": self.special,
            "out_is_written_by_strides": out.strided,
            "views_are_read_by_strides": any(view.strided for view in views),
            "range_is_kept": self.scale,
            "accumulator_is_wide": self.values == "cancelling",
            "precision_is_kept": self.values in (*PRECISE, "full_bias"),
            "rounding_is_bounded": self.values in ("rough", "noisy"),
            "offsets_are_honoured": any(view.geometry[2] for view in (*views, out)),
            "large_extents_are_exact": max(*extents, math.prod(self.batch)) > LARGE,
            "vectors_are_promoted": self.vectors,
            "batches_broadcast": self.left_batch != self.right_batch,
            "batches_are_paired": self.batch and (2 in self.scope.ranks or max(self.batch) > 1),
            "every_tile_is_computed": any(e > s for e, s in zip(extents, least, strict=True)),
        }
        return next((law for law, present in features.items() if present), "cells_are_exact")

    @cached_property
    def tells(self) -> frozenset[Kind]:
        scope, name = self.scope, LAWS[self.law].kind
        extents = {"m": self.m, "k": self.k, "n": self.n}
        if LAWS[self.law].level != "correct":
            rounds = self.values in ("noisy", "bits") or scope.precision.integral
            telling = rounds and scope.spans_blocks(self.k, "k")
            return scope.moved_bits(name, math.prod(self.size)) if telling else frozenset()
        if name in ("bad input", "empty axes"):
            return frozenset([Kind(name)])
        # A product with an extent of 1 often has a path of its own.
        if min(extents.values()) < 2 <= min(max(scope.ranks), scope.options.max_extent or 2):
            return frozenset()
        kinds = {PLAIN}
        if name in ("remainder tiles", "size thresholds"):
            for axis, extent in extents.items() if self.values in _DENSE else ():
                if extent > LARGE:
                    kinds.add(Kind("size thresholds", axis.upper()))
                    kinds.update([FAR_TERMS if axis == "k" else FAR_RESULT] * (extent > 2**16))
                elif (
                    scope.spans_blocks(extent, axis) and extent % 256 and name == "remainder tiles"
                ):
                    kinds.add(Kind(name, axis.upper()))
        elif name == "views":
            for side, layout, shape in zip("ab", (self.left, self.right), self.shapes, strict=True):
                kinds |= view_kinds(layout, side) if view_in(layout, shape).strided else set()
        elif name == "lost precision":
            kinds |= {DIGITS} if self.values in ("full_left", "full_right") else set()
            if self.values == "cancelling" and scope.spans_blocks(self.k, "k"):
                kinds.add(ACCUMULATOR)
        elif name:
            kinds.add(Kind(name))
        return frozenset(kinds)

    def build(self) -> Case:
        return Case(self.scope.op, self.law, tuple(product_calls.calls(self)))

    def but(self, **changes: Any) -> "Product | None":
        return _admitted(_fitted(replace(self, **changes)))

    def plainer(self) -> Iterator["Product"]:
        changes: list[dict[str, Any]] = [{"scope": self.scope.usual or self.scope}]
        for step in product_calls.shapes_in_turn(self):
            changes.append({"sequence": "", "m": step.m, "k": step.k, "n": step.n})
        changes += [{"alias": "", **_APART.get(self.alias, {})}]
        changes += [{name: plain} for name, plain in _PLAIN.items()]
        changes.append({"left_batch": (), "right_batch": ()})
        changes.append({"left_batch": self.batch, "right_batch": self.batch})
        extents = {"m": self.m, "k": self.k, "n": self.n}
        changes.append({axis: extent or 2 for axis, extent in extents.items()})
        changes.append({axis: e % 64 + 64 for axis, e in extents.items() if e > LARGE})
        changes.append({axis: 4 - e % 2 for axis, e in extents.items() if e > 4})
        return self._changed(changes)

    def smaller(self) -> Iterator["Product"]:
        extents = {"m": self.m, "k": self.k, "n": self.n, "other_k": self.other_k}
        changes: list[dict[str, Any]] = []
        for cap in (1, 2, 3, 9, 33, max(extents.values()) // 2, max(extents.values()) - 1):
            changes.append({axis: min(e, max(cap, 1)) for axis, e in extents.items()})
        changes += [{"left_batch": self.left_batch[1:]}, {"right_batch": self.right_batch[1:]}]
        changes.append({"left_batch": self.left_batch[1:], "right_batch": self.right_batch[1:]})
        for extent in sorted({*self.left_batch, *self.right_batch}):
            changes += [
                {
                    "left_batch": tuple(less if e == extent else e for e in self.left_batch),
                    "right_batch": tuple(less if e == extent else e for e in self.right_batch),
                }
                for less in lesser(extent)
            ]
        for axis in sorted(extents, key=extents.__getitem__):
            changes += [{axis: less} for less in lesser(extents[axis])]
        return self._changed(changes)

    def _changed(self, changes: list[dict[str, Any]]) -> Iterator["Product"]:
        for change in changes:
            if any(getattr(self, name) != value for name, value in change.items()):
                probe = self.but(**change)
                if probe is not None and probe != self:
                    yield probe


def _fitted(p: Product) -> Product:
    """Brings extents, ranks and layouts within what the target takes."""
    scope, options = p.scope, p.scope.options
    vectors = "ab" if scope.ranks == (1,) else p.vectors
    m, k, n = options.fit(p.m, "m"), options.fit(p.k, "k"), options.fit(p.n, "n")
    batches = []
    for side, batch in (("a", p.left_batch), ("b", p.right_batch)):
        padding = min((rank for rank in scope.ranks if rank > 1), default=2) - 2 - len(batch)
        batch = (1,) * padding + tuple(map(options.fit_batch, batch))
        batches.append(() if side in vectors else batch)
    fit: dict[str, Any] = {"left_batch": batches[0], "right_batch": batches[1], "vectors": vectors}
    fit |= {"m": 1 if "a" in vectors else m, "k": k, "n": 1 if "b" in vectors else n}
    fit["other_k"] = options.fit(p.other_k, "k") if p.flaw == "inner" else 0
    for name in ("left", "right", "out", "bias_layout"):
        layout = getattr(p, name)
        fit[name] = layout if layout in scope.layouts and not p.alias else "contiguous"
    if not options.out_arg or p.out.startswith("broadcast") or p.flaw or p.in_place:
        fit["out"] = "contiguous"
    if p.in_place:  # The result must have the operand's shape.
        same = "mkn" if p.alias else {"b": "mk", "bias": ""}.get(p.in_place, "kn")
        fit |= dict.fromkeys(same, options.fit(k, same or "k"))
        fit |= {"bias": "full"} if p.in_place == "bias" else {}
    if scope.op != "addmm":
        fit |= {"bias": "row", "bias_layout": "contiguous"}
    if p.alias or "broadcast" in fit["left"] + fit["right"]:
        fit |= {"values": "integers", "scale": ""} if p.values not in FOR_BITS else {}
    if scope.precision.integral:
        fit |= {"scale": "", "special": ""}
    return replace(p, **fit)


def _admitted(p: Product) -> Product | None:
    scope, options, precision = p.scope, p.scope.options, p.scope.precision
    pairs = list(zip(reversed(p.left_batch), reversed(p.right_batch), strict=False))
    inexact = p.values in ("rough", "noisy", *FOR_BITS)
    dense = p.alias or "broadcast" in p.left + p.right
    objections = (
        any(len(s) not in scope.ranks and (s or options.ranks) for s in p.shapes),
        "a" in p.vectors and options.fit(1, "m") != 1 and scope.ranks != (1,),
        "b" in p.vectors and options.fit(1, "n") != 1 and scope.ranks != (1,),
        options.no_broadcast and p.bias != "row" and not scope.blas,
        p.in_place and (options.no_in_place or not options.out_arg),
        p.in_place and (p.vectors or p.left_batch != p.right_batch or p.sequence or p.vary),
        p.in_place == "bias" and scope.op != "addmm",
        p.in_place and "broadcast" in p.left + p.right + p.bias_layout,
        options.no_broadcast and p.left_batch != p.right_batch and p.flaw != "batch",
        p.flaw and options.no_refusals,
        p.flaw == "inner" and p.k == p.other_k,
        p.flaw == "bias" and (scope.op != "addmm" or p.n < 2),
        (p.flaw == "batch") != any(a != b and 1 not in (a, b) for a, b in pairs),
        p.values == "wrapping" and not precision.integral,
        p.values == "full_bias" and scope.op != "addmm",
        p.values == "cancelling" and precision.accumulator.digits <= precision.stored.digits,
        inexact and precision.integral,
        (inexact or p.values in ("cancelling", "wrapping", "full_bias")) and p.scale,
        p.values in ("rough", "noisy", "cancelling") and p.special,
        dense and p.k + 1 >= 2**precision.sums.digits,
        p.vary and dense,
        p.vary == "any_threads" and not scope.threads,
        p.scaling and not (scope.blas and p.values == "integers" and not p.special),
        not product_calls.possible(p),
    )
    return None if any(objections) else p

"""Turns the features of a trial into calls, each with the enclosures of its results."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from cellfold_laws.check.cases import THREAD_COUNTS, Case, Expected, KernelCall, NoCase, Rule
from cellfold_laws.check.coverage import INVALID, UNRULED
from cellfold_laws.check.enclosing import Allowances, Enclosed, NoRule, enclose
from cellfold_laws.check.formats import Array, is_float, narrow, widen
from cellfold_laws.check.judging.oracle import PROFILES
from cellfold_laws.check.layouts import BufferView, lay_out_result, memory_for
from cellfold_laws.check.problems import survey, values
from cellfold_laws.check.problems.features import Features
from cellfold_laws.check.problems.growth import Point
from cellfold_laws.check.problems.problem import ARRAYS, Refused, Sample
from cellfold_laws.check.problems.subject import ANY
from cellfold_laws.check.targets.watched_calls import describe

#: How many calls each sequence and each variation has.
CALLS = {
    "refill": 3, "grow": 3, "many": 12, "every_call": 3, "among_rows": 4, "any_layout": 2,
    "any_threads": 3,
}  # fmt: skip
_EVERY_CELL = 0, 2**62


def case(f: Features, law: str) -> Case:
    builder = _Builder(f)
    try:
        calls = tuple(builder.calls())
    except Refused as refusal:
        raise NoCase(INVALID, str(refusal)) from None
    return Case(f.subject.scope.op, law, calls, expected=builder.expected)


class _Builder:
    def __init__(self, f: Features) -> None:
        self.f, self.subject = f, f.subject
        self.random = f.subject.scope.random(f.seed)
        self.expected: dict[KernelCall, Expected] = {}

    def calls(self) -> Iterator[KernelCall]:
        f = self.f
        sample, operands = self._drawn(f.point)
        whole = self._call(sample, operands, dict(f.layouts))
        if f.sequence == "refill":
            yield whole
            other = self._drawn(f.point)[1]
            for mixed in ([operands[0], *other[1:]], other):
                yield self._but(self._call(sample, mixed, dict(f.layouts)), refill=True)
        elif f.sequence == "grow":
            before, after = (self._call(*self._drawn(f.others[0]), {}) for _ in range(2))
            yield from (before, whole, after)
        elif f.vary in ("", "spec"):
            yield from [whole] * CALLS.get(f.sequence, 1)
        else:
            varied = list(self._varied(whole, sample, operands))
            yield from (self._but(call, span=_EVERY_CELL) for call in varied)

    def _varied(
        self, whole: KernelCall, sample: Sample, operands: list[Array]
    ) -> Iterator[KernelCall]:
        if self.f.vary == "every_call":
            yield from [whole] * CALLS["every_call"]
        elif self.f.vary == "any_threads":
            yield from (self._but(whole, threads=n) for n in THREAD_COUNTS)
        elif self.f.vary == "any_layout":
            yield from (self._call(sample, whole.values()[: len(operands)], {}), whole)
        else:
            yield whole
            for fewer in map(self.subject.space.sample, self.f.others):
                pairs = zip(operands, fewer.tensors, strict=False)
                yield self._call(fewer, [x[tuple(map(slice, t.shape))] for x, t in pairs], {})

    def _but(self, call: KernelCall, **changes: Any) -> KernelCall:
        changed = replace(call, **changes)
        self.expected[changed] = self.expected[call]
        return changed

    def _drawn(self, point: Point) -> tuple[Sample, list[Array]]:
        f, subject = self.f, self.subject
        sample = subject.space.sample(point, int(self.random.integers(2**31)))
        operands = []
        for name, tensor in zip(sample.invocation.names, sample.tensors, strict=True):
            given = ARRAYS.export(tensor)
            axis = subject.axes.get((f.along, name), -1)
            canvas = values.Canvas(self.random, given, axis, subject.cramped)
            style = f.values if f.focus in ("", name) else f.rest
            is_a_mask = style != f.values or f.seed % 2 == 1
            if name in subject.fixed or (name in subject.state and not is_float(given.dtype)):
                operands.append(given)
            elif not is_float(given.dtype):
                operands.append(values.integers(f.integers, canvas, subject.domain(name)))
            elif is_a_mask and not subject.options.finite and np.isneginf(widen(given)).any():
                operands.append(given)
            else:
                operands.append(values.floats(style, canvas, subject.domain(name)))
        return sample, operands

    def _call(
        self, sample: Sample, operands: Sequence[Array], layouts: dict[str, str]
    ) -> KernelCall:
        f, subject, invocation = self.f, self.subject, sample.invocation
        buffers: list[Array] = []
        views: dict[str, BufferView] = {}
        for name, given, made in zip(invocation.names, operands, sample.tensors, strict=True):
            if name in f.alias[1:]:
                views[name] = views[f.alias[0]]
                continue
            views[name] = subject.as_made(name, made, len(buffers))
            if name in layouts:
                views[name] = subject.view(layouts[name], given.shape, len(buffers))
            buffers.append(memory_for(given, views[name]))
        tensors = [
            ARRAYS.adopt(np.array(v.of(buffers[v.buffer]), order="C")) for v in views.values()
        ]
        results = survey.run(sample, [tensor.clone() for tensor in tensors])
        numbers = {name: i for i, name in enumerate(views)}
        written = tuple(i for name, i in numbers.items() if name in subject.survey.written)
        invocation = replace(invocation, written=written)
        names = [f"out{i}" if len(results) > 1 else "out" for i in range(len(results))]
        if f.backward:
            first = len(views)
            for name, result in zip(names, results, strict=True):
                if result.is_floating_point():
                    seed = self._cotangent(ARRAYS.export(result))
                    views[f"{name}.grad"] = BufferView(len(buffers), seed.shape)
                    buffers.append(memory_for(seed, views[f"{name}.grad"]))
                    tensors.append(ARRAYS.adopt(seed))
            invocation = replace(
                invocation, names=tuple(views), cotangents=tuple(range(first, len(views))),
                differentiated=tuple(i for n, i in numbers.items() if n in subject.differentiated),
            )  # fmt: skip
        names += [invocation.names[i] for i in written]
        names += [f"{invocation.names[i]}.grad" for i in invocation.differentiated]
        out = views[f.alias[0]] if "out" in f.alias else None
        if subject.options.out_arg and out is None:
            like, layout = ARRAYS.export(results[0]), layouts.get("out", "contiguous")
            place = like.shape, like.dtype, layout, len(buffers)
            buffer, out = lay_out_result(*place, poisoned=f.seed % 2 == 1)
            buffers.append(buffer)
        cells = results[0].numel() if results else 0
        call = KernelCall(
            tuple(buffers), tuple(views.values()), (), self._rule(), cells, out,
            invocation=invocation,
        )  # fmt: skip
        self.expected[call] = self._expected(replace(sample, invocation=invocation), tensors, names)
        return call

    def _cotangent(self, result: Array) -> Array:
        style = self.f.values if self.f.values in ("normal", "ones", "sparse") else "grid"
        canvas = values.Canvas(
            self.random, narrow(np.ones(result.shape), result.dtype.name), -1, True
        )
        return np.array(values.floats(style, canvas, ANY))

    def _rule(self) -> Rule:
        """A kernel may refuse a maximum or a window of nothing, and an index into nothing."""
        f, subject = self.f, self.subject
        if f.vary == "spec":
            return "bits"
        empty = {name for name, value in f.point.items() if value == 0}
        folds = subject.survey.traits & {"maximum", "moments", "convolution"}
        may_be_senseless = folds or subject.integers
        optional = "out" in f.alias or (may_be_senseless and empty and empty != {subject.rows})
        return "enclosed_or_refused" if optional else "enclosed"

    def _expected(self, sample: Sample, tensors: list[torch.Tensor], names: list[str]) -> Expected:
        f, options, invocation = self.f, self.subject.options, sample.invocation
        count = len(tensors) - len(invocation.cotangents)
        varying = invocation.differentiated or range(count)

        def reference(*given: torch.Tensor) -> tuple[torch.Tensor, ...]:
            fixed = {i: tensors[i].clone() for i in range(count) if i not in varying}
            every = [x for _, x in sorted((fixed | dict(zip(varying, given, strict=True))).items())]
            return (*sample.returns(*every), *(every[i] for i in invocation.written))

        formats = options.input_precision, options.accumulator, options.intermediate
        allowances = Allowances(*formats, options.ulps)
        arguments = [tensors[i].clone() for i in varying]
        try:
            enclosed = enclose(reference, arguments, allowances, cotangents=tensors[count:] or None)
        except NoRule as error:
            raise NoCase(UNRULED, str(error)) from None
        except Exception as error:  # It has just run on these tensors.
            raise NoCase(UNRULED, f"the reference cannot be enclosed: {describe(error)}") from None
        traits = self.subject.survey.traits | {f"values: {f.values}", f"integers: {f.integers}"}
        bits = _spec_bits(reference, arguments) if f.vary == "spec" else {}
        return Expected(tuple(names), tuple(map(self._lenient, enclosed)), bits, traits)

    def _lenient(self, enclosed: Enclosed) -> Enclosed:
        """Where the reference has no value, as for a row that is all masked, anything will do.

        Nor need a NaN pass through a maximum: `fmax` drops it.
        """
        traits, style = self.subject.survey.traits, self.f.values
        skips = "product" in traits and traits & {"exponential", "mask"}
        if style in ("nan", "infinity") and not skips and "selection" not in traits:
            return enclosed
        free = np.isnan(enclosed.low)
        if style in values.BLOCKS and "exponential" in traits:
            free = free | np.isinf(enclosed.low) | np.isinf(enclosed.high)
        return _freed(enclosed, free) if free.any() else enclosed


def _freed(enclosed: Enclosed, free: Array) -> Enclosed:
    low, high = np.where(free, -math.inf, enclosed.low), np.where(free, math.inf, enclosed.high)
    return replace(enclosed, low=low, high=high, nan=enclosed.nan | free)


def _spec_bits(reference: Any, arguments: list[torch.Tensor]) -> dict[str, tuple[Array, ...]]:
    from cellfold.torch import NotReproducible, reproducible

    bits = {}
    for profile in PROFILES:
        try:
            with torch.no_grad(), reproducible(fused=profile == "fused", strict=True):
                results = reference(*(argument.detach().clone() for argument in arguments))
        except NotReproducible as error:
            raise NoCase(INVALID, f"the reference has no spec's bits: {error}") from None
        bits[profile] = tuple(np.array(ARRAYS.export(result), order="C") for result in results)
    return bits

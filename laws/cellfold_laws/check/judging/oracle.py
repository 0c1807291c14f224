"""Judges the replies to a case."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from cellfold_laws.check.cases import Case, Expected, KernelCall, Reply
from cellfold_laws.check.formats import DTYPES, Array, Precision, differing_bits, narrow, widen
from cellfold_laws.check.judging import carried_error, enclosed, tolerance
from cellfold_laws.check.judging.faults import Cells, Fault, describe, index, show
from cellfold_laws.check.judging.reference import CLOSED_FORMS, Reference
from cellfold_laws.check.operations_and_laws import ARITHMETIC, LAWS, OPERATIONS, PRODUCTS
from cellfold_laws.check.options import CheckError, Options

PROFILES = ("plain", "fused")


@dataclass
class Oracle:
    """Accuses a result only on the word of `reference`.

    That has to be compiled on its first use, so for the operations in `screened`, a result that
    equals the closed form passes without it. `profiles` are those that every result so far agrees
    with: one target has one profile.
    """

    options: Options
    reference: Reference
    screened: Sequence[str] = ()
    profiles: Sequence[str] = PROFILES

    @classmethod
    def for_target(cls, name: str, options: Options) -> "Oracle":
        """No target is compared with itself."""
        if re.match(r"cellfold($|[.:])", name):
            return cls(options, CLOSED_FORMS)
        options = replace(options, arrays="jax") if name == "jax" else options
        uses_numpy = re.match(r"numpy($|[.:])", name)
        return cls(options, Reference(independent=False), PRODUCTS if uses_numpy else OPERATIONS)

    def hasty(self) -> "Oracle":
        """For shrinking, whose outcome is judged again."""
        return replace(self, reference=CLOSED_FORMS) if self.options.level != "bitwise" else self

    def precision(self, dtype: str) -> Precision:
        return Precision.declared(dtype, self.options.input_precision, self.options.accumulator)

    @np.errstate(all="ignore")
    def faults(self, case: Case, replies: Sequence[Reply]) -> list[Fault]:
        """The first fault of each symptom."""
        found: dict[str, Fault] = {}
        passed: dict[int, list[bytes]] = {}
        for number, (call, reply) in enumerate(zip(case.calls, replies, strict=False)):
            faults = [Fault(law, law, text) for law, text in reply.damage.items()]
            seen = [f"{r.dtype}{r.shape}".encode() + r.tobytes() for r in reply.results]
            if not seen or passed.get(id(call)) != seen:
                faults += self._of_reply(case, call, reply)
                passed[id(call)] = seen
            for fault in faults:
                found.setdefault(fault.symptom, replace(fault, call=number))
        if not found.keys() & {"shape", "dtype", "value"}:
            found.update((fault.symptom, fault) for fault in _moved_bits(case, replies))
        return list(found.values())

    def _of_reply(self, case: Case, call: KernelCall, reply: Reply) -> Iterator[Fault]:
        law = case.law
        if LAWS[law].level == "invariant":
            law = "rounding_is_bounded" if call.rule == "bounded" else "cells_are_exact"
            law = "result_is_enclosed" if call.invocation else law
        if reply.status == "misused":
            raise CheckError(reply.message)
        if reply.status in ("crashed", "hung"):
            law = "no_crash" if reply.status == "crashed" else "no_hang"
            yield Fault(law, reply.status, reply.message)
        elif reply.status == "refused" and call.rule in ("exact", "bounded", "bits", "enclosed"):
            yield Fault(law, "refused", f"valid input was refused: {reply.message}")
        elif reply.status == "ok" and call.rule == "refused":
            shapes = " and ".join(str(result.shape) for result in reply.results)
            yield Fault(law, "accepted", f"bad input was accepted, giving shape {shapes}")
        elif reply.status == "ok" and call in case.expected:
            yield from self._of_enclosed(law, case.expected[call], reply.results)
        elif reply.status == "ok" and call.rule != "free":
            if case.op in self.screened and call.rule != "bits":
                screen = replace(self, reference=CLOSED_FORMS)
                if not any(screen._of_results(law, call, reply.results)):
                    return
            yield from self._of_results(law, call, reply.results)

    def _of_enclosed(
        self, law: str, expected: Expected, results: Sequence[Array]
    ) -> Iterator[Fault]:
        of_values = "result_is_enclosed" if expected.bits else law
        faults = list(enclosed.faults(of_values, expected, results, self.options.arrays))
        yield from faults
        if expected.bits and not faults:
            yield from self._of_bits(law, expected.bits.get, results)

    def _of_results(self, law: str, call: KernelCall, results: Sequence[Array]) -> Iterator[Fault]:
        operands = [widen(operand) for operand in call.values()]
        truths = self.reference.evaluate(call.nodes, operands)
        if strange := [result for result in results if result.dtype.kind in "USMm"]:
            kind = str(strange[0].flat[0])[:60] if strange[0].size else "text"
            yield Fault("result_shape", "shape", f"the result is a {kind}, not an array of numbers")
            return
        shapes, wanted = ([array.shape for array in side] for side in (results, truths))
        if shapes != wanted:
            got, right = (" and ".join(map(str, side)) for side in (shapes, wanted))
            yield Fault("result_shape", "shape", f"the result has shape {got}, expected {right}")
            return
        widens = call.dtype.startswith("int") and any(node.op == "sum" for node in call.nodes)
        for result in results:
            if result.dtype.name != call.dtype and not (widens and result.dtype.name == "int64"):
                text = f"the result has dtype {result.dtype.name}, expected {call.dtype}"
                yield Fault("result_dtype", "dtype", text)
                if call.rule == "bits" or result.dtype.name not in DTYPES:
                    return
        if call.rule == "bits":
            bits = partial(self.reference.bits, call.nodes, call.values())
            yield from self._of_bits(law, lambda profile: bits(profile == "fused"), results)
            return
        bounds: Sequence[Array | None] = [None] * len(results)
        if call.rule == "bounded":
            bounds = carried_error.bounds(call.nodes, operands, self.precision(call.dtype))
        for result, true, bound in zip(results, truths, bounds, strict=True):
            wrong, note = self._wrong_cells(call, result, true, bound)
            if wrong.any():
                cells = Cells(result, narrow(true, call.dtype), wrong)
                yield Fault(law, "value", describe(cells) + note, cells=cells)

    def _wrong_cells(
        self, call: KernelCall, result: Array, true: Array, bound: Array | None
    ) -> tuple[Array, str]:
        precision = self.precision(call.dtype)
        if precision.integral:
            return np.asarray(widen(result) != narrow(true, call.dtype)), ""
        got = widen(result).astype(np.float64, copy=False)
        if bound is None:
            return tolerance.outside_neighbours(got, true, precision.stored), ""
        wrong = np.asarray(~(abs(got - true) <= bound) & np.isfinite(bound))
        allowed = bound[wrong][:1].max(initial=0)
        how = "rounding" if call.nodes[-1].op in ARITHMETIC else "order of summation"
        return wrong, f"; no {how} is off by more than {allowed:.3g} there"

    def _of_bits(
        self, law: str, bits: Callable[[str], Sequence[Array] | None], results: Sequence[Array]
    ) -> Iterator[Fault]:
        misses: dict[str, Cells] = {}
        for profile in self.profiles:
            expected = bits(profile)
            if expected is None:
                misses[profile] = Cells(results[0], results[0], np.array(False))
            for got, right in zip(results, expected or (), strict=False):
                if (wrong := differing_bits(got, right)).any():
                    misses[profile] = Cells(got, right, wrong)
        if len(misses) < len(self.profiles):
            self.profiles = [profile for profile in self.profiles if profile not in misses]
        else:
            profile = min(misses, key=lambda name: misses[name].wrong.sum() or np.inf)
            if misses[profile].wrong.any():
                text = f"{describe(misses[profile])} from the {profile} profile"
                yield Fault(law, "bits", text, cells=misses[profile])


def _moved_bits(case: Case, replies: Sequence[Reply]) -> Iterator[Fault]:
    parts = [
        (number, call.span[0], reply.results)
        for number, (call, reply) in enumerate(zip(case.calls, replies, strict=False))
        if call.span and reply.status == "ok"
    ]

    def shared(number: int, result: Array) -> Array:
        return result.reshape(-1)[slice(*case.calls[number].span or ())]

    for number, start, results in parts[1:]:
        for first, result in zip(parts[0][2], results, strict=False):
            before, now = shared(parts[0][0], first), shared(number, result)
            if case.calls[number].invocation:  # Its later calls may have only the first rows.
                before = before[: now.size]
            if (before.shape, before.dtype) != (now.shape, now.dtype):
                continue
            if (wrong := differing_bits(before, now)).any():
                i = int(wrong.argmax())
                here = index(np.unravel_index(start + i, result.shape))
                there = index(np.unravel_index(parts[0][1] + i, first.shape))
                text = (
                    f"cell {here} of call {number + 1} is {show(now[i])}, but the same sum in cell "
                    f"{there} of call {parts[0][0] + 1} is {show(before[i])}; {wrong.sum()} of "
                    f"{wrong.size} shared cells differ"
                )
                yield Fault(case.law, "moved", text, number)
                return

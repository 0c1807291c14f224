"""Names a likely cause, when a guess at the bug reproduces the wrong values or their pattern."""

import math
import re
from collections.abc import Iterator

import numpy as np

from cellfold_laws.check.cases import Case, KernelCall
from cellfold_laws.check.formats import FORMATS, Array, differing_bits, narrow, widen
from cellfold_laws.check.judging.enclosed_causes import Passing, causes
from cellfold_laws.check.judging.faults import Cells, Fault
from cellfold_laws.check.judging.reference import CLOSED_FORMS
from cellfold_laws.check.layouts import BufferView, row_major
from cellfold_laws.check.operations_and_laws import ALONG_AN_AXIS, LAWS, PRODUCTS, REDUCTIONS

_BY_LAW = {
    "accumulator_is_wide": "partial sums are rounded to fewer digits; if meant, say --accumulator",
    "calls_are_independent": "something is kept between calls, or threads race",
    "out_may_be_an_operand": "out is written while it is still read; if meant, say --no-in-place",
    "results_untouched": "the result is a reused buffer, or a view of an operand",
    "same_bits_among_rows": "the order of summation is chosen by the number of rows",
    "same_bits_any_threads": "the terms of a sum are split among the threads",
}


def likely_cause(case: Case, fault: Fault, passing: Passing) -> str | None:
    call, law = case.calls[fault.call], LAWS[fault.law]
    if call in case.expected:
        with np.errstate(all="ignore"):
            guesses = causes(call, case.expected[call], fault, passing)
            return _BY_LAW.get(fault.law) or next(guesses, None)
    if fault.symptom == "accepted":
        return f"the arguments are not checked; if meant, say {law.flag}"
    if fault.symptom == "refused" and "numpy.ndarray" in fault.text:
        return "it may want another library's arrays; if so, say --arrays torch or --arrays jax"
    if call.out is None and _writes_in_place(fault):
        return "it works in place; if meant, write the result to an `out` and say --out-arg"
    if fault.symptom == "refused" and not law.flag and any(map(_is_a_view, call.operands)):
        return "it may take some layouts only; if so, say --layouts"
    of_an_axis = case.op in ALONG_AN_AXIS and re.search(r"\b(axis|dim)\b", fault.text.lower())
    if fault.symptom == "refused" and of_an_axis:
        return "it may work along some axes only; if so, say --axes"
    if fault.symptom == "refused" and law.flag:
        batched = case.op in PRODUCTS and any(len(x.geometry[0]) != 2 for x in call.operands[:2])
        flag = f"--ranks, or else {law.flag}" if batched and "--ranks" not in law.flag else law.flag
        return f"it may not be meant for such input; if so, say {flag}"
    if fault.cells and fault.symptom == "value" and call.rule != "exact_or_refused":
        guess = _causes if case.op in PRODUCTS else _causes_in_a_reduction
        with np.errstate(all="ignore"):
            # Among terms of 1 and -1, some guess at a cell or two comes right by chance.
            chance = fault.law == "accumulator_is_wide" and fault.cells.wrong.sum() < 3
            if (
                len(case.calls) == 1
                and not chance
                and (cause := next(guess(call, fault.cells), None))
            ):
                return cause
    return _BY_LAW.get(fault.law)


def _writes_in_place(fault: Fault) -> bool:
    """`a += b` also refuses a `b` that is the larger operand."""
    refused = fault.symptom == "refused" and re.search("output (operand )?with shape", fault.text)
    return bool(refused) or fault.law == "inputs_untouched"


def _is_a_view(view: BufferView) -> bool:
    """Even along an axis of extent 1, where the stride changes no value."""
    shape, strides, offset = view.geometry
    return bool(offset) or strides != row_major(shape)


def _causes(call: KernelCall, cells: Cells) -> Iterator[str]:
    operands = [widen(operand) for operand in call.values()]
    got = widen(cells.got)[cells.wrong]
    if operands[0].shape[-1] == 0:
        yield (
            "the output is not written when K = 0" if len(operands) == 2 else "K = 0 is mishandled"
        )
    if math.prod(cells.got.shape) * operands[0].shape[-1] <= 2**25:
        for cause, guess in _guesses(call, operands):
            (result,) = CLOSED_FORMS.evaluate(call.nodes, guess)
            if not differing_bits(
                widen(narrow(result, call.dtype)) + 0, widen(cells.got) + 0
            ).any():
                yield cause
    finite = all(np.isfinite(operand).all() for operand in operands)
    if call.out is not None:
        before = widen(call.out.of(call.buffers[call.out.buffer]))[cells.wrong]
        if np.array_equal(got, before + widen(cells.expected)[cells.wrong], equal_nan=True):
            yield "what was in out is added to the product, or some cells are not written"
        if np.array_equal(got, before):
            yield "some cells of out are not written"
    if finite and np.isnan(got).all():
        yield "memory outside an operand, or never written, is read; the checker put NaN there"
    if not finite and np.isfinite(got).all():
        yield "a NaN or an infinity is lost: zeros are skipped, or special values are replaced"
    if not finite and np.isfinite(widen(cells.expected)[cells.wrong]).all():
        yield "a NaN or an infinity reaches cells outside its own row or column"
    for name, axis in (("rows", -2), ("columns", -1))[2 - min(cells.wrong.ndim, 2) :]:
        hit = np.flatnonzero(
            np.moveaxis(cells.wrong, axis, 0).reshape(cells.wrong.shape[axis], -1).any(1)
        )
        if hit[0] >= 4 and hit[0] % 4 == 0 and hit[-1] == cells.wrong.shape[axis] - 1:
            yield f"the {name} from {hit[0]} on, past the last whole tile, are mishandled"
    expected = widen(cells.expected)[cells.wrong].astype(np.float64)
    if finite and 0 < (error := float(abs(got / expected - 1).max())) < 2**-6:
        kept = math.floor(-math.log2(error))
        yield f"only about {kept} digits are kept; if meant, say --input-precision or --accumulator"


def _causes_in_a_reduction(call: KernelCall, cells: Cells) -> Iterator[str]:
    node, *others = call.nodes
    if others or node.op not in REDUCTIONS:
        return
    lines = np.moveaxis(widen(call.values()[0]), node.arguments["axis"], -1)
    terms = lines.shape[-1]
    for kept in sorted({terms - 1, *(terms // 2**p * 2**p for p in range(1, 17))}, reverse=True):
        if 0 < kept < terms:
            guess = narrow(getattr(lines[..., :kept], node.op)(-1), call.dtype)
            if np.array_equal(widen(guess), widen(cells.got)):
                yield f"only the first {kept} of {terms} terms count"


def _guesses(call: KernelCall, operands: list[Array]) -> Iterator[tuple[str, list[Array]]]:
    """Common bugs, each as the operands whose right product the bug would give."""
    a, *others = operands
    terms = a.shape[-1]
    for i, (view, name) in enumerate(zip(call.operands, ("a", "b", "bias"), strict=False)):
        flat, size, offset = widen(call.buffers[view.buffer]), operands[i].size, view.geometry[2]
        readings = {f"{name} is read as if it were contiguous": flat[offset : offset + size]}
        if offset and min(view.geometry[1]) >= 0:
            readings[f"the offset of {name} is ignored"] = view.of(np.roll(flat, offset))
        for cause, values in readings.items():
            if values.size == size:
                yield cause, [*operands[:i], values.reshape(view.shape), *operands[i + 1 :]]
    for name in ("tf32", "bfloat16", "float32") if a.dtype.kind == "f" else ():
        for cut in (np.rint, np.trunc):
            digits = FORMATS[name].digits
            parts = map(np.frexp, operands[:2])
            shorter = [
                np.ldexp(cut(np.ldexp(part, digits)), power - digits) for part, power in parts
            ]
            cause = f"operands are cut to {digits} digits; if meant, say --input-precision {name}"
            yield cause, [*shorter, *operands[2:]]
    for dropped in sorted({1, *(terms % 2**power for power in range(1, 17))} - {0, terms}):
        words = "term is" if dropped == 1 else f"{dropped} terms are"
        yield (
            f"the last {words} left out of each sum",
            [a * (np.arange(terms) < terms - dropped), *others],
        )
    if terms > 1:
        yield "the first term is left out of each sum", [a * (np.arange(terms) > 0), *others]
    if len(operands) == 3:
        yield "the bias is left out", [*operands[:2], operands[2] * 0]
        yield "the bias is added twice", [*operands[:2], operands[2] * 2]

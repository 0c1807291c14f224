"""Names a likely cause of a result outside its enclosure, from what shrinking left of the case."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from cellfold_laws.check.cases import Expected, KernelCall
from cellfold_laws.check.formats import widen
from cellfold_laws.check.judging.faults import Cells, Fault
from cellfold_laws.check.layouts import row_major

#: A size, and a value of it with which the case passes.
Passing = Sequence[tuple[str, int]]

_REWRITTEN = "if meant, write the reference in that form"
_DECLARE = "if meant, say --input-precision, --accumulator or --intermediate"


def causes(call: KernelCall, expected: Expected, fault: Fault, passing: Passing) -> Iterator[str]:
    assert call.invocation is not None
    operands = zip(call.invocation.names, call.operands, strict=True)
    moved = [n for n, v in operands if v.geometry[1:] != (row_major(v.shape), 0)]
    if fault.law == "views_are_read_by_strides" and moved:
        how = "is not taken" if fault.symptom == "refused" else "is misread"
        yield f"this layout of {moved[0]} {how}; if meant, say --layouts {moved[0]}=contiguous"
    if fault.law == "operands_may_alias":
        yield "one operand is taken for the other, or is written while the other is read"
    if fault.law == "inputs_untouched":
        yield "it works in place; if meant, have the reference write to that argument too"
    if fault.law == "empty_axes_are_accepted":
        yield "an empty axis is mishandled; if it is not meant for one, say --min-extent 1"
    if fault.law == "gradient_is_enclosed" and fault.symptom == "value":
        kink = ", or its slope at a kink is not the reference's" * ("selection" in expected.traits)
        yield f"a term of the gradient is missing or wrong, or a value on the way is detached{kink}"
    if fault.symptom == "refused":
        yield "it may not be meant for such input; if so, say --size, --multiple-of or --range"
    if fault.cells and fault.symptom == "value" and fault.law != "calls_are_independent":
        yield from _by_values(expected.traits, fault.cells)
        yield from _by_sizes(call.invocation.sizes, expected.traits, fault.cells, passing)
        yield from _by_error(expected.traits, fault.cells)


def _by_values(traits: frozenset[str], cells: Cells) -> Iterator[str]:
    facts = dict(trait.partition(": ")[::2] for trait in traits)
    got, right = widen(cells.got)[cells.wrong], cells.expected[cells.wrong]
    style, finite = facts.get("values", ""), np.isfinite(got).all()
    if style.startswith("-inf"):
        yield (
            "-inf is replaced by a finite number" if finite else
            "a block that is all -inf gives -inf minus -inf; if none can be, say --finite"
        )  # fmt: skip
    if style in ("nan", "infinity"):
        yield "a NaN or an infinity is lost, or reaches other cells; if none can be, say --finite"
    if style.startswith(("offset", "spikes")) and "mask" in traits and finite:
        yield "a mask is missing or misaligned, or hides with a finite number in place of -inf"
    if style.startswith("offset") and "moments" in traits:
        yield f"the variance is found as E[x^2] - E[x]^2, which cancels; {_REWRITTEN}"
    if style.startswith(("offset", "large", "huge", "far", "peaks")) and not finite:
        yield (
            "exp overflows or vanishes, as the true maximum is not taken off first"
            if "exponential" in traits else "an intermediate value overflows"
        )  # fmt: skip
    if style in ("small", "tiny") and "moments" in traits:
        yield "the epsilon is missing, misplaced or of another size"
    if "maximum" in traits and not got.any() and (right < 0).all():
        yield "a maximum starts from 0, or counts padding of 0"
    if style in ("cancelling", "level"):
        yield "partial sums are rounded to fewer digits; if meant, say --accumulator"
    if style in ("large", "huge"):
        yield "an intermediate value overflows, or a large number stands for infinity"
    if facts.get("integers", "given") != "given":
        yield (
            "a block that is wholly masked is mishandled" if "mask" in traits else
            "integers that repeat, or are at their limits, are mishandled"
        )  # fmt: skip


def _by_sizes(
    sizes: dict[str, int], traits: frozenset[str], cells: Cells, passing: Passing
) -> Iterator[str]:
    got, right = widen(cells.got)[cells.wrong], cells.expected[cells.wrong]
    for name, value in sizes.items():
        below = [other for of, other in passing if of == name and other < value]
        above = [other for of, other in passing if of == name and other > value]
        if above and value % 8 and all(other % 8 == 0 for other in (*above, *below)):
            spread = cells.wrong.all() and np.isfinite(got).all() and (got != 0).all()
            if spread and "product" not in traits and (abs(got) < abs(right)).all():
                yield "a partial tile is padded and the padding counts, or it is left out"
            yield f"a partial tile along {name} is left out, or its padding counts"
        if below and not above and below[0] >= 8 and below[0].bit_count() == 1:
            narrow = f", or a sum is kept in too few digits; {_DECLARE}" * (below[0] >= 256)
            yield f"past {name}={below[0]}, another path begins or tiles are joined wrongly{narrow}"


def _by_error(traits: frozenset[str], cells: Cells) -> Iterator[str]:
    got, right = widen(cells.got)[cells.wrong], cells.expected[cells.wrong]
    if np.isnan(got).all():
        yield "0/0 or inf - inf is formed, or memory outside an operand or never written is read"
    if cells.got.dtype.kind in "iu" and "maximum" in traits:
        yield "a tie gives one index twice, or an index is not that of its value"
    if "moments" in traits:
        yield f"the variance has another count or epsilon, or is E[x^2] - E[x]^2; {_REWRITTEN}"
    if not got.any() and "mask" not in traits:
        yield "some cells are not written, or their terms are left out"
    error = float(abs(got - right).max() / abs(right).max())
    if 0 < error < 2**-7:
        other = "Winograd's method" if "convolution" in traits else "an approximate formula"
        kept = math.floor(-math.log2(error))
        yield f"only about {kept} bits are kept; {_DECLARE}. For {other}, use it in the reference"
    ratios = got / right
    if got.size > 1 and np.isfinite(ratios).all() and np.ptp(ratios) <= 2**-7 * abs(ratios[0]):
        yield f"a scale or a count is wrong: each such cell is {ratios[0]:.4g} times the right one"
    if "mask" in traits:
        yield "a mask is missing or misaligned, or the scores are scaled or paired wrongly"

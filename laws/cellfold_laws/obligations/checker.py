"""The checker's oracles: its ranges under Z3, and its real cases and bounds under Hypothesis."""

import functools
import math
from fractions import Fraction
from typing import Any

import numpy as np
import z3
from hypothesis import strategies as st

from cellfold_laws.check import formats
from cellfold_laws.check.judging import tolerance
from cellfold_laws.check.options import Options
from cellfold_laws.check.probes import exactness, values
from cellfold_laws.check.probes.graph import Graph
from cellfold_laws.check.probes.graph_steps import Move
from cellfold_laws.check.probes.graph_values import SCALED, WIDE
from cellfold_laws.check.probes.probe import Scope
from cellfold_laws.check.probes.product import Product
from cellfold_laws.check.probes.product_calls import ALIASES
from cellfold_laws.obligations import crosshair_proof, obligation, property_test, z3_proof
from cellfold_laws.provers.claims import Given, Result
from cellfold_laws.provers.sampling import Draw
from cellfold_spec import checker
from cellfold_spec.arithmetic import FORMATS, Format
from cellfold_spec.law import assume

#: The formats as the spec has them, so that a slip in the checker's own table shows.
_NUMBERS = {name: FORMATS.get(name, Format(11, 127)) for name in formats.FLOATS}
_DECLARED = st.sampled_from([
    ("float32", None, None), ("float32", "tf32", None), ("float32", "float16", None),
    ("float32", None, "float64"), ("float32", None, "bfloat16"), ("float64", None, None),
    ("float16", None, None), ("float16", None, "float16"), ("bfloat16", None, None),
])  # fmt: skip


def _wish(given: Given) -> tuple[int, int, int, int]:
    terms, left, right, room = (given.integer(n, 1) for n in ("terms", "left", "right", "room"))
    return terms, left, right, room


@z3_proof(checker.checker_partial_sums_fit, "`exact_ranges`; all lengths, wishes and formats")
def _partial_sums(given: Given) -> bool:
    wish = _wish(given)
    kept, left, right = exactness.exact_ranges(*wish)
    counts = given.integer("count[0]"), given.integer("count[1]")
    sums = given.integer("sum[0]", None), given.integer("sum[1]", None)
    return checker.checker_partial_sums_fit(kept, left * right, wish[3], counts, sums)


@z3_proof(checker.checker_ranges_are_useful, "`exact_ranges`; all lengths, wishes and formats")
def _useful(given: Given) -> bool:
    wish = _wish(given)
    return checker.checker_ranges_are_useful(wish[:3], exactness.exact_ranges(*wish), wish[3])


@z3_proof(checker.checker_cancelling_terms_fit, "`cancelling_pairs`; all lengths and formats")
def _cancelling(given: Given) -> bool:
    terms, large, room = given.integer("terms"), given.integer("large", 1), given.integer("room")
    pairs = exactness.cancelling_pairs(terms, large, room)
    return checker.checker_cancelling_terms_fit(terms, pairs, large, room)


def _widths(given: Given) -> tuple[tuple[int, int, int], int, int]:
    """A sum has at least each factor's digits, and the generator keeps it within the range."""
    low, high = given.integer("low", None, 0), given.integer("high")
    total = given.integer("sum_digits", 1, high)
    assume(total <= -low)
    left, right = given.integer("left_digits", 1, total), given.integer("right_digits", 1, total)
    return (left, right, total), low, high


@z3_proof(checker.checker_scales_stay_normal, "`exact_exponents`; all wishes and formats")
@crosshair_proof(checker.checker_scales_stay_normal, "`exact_exponents`; all wishes and formats")
def _scaled(given: Given) -> bool:
    digits, low, high = _widths(given)
    wish = given.integer("left", None), given.integer("right", None)
    exponents = exactness.exact_exponents(*wish, *digits, low, high)
    return checker.checker_scales_stay_normal(exponents, digits, low, high)


@z3_proof(checker.checker_scales_stay_normal, "`exponent_spread`; every row, term and column")
def _graded(given: Given) -> bool:
    digits, low, high = _widths(given)
    spread = exactness.exponent_spread(digits[2], low, high)
    row, term, column = (given.integer(n, -spread, spread) for n in ("row", "term", "column"))
    return checker.checker_scales_stay_normal((row + term, column - term), digits, low, high)


@obligation(checker.checker_room_is_exact, "z3", "IEEE conversion; every integer, in five formats")
def _room(seed: int) -> Result:
    """Each format gets a solver that is asked once: an incremental one is far slower."""
    for name, numbers in _NUMBERS.items():
        sort = z3.FPSort(numbers.max_exponent.bit_length() + 1, numbers.precision)
        room = 2 ** formats.FORMATS[name].digits - 1
        number = z3.BitVec(name, room.bit_length() + 1)
        up, down = (z3.fpSignedToFP(mode, number, sort) for mode in (z3.RTP(), z3.RTN()))
        solver = z3.Solver()
        solver.add(z3.Not(checker.checker_room_is_exact(number < -room, up, down)))
        if (answer := solver.check()) == z3.sat:
            return Result(
                "refuted", f"{name} cannot hold {solver.model()[number].as_signed_long()}"
            )
        if answer != z3.unsat:
            return Result("inconclusive", f"Z3 gave up: {solver.reason_unknown()}")
    return Result("proved", f"{len(_NUMBERS)} formulas")


@z3_proof(checker.checker_roundings_are_counted, "`roundings`; all lengths and block sizes")
def _roundings(given: Given) -> bool:
    terms, joined = given.integer("terms"), given.integer("joined")
    before, after = exactness.roundings(terms), exactness.roundings(terms + joined)
    return checker.checker_roundings_are_counted(before, joined, after)


@property_test(
    checker.checker_cases_are_exact,
    "the generator's own buffers, in exact arithmetic; every kind of value, scale and precision",
    cases=(60, 150, 3000),
)
def _cases(draw: Draw) -> bool:
    dtype, inputs, accumulator = draw(_DECLARED, "dtype, inputs, accumulator")
    options = Options(input_precision=inputs, accumulator=accumulator, seed=draw(st.integers(0, 9)))
    scope = Scope(draw(st.sampled_from(["matmul", "addmm"]), "op"), dtype, options)
    kinds = ("integers", "cancelling", *values.PRECISE, *values.PATTERNED)
    wish = {
        "k": st.sampled_from([40, 1, 2, 7, 20, 254, 255, 300]),
        "values": st.sampled_from(kinds),
        "scale": st.just("") | st.sampled_from(list(values.SCALES)),
        "right": st.sampled_from(["contiguous", "contiguous", "stepped", "broadcast_rows"]),
        "alias": st.sampled_from(["", "", "", "", "", *ALIASES[1:4]]),
    }
    probe = Product(scope, 2, 1, 2).but(**draw(st.fixed_dictionaries(wish), "product"))
    assume(probe is not None)
    assert probe is not None
    a, b, *bias = (formats.widen(operand) for operand in probe.build().calls[0].values())
    precision = scope.precision
    sums = [precision.accumulator] + [precision.stored] * (probe.values != "cancelling")
    row, column = (list(map(Fraction, line.tolist())) for line in (a[-1], b[:, 0]))
    added = Fraction(bias[0][0]) if bias else Fraction(0)
    return all(
        checker.checker_cases_are_exact(
            row, column, added, _NUMBERS[precision.inputs.name], _NUMBERS[each.name]
        )
        for each in dict.fromkeys(sums)
    )


@property_test(
    checker.checker_cases_are_exact,
    "the buffers of sums, in exact arithmetic; every kind of value, up to 2,100 terms",
    cases=(40, 100, 2000),
)
def _sums(draw: Draw) -> bool:
    dtype, _, accumulator = draw(_DECLARED, "dtype, inputs, accumulator")
    scope = Scope("sum", dtype, Options(accumulator=accumulator, seed=draw(st.integers(0, 9))))
    terms = draw(st.sampled_from([300, 1, 2, 7, 85, 86, 255, 700, 2100]), "terms")
    kind = draw(st.sampled_from(["negative", "integers", "full", *WIDE, *SCALED]), "values")
    probe = Graph(scope, (2, terms), (Move("sum", 1),), values=kind).but()
    assume(probe is not None)
    assert probe is not None
    row = list(map(Fraction, formats.widen(probe.build().calls[0].values()[0])[-1].tolist()))
    sums = [scope.precision.accumulator] + [scope.precision.stored] * (kind not in WIDE)
    return all(
        checker.checker_cases_are_exact(
            row, [Fraction(1)] * terms, Fraction(0), _NUMBERS[dtype], _NUMBERS[each.name]
        )
        for each in dict.fromkeys(sums)
    )


@property_test(checker.checker_accepts_neighbours, "five formats", cases=(100, 200, 4000))
def _neighbours(draw: Draw) -> bool:
    name = draw(st.sampled_from(formats.FLOATS), "format")
    numbers = _NUMBERS[name]
    digits = draw(st.integers(2 ** (numbers.precision - 1), 2**numbers.precision - 1), "digits")
    scale = draw(st.sampled_from([1, -1])) * 2.0 ** (draw(st.integers(-9, 9)) - numbers.precision)
    true = (digits + draw(st.sampled_from([0, 0.25, 0.5, 0.75]), "between")) * scale
    got = (digits + draw(st.integers(-2, 2), "steps")) * scale
    wrong = tolerance.outside_neighbours(np.array(got), np.array(true), formats.FORMATS[name])
    return checker.checker_accepts_neighbours(numbers, true, got, not wrong)


def _truncated(value: Fraction, digits: int, largest: Fraction | None = None) -> Fraction:
    """Toward zero, keeping `digits` digits counted from the top of `largest`."""
    top = abs(largest or value) or Fraction(1)
    exponent = top.numerator.bit_length() - top.denominator.bit_length()
    unit = Fraction(2) ** (exponent - (top < Fraction(2) ** exponent) + 1 - digits)
    return math.trunc(value / unit) * unit


@property_test(
    checker.checker_bound_covers_any_order,
    "aligned truncating adders on any grouping, in exact arithmetic; up to 200 terms",
    cases=(40, 80, 2000),
)
def _bound(draw: Draw) -> bool:
    precision = formats.Precision.declared(*draw(_DECLARED, "dtype, inputs, accumulator"))
    random = np.random.default_rng(draw(st.integers(0, 999), "seed"))
    count = draw(st.sampled_from([200, 1, 3, 30]), "terms")
    a, b = values.rough(random, (2, count))
    if draw(st.booleans(), "every small term is just lost"):
        a, b = np.ones(count), np.full(count, precision.accumulator.epsilon * (1 - 2**-7))
        b[0] = 1
    a, b = (formats.widen(formats.narrow(x, precision.stored.name)) for x in (a, b))
    pairs = [(Fraction(x), Fraction(y)) for x, y in zip(a.tolist(), b.tolist(), strict=True)]
    cut = functools.partial(_truncated, digits=precision.inputs.digits)
    pending: list[Any] = [_truncated(cut(x) * cut(y), precision.sums.digits) for x, y in pairs]
    width, in_order = draw(st.sampled_from([2, 5, 17]), "adder"), draw(st.booleans(), "in order")
    while len(pending) > 1:
        block, pending = pending[:width], pending[width:]
        digits, largest = precision.accumulator.digits, max(map(abs, block))
        total = _truncated(sum(_truncated(x, digits, largest) for x in block) + Fraction(0), digits)
        pending.insert(0 if in_order else int(random.integers(len(pending) + 1)), total)
    bound = float(tolerance.error_bound(np.sum(abs(a * b)), count, precision))
    computed = _truncated(pending[0], precision.stored.digits)
    return checker.checker_bound_covers_any_order(
        Fraction(sum(x * y for x, y in pairs)), computed, bound
    )

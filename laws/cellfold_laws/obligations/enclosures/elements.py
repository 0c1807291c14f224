"""Right kernels for the rules that work element by element, or only move and choose elements."""

import math
import operator
from typing import Any

import numpy as np

from cellfold_laws.obligations.enclosures.machine import EVERY, LOG2_E, Machine, kernels
from cellfold_spec.arithmetic import Wrapping
from cellfold_spec.enclosures import (
    choices,
    elementwise,
    functions,
    indexing,
    integers,
    laws,
    ranking,
    rounding,
)
from cellfold_spec.enclosures.intervals import Enclosure, exactly

Results = list[tuple[Enclosure, Any]]


@kernels(
    laws.enclosure_of_rounding, "to nearest, toward zero and flushed, over the whole range", 40
)
def _rounding(m: Machine) -> Results:
    how, numbers = m.how, m.how.stored
    top = min(numbers.max_exponent, 1000)
    scales = [0, 0, 1 - top, -top - 3, -top - numbers.precision, top, top + 1]
    values = [math.ldexp(m.random.uniform(-2, 2), m.random.choice(scales)) for _ in range(16)]
    x, nearest = exactly(values), [numbers.narrow(it) for it in values]
    flushed = [0.0 if abs(it) < rounding.smallest(how.wide) else it for it in nearest]
    inward = [
        near if abs(near) <= abs(it) else numbers.narrow(it * (1 - 2.0**-numbers.precision))
        for it, near in zip(values, nearest, strict=True)
    ]
    step, conversion = rounding.rounded(x, how), rounding.converted(x, how)
    return [
        *((it, each) for it in (step, conversion) for each in (values, nearest, flushed)),
        (rounding.written(conversion, numbers), nearest),
        (rounding.written(step, numbers), inward),
    ]


@kernels(laws.enclosure_of_arithmetic, "intervals, infinities, NaN and the ends of the range", 60)
def _arithmetic(m: Machine) -> Results:
    how, wide = m.how, m.how.wide
    a, b = m.values(8, EVERY), m.values(8, EVERY)
    x, y = m.around(a), m.around(b)
    p, q, r, (scale,) = m.values(8), m.values(8), m.values(8), m.values(1)
    q = [-it for it in p] if m.toss() else q
    both = elementwise.add(exactly(p), exactly(q), how)
    regrouped = [wide.add(i, wide.add(j, k)) for i, j, k in zip(p, q, r, strict=True)]
    spread = [
        wide.multiply_add(i, scale, wide.multiply(j, scale)) for i, j in zip(p, q, strict=True)
    ]
    return [
        (elementwise.add(x, y, how), list(map(m.add, a, b))),
        (elementwise.subtract(x, y, how), [m.add(i, -j) for i, j in zip(a, b, strict=True)]),
        (elementwise.multiply(x, y, how), list(map(m.multiply, a, b))),
        (elementwise.square(x, how), list(map(m.multiply, a, a))),
        (elementwise.divide(x, y, how), list(map(m.divide, a, b))),
        (elementwise.add(both, exactly(r), how), regrouped),
        (elementwise.multiply(both, exactly(scale), how), spread),
    ]


def _real(function: Any, *operands: float) -> float:
    """The C library's value, which shares no code with NumPy's vector loops."""
    try:
        return float(function(*operands))
    except (ValueError, ZeroDivisionError):
        return math.nan


@kernels(laws.enclosure_of_functions, "every function, at three units from its true value", 30)
def _functions(m: Machine) -> Results:
    how, values = m.how, [it for it in m.values(6, ["rough", "rough", "offset"]) if it]
    x = m.around(values)

    def each(function: Any) -> list[float]:
        return [m.store(m.inexact(_real(function, it))) for it in values]

    found = [
        (functions.monotone(name, x, how), each(getattr(math, name, lambda it: 1 / math.sqrt(it))))
        for name in functions.MONOTONE
    ]
    base_two = [m.store(m.exp(m.multiply(it, how.wide.narrow(LOG2_E)), True)) for it in values]
    exponent = m.random.choice([3.0, -2.0, 1.5, -0.25])
    return [
        *found,
        (functions.exp(x, how), [m.store(m.exp(it)) for it in values]),
        (functions.exp(x, how), base_two),
        (functions.sigmoid(x, how), [m.divide(1, m.add(1, m.store(m.exp(-it)))) for it in values]),
        (functions.cosh(x, how), each(math.cosh)),
        (functions.wave(x, how, np.sin), each(math.sin)),
        (functions.wave(x, how, np.cos), each(math.cos)),
        (functions.stepped(x, np.floor), list(map(math.floor, values))),
        (functions.power(x, exactly(exponent), how), each(lambda it: math.pow(it, exponent))),
        (functions.whole_power(x, 3, how), [m.multiply(it, m.multiply(it, it)) for it in values]),
    ]


@kernels(laws.enclosure_of_choices, "intervals that touch and overlap, infinities and NaN", 40)
def _choices(m: Machine) -> Results:
    a, b = (np.array(m.values(12, ["grid", "special"])) for _ in range(2))
    x, y = m.around(a), m.around(b)
    less, nan = choices.less(x, y), choices.is_nan(x)
    return [
        (less, a < b),
        (choices.less_or_equal(x, y), a <= b),
        (choices.opposite(choices.equal(x, y)), a != b),
        (choices.either(less, nan), (a < b) | np.isnan(a)),
        (choices.is_nonzero(x), a != 0),
        (choices.where(less, y, elementwise.negative(x)), np.where(a < b, b, -a)),
        (choices.extreme(x, y, np.maximum), np.maximum(a, b)),
        (choices.extreme_number(x, y, np.minimum), np.fmin(a, b)),
    ]


@kernels(laws.enclosure_of_ranking, "ties broken at random, intervals and NaN; 7 keys", 40)
def _ranking(m: Machine) -> Results:
    values = m.values(7, ["grid", "special", "rough"])
    x = m.around(values)
    order = sorted(
        range(7), key=lambda i: (math.isnan(values[i]), np.nan_to_num(values[i]), m.random.random())
    )
    ascending, top = ranking.in_order(x), ranking.extreme(x, (0,), np.maximum)
    mixed = m.random.sample(order[4:], 3)
    largest = ranking.in_any_order(ascending.moved(lambda it: it[4:]))
    return [
        (ascending, [values[i] for i in order]),
        (ranking.order_of(x), order),
        (top, values[order[-1]]),
        (ranking.index_of(x, top), order[-1]),
        (largest, [values[i] for i in mixed]),
        (ranking.running_extreme(x, 0, np.minimum), np.minimum.accumulate(values)),
    ]


@kernels(laws.enclosure_of_indexing, "8 repeated and undecided indices into 5 places", 40)
def _indexing(m: Machine) -> Results:
    table, sent = m.values(5, EVERY), m.values(8, EVERY)
    index = np.array(m.random.choices(range(5), k=8))
    doubt = np.array(m.random.choices([0, 0, 0, 1], k=16)).reshape(2, 8)
    places = Enclosure(np.maximum(index - doubt[0], 0), np.minimum(index + doubt[1], 4))
    x, source = m.around(table), m.around(sent)
    cells = [[table[cell], *(sent[i] for i in np.flatnonzero(index == cell))] for cell in range(5)]
    last = [m.random.choice(cell[1:] or cell) for cell in cells]
    in_place = m.how.in_place.accumulator
    totals = [m.fold(list(map(in_place.narrow, cell)), in_place.add) for cell in cells]
    return [
        (indexing.gathered(x, places), [table[i] for i in index]),
        (indexing.overwritten(x, places, source), last),
        (indexing.added_into(x, places, source, m.how), totals),
        (indexing.extreme_into(x, exactly(index), source, np.maximum), list(map(np.max, cells))),
    ]


@kernels(laws.enclosure_of_integers, "8 to 64 bits, at their limits", 30)
def _integers(m: Machine) -> Results:
    bits, result_bits = m.random.choice([(8, 8), (8, 32), (32, 32), (30, 64), (64, 64)])
    least, most = -(2 ** (bits - 1)), 2 ** (bits - 1) - 1
    a, b = (
        [m.random.choice([least, most, m.random.randint(least, most)]) for _ in range(9)]
        for _ in "ab"
    )
    product = integers.bilinear(np.array(a), np.array(b), np.matmul)
    limits = -(2 ** (result_bits - 1)), 2 ** (result_bits - 1) - 1
    total = sum(map(operator.mul, a, b))
    values = m.values(8, ["rough", "offset"])
    truncated = [Wrapping(8).narrow(int(it)) for it in values]
    return [
        (integers.wrapped(product, *limits), Wrapping(result_bits).narrow(total)),
        (integers.as_reals(exactly(a)), a),
        (integers.from_reals(m.around(values), -128, 127), truncated),
    ]

"""Right kernels for softmax, attention and the norms."""

import functools
import math
from typing import NamedTuple

from cellfold_laws.obligations.enclosures.elements import Results
from cellfold_laws.obligations.enclosures.machine import LOG2_E, Machine, kernels
from cellfold_spec.enclosures import elementwise, functions, laws, norms, products, softmax, sums
from cellfold_spec.enclosures.intervals import exactly


class _Keys(NamedTuple):
    """Some keys' maximum, and their sums of weights and of weighted values relative to it."""

    top: float
    total: float
    weighted: float


def _stepwise(m: Machine) -> Results:
    """Softmax that stores every step, on scores so far apart that their gaps are rounded."""
    store = m.how.stored.narrow
    scores = [store(m.random.gauss(mean, 1)) for mean in (0, -8, -40, -60)]
    weights = [store(m.exp(store(m.how.wide.add(it, -max(scores))))) for it in scores]
    total = store(m.fold(weights, m.how.accumulator.add))
    return [(softmax.softmax(exactly(scores), (0,), m.how), [m.divide(w, total) for w in weights])]


@kernels(laws.enclosure_of_softmax, "up to 24 keys, one by one and in random trees", 60)
def _softmax(m: Machine) -> Results:
    how, wide, count = m.how, m.how.wide, m.random.choice([1, 2, 5, 24])
    scores, values = m.values(count, ["rough", "grid", "offset", "equal"]), m.values(count)
    offset = m.random.choice([0, 0, 3000])
    scores = [how.stored.narrow(it + offset) for it in scores]
    scores = [m.random.choice([it] * 6 + [-math.inf, -200.0]) for it in scores[1:]] + scores[:1]
    scores = sorted(scores) if m.toss() else scores
    base_two, factor = m.toss(), wide.narrow(LOG2_E)

    def weight(score: float, top: float) -> float:
        if score in (-math.inf, top):
            return float(score > -math.inf)
        if base_two:
            return m.exp(wide.multiply_add(score, factor, -wide.multiply(top, factor)), True)
        return m.exp(wide.add(score, -top))

    def merge(a: _Keys, b: _Keys) -> _Keys:
        top = max(a.top, b.top)
        p, q, add = weight(a.top, top), weight(b.top, top), how.accumulator.add
        total = add(wide.multiply(a.total, p), wide.multiply(b.total, q))
        return _Keys(top, total, add(wide.multiply(a.weighted, p), wide.multiply(b.weighted, q)))

    keys = m.fold([_Keys(s, 1.0, v) for s, v in zip(scores, values, strict=True)], merge)
    shares = [m.divide(m.store(weight(it, keys.top)), m.store(keys.total)) for it in scores]
    logarithm = wide.add(keys.top, m.log(keys.total))
    attended = m.store(m.quotient(keys.weighted, keys.total))

    x = m.around(scores)
    weights = functions.exp(softmax.below_maximum(x, (0,), how), how)
    total, whole = sums.total(weights, (0,), how), softmax.softmax(x, (0,), how)
    return [
        (whole, shares),
        *_stepwise(m),
        (whole, [m.store(m.exp(wide.add(it, -logarithm))) for it in scores]),
        (elementwise.divide(weights, total, how), shares),
        (softmax.log_sum_exp(x, (0,), how), m.store(logarithm)),
        (softmax.running_log_sum_exp(x, 0, how).moved(lambda it: it[-1]), m.store(logarithm)),
        (softmax.log_softmax(x, (0,), how), [m.add(it, -m.store(logarithm)) for it in scores]),
        (products.matmul(whole, exactly(values), how), attended),
        (elementwise.divide(products.matmul(weights, exactly(values), how), total, how), attended),
    ]


class _Moments(NamedTuple):
    size: int
    mean: float
    squares: float


def _merged(m: Machine, a: _Moments, b: _Moments) -> _Moments:
    """Chan's formula, of which Welford's is the case of one new element."""
    wide, add, size = m.how.wide, m.how.accumulator.add, a.size + b.size
    gap, part = wide.add(b.mean, -a.mean), m.quotient(b.size, size)
    between = wide.multiply(wide.multiply(gap, gap), wide.multiply(a.size, part))
    return _Moments(
        size, add(a.mean, wide.multiply(gap, part)), add(add(a.squares, b.squares), between)
    )


@kernels(laws.enclosure_of_norms, "up to 32 elements, with offsets of 100 and more", 50)
def _norms(m: Machine) -> Results:
    how, wide, count = m.how, m.how.wide, m.random.choice([2, 3, 8, 32])
    values, (weight, bias) = (
        m.values(count, ["rough", "offset", "offset", "equal", "sparse"]),
        m.values(2),
    )
    if m.toss():
        moments = [_Moments(1, it, 0.0) for it in values]
        _, mean, squares = m.fold(moments, functools.partial(_merged, m))
    else:
        mean = m.store(m.quotient(m.total(values), count))
        squares = m.total([m.multiply(gap := m.add(it, -mean), gap) for it in values])
    variance = m.store(m.quotient(squares, count))
    scale = m.store(m.inexact(1 / math.sqrt(m.add(variance, wide.narrow(1e-5)))))
    factor = wide.multiply(scale, weight)
    shift = wide.multiply_add(-mean, factor, bias)

    x = m.around(values)
    middle, spread = norms.moments(x, (0,), how.inside)
    inverse = norms.inverse_deviation(spread, 1e-5, how.inside)
    result = norms.normalised(x, middle, inverse, exactly(weight), exactly(bias), how)
    stepwise = [
        m.add(m.multiply(m.multiply(m.add(it, -mean), scale), weight), bias) for it in values
    ]
    return [
        (middle, mean),
        (spread, variance),
        (norms.variance(x, (0,), 1, how), m.store(m.quotient(squares, count - 1))),
        (result, stepwise),
        (result, [m.store(wide.multiply_add(it, factor, shift)) for it in values]),
    ]

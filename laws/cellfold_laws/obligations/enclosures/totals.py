"""Right kernels for sums, products and windows."""

import itertools
import math
from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
from hypothesis import strategies as st

from cellfold_laws.obligations import property_test
from cellfold_laws.obligations.enclosures.elements import Results
from cellfold_laws.obligations.enclosures.machine import ARITHMETICS, EVERY, Machine, kernels
from cellfold_laws.provers.sampling import Draw
from cellfold_spec.arithmetic import Format
from cellfold_spec.enclosures import elementwise, laws, products, rounding, softmax, sums, windows
from cellfold_spec.enclosures.intervals import exactly


def running_mean(m: Machine, values: list[float]) -> float:
    mean, numbers = 0.0, m.how.accumulator
    for count, value in enumerate(values, 1):
        mean = numbers.add(mean, m.quotient(m.how.wide.add(value, -mean), count))
    return mean


@kernels(laws.enclosure_of_sums, "up to 64 terms, in order and in random trees", 50)
def _sums(m: Machine) -> Results:
    how, count = m.how, m.random.choice([1, 2, 3, 8, 33, 64])
    values, finite = m.values(count, EVERY), m.values(count)
    x, factors = m.around(values), values[:6]
    scan = sums.summed(x.moved(lambda it: it[:6]), np.cumsum, how)
    product = sums.multiplied(x.moved(lambda it: it[:6]), np.prod, len(factors), how)
    grid = m.values(16, ["grid"])
    by_hand = elementwise.divide(sums.total(exactly(grid), (0,), how), exactly(16.0), how)
    return [
        (sums.total(x, (0,), how), m.store(m.total(values))),
        (scan, [m.store(m.total(values[:end])) for end in range(1, len(factors) + 1)]),
        (product, m.store(m.fold(factors, how.accumulator.multiply))),
        (sums.mean(x, (0,), how), m.store(m.quotient(m.total(values), count))),
        (sums.mean(exactly(finite), (0,), how), m.store(running_mean(m, finite))),
        (by_hand, m.store(running_mean(m, grid))),
    ]


def dot(m: Machine, a: list[float], b: list[float], start: float = 0.0) -> float:
    """Fused and in order, or with each product rounded and the sum in any order."""
    if m.toss():
        return m.total([start, *map(m.multiply, a, b)])
    total = m.how.accumulator.narrow(start)
    for p, q in zip(a, b, strict=True):
        total = m.how.accumulator.multiply_add(p, q, total)
    return total


@kernels(laws.enclosure_of_products, "up to 40 terms, with operands cut to tf32 too", 60)
def _products(m: Machine) -> Results:
    how, count = m.how, m.random.choice([1, 2, 5, 40])
    a, b = m.values(count, EVERY), m.values(count, EVERY)
    p, q, (bias, scale) = (
        m.values(count, ["grid"]),
        m.values(count, ["grid"]),
        m.values(2, ["rough"]),
    )
    p, q = (p + p, q + [-it for it in q]) if m.toss() else (p, q)
    exact, short = products.matmul(exactly(p), exactly(q), how), Format(11, how.wide.max_exponent)
    cut = products.matmul(exactly(a), exactly(b), replace(how, operands=short))
    near = [bias, -how.stored.narrow(bias * 1.02)]
    stored = m.total([how.stored.multiply(it, scale) for it in near])
    scaled_first = dot(m, [m.multiply(it, scale) for it in p], q)
    return [
        (products.matmul(m.around(a), m.around(b), how), m.store(dot(m, a, b))),
        (cut, m.store(dot(m, list(map(short.narrow, a)), list(map(short.narrow, b))))),
        (products.matmul(exactly(near), exactly([scale] * 2), how), stored),
        (elementwise.add(exact, exactly(bias), how), m.store(dot(m, p, q, bias))),
        (elementwise.multiply(exact, exactly(scale), how), m.store(scaled_first)),
    ]


def _array(m: Machine, shape: tuple[int, ...]) -> Any:
    return np.reshape(m.values(math.prod(shape), ["grid", "rough"]), shape)


@kernels(laws.enclosure_of_windows, "two dimensions; strided, padded, dilated and grouped", 16)
def _windows(m: Machine) -> Results:
    how, groups = m.how, m.random.choice([1, 2])
    taps, stride, dilation = ([m.random.randint(1, 2) for _ in "yx"] for _ in range(3))
    padding, extents = [m.random.randint(0, 1) for _ in "yx"], (3, 4)
    geometry = list(zip(extents, taps, stride, padding, dilation, strict=True))
    places = [(n + 2 * pad - gap * (k - 1) - 1) // step + 1 for n, k, step, pad, gap in geometry]
    shapes = (1, 2, *extents), (2, 2 // groups, *taps), (1, 2, *places)
    arrays = [_array(m, shape) for shape in shapes]
    meetings = []
    for f, c, *rest in itertools.product(*map(range, (*shapes[1], *places))):
        tap, place = rest[:2], rest[2:]
        read = [p * g[2] + t * g[4] - g[3] for p, t, g in zip(place, tap, geometry, strict=True)]
        if all(0 <= it < extent for it, extent in zip(read, extents, strict=True)):
            meetings.append(((0, f * groups // 2 + c, *read), (f, c, *tap), (0, f, *place)))

    def by_definition(sought: int, i: int, j: int) -> list[float]:
        terms = defaultdict(list)
        for at in meetings:
            terms[at[sought]].append(m.multiply(arrays[i][at[i]].item(), arrays[j][at[j]].item()))
        return [m.store(m.total(terms[cell])) for cell in np.ndindex(shapes[sought])]

    shape = windows.Convolution(*shapes, stride, padding, dilation, groups)
    found: Results = [
        (
            products.bilinear(exactly(arrays[i]), exactly(arrays[j]), find, how),
            by_definition(k, i, j),
        )
        for find, k, i, j in (
            (shape.find_result, 2, 0, 1),
            (shape.find_image, 0, 2, 1),
            (shape.find_weight, 1, 0, 2),
        )
    ]
    tables = [
        windows.sliding(g[0], count, *g[1:]) for g, count in zip(geometry, places, strict=True)
    ]
    seen = [
        [arrays[0][at[0]].item() for at in meetings if at[2] == (0, 0, *place) and at[1][1] == 0]
        for place in np.ndindex(*places)
    ]
    plane, size = m.around(arrays[0][0, 0]), float(math.prod(taps))
    return [
        *found,
        (windows.max_pool(plane, tables), [max(it, default=-math.inf) for it in seen]),
        (
            windows.average_pool(plane, tables, size, how),
            [m.divide(m.total(it), size) for it in seen],
        ),
    ]


@property_test(laws.enclosure_is_tight, "up to 8,192 terms, in four formats", cases=(12, 24, 400))
def _tight(draw: Draw) -> bool:
    how = ARITHMETICS[draw(st.sampled_from(list(ARITHMETICS)[:4]), "arithmetic")]
    count = draw(st.sampled_from([8192, 4096, 16]), "terms")
    random = np.random.default_rng(draw(st.integers(0, 999), "seed"))
    a, b = random.integers(-8, 9, (2, count)) / 4
    a, b = np.concatenate([a, -a, [3.0]]), np.concatenate([b, b, [0.5]])
    scores = np.concatenate([np.zeros(count), random.uniform(-300, -60, count)])
    with np.errstate(all="ignore"):
        weights = softmax.softmax(exactly(scores), (0,), how).moved(lambda it: it[:2])
        allowed = 100 * rounding.unit(how.wide) + 4 * how.narrowing
        return (
            laws.enclosure_is_tight(products.matmul(exactly(b), exactly(a), how), [1.5], 0)
            and laws.enclosure_is_tight(sums.total(exactly(a), (0,), how), [3.0], 0)
            and laws.enclosure_is_tight(weights, [1 / count] * 2, 2 * allowed)
        )

"""A right kernel's arithmetic. Each step is done exactly, on fractions, and then rounded."""

import decimal
import functools
import math
import random
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, TypeVar

import numpy as np
from hypothesis import strategies as st

from cellfold_laws.obligations import Law, property_test
from cellfold_laws.provers.sampling import Draw
from cellfold_spec.arithmetic import Format
from cellfold_spec.enclosures.intervals import Enclosure, exactly
from cellfold_spec.enclosures.rounding import FLOAT32, FLOAT64, Arithmetic

T = TypeVar("T")

_HALF, _BRAIN = Format(11, 15), Format(8, 127)

ARITHMETICS = {
    "float32": Arithmetic(),
    "float16": Arithmetic(stored=_HALF, bounded=_HALF),
    "bfloat16": Arithmetic(stored=_BRAIN, bounded=_BRAIN),
    "float64": Arithmetic(FLOAT64, FLOAT64, FLOAT64, FLOAT64, FLOAT64),
    "float32, bfloat16 accumulator": Arithmetic(accumulator=_BRAIN),
    "float32, bfloat16 intermediates": Arithmetic(_BRAIN, _BRAIN, FLOAT32, FLOAT32, _BRAIN),
}

LOG2_E = math.log2(math.e)
FINITE = ("rough", "grid", "equal", "offset", "sparse", "lost")
EVERY = (*FINITE, "special", "tiny", "huge")

_DIGITS = decimal.Context(prec=40, traps=[])


class Machine:
    """One kernel: its formats, and whether it stores its intermediates or keeps them wide."""

    def __init__(self, how: Arithmetic, seed: int) -> None:
        self.how, self.random = how, random.Random(seed)
        self.narrow = self.toss()
        self._bias = self.random.choice([-1, 1])

    def toss(self) -> bool:
        return self.random.random() < 0.5

    def values(self, count: int, kinds: Sequence[str] = FINITE) -> list[float]:
        """Numbers of the stored format, all of one kind."""
        draw, numbers = self.random, self.how.stored
        common, unit = draw.uniform(1, 2), 2.0**-self.how.accumulator.precision
        make: Callable[[int], float] = {
            "rough": lambda _: draw.gauss(0, 2),
            "grid": lambda _: draw.randint(-8, 8) / 4,
            "equal": lambda _: common,
            "offset": lambda _: draw.gauss(100 * common, 1),
            "sparse": lambda _: draw.gauss(0, 2) * (draw.random() < 0.3),
            "lost": lambda place: unit * 0.99 if place else 1.0,
            "special": lambda _: draw.choice([math.inf, -math.inf, math.nan, 0, *[common, -1] * 4]),
            "tiny": lambda _: (
                draw.gauss(0, 2) * 2.0 ** -(numbers.max_exponent // draw.randint(1, 2))
            ),
            "huge": lambda _: (
                draw.uniform(-1.9, 1.9) * 2.0 ** (numbers.max_exponent // draw.randint(1, 2))
            ),
        }[draw.choice(kinds)]
        return [numbers.narrow(float(make(place))) for place in range(count)]

    def around(self, values: Any) -> Enclosure:
        """An enclosure of some values: often just them, and otherwise mostly at an end."""
        x, width = exactly(np.array(values, float)), self.random.choice([0, 0, 1e-6, 0.1, 3])
        if not width:
            return x
        sides = np.reshape(self.random.choices([0.0, 1.0, 0.5], k=x.low.size), x.shape)
        return Enclosure(x.low - width * sides, x.low + width * (1 - sides), x.nan)

    def store(self, x: float) -> float:
        return self.how.stored.narrow(x) if self.narrow else x

    def add(self, a: float, b: float) -> float:
        return self.store(self.how.wide.add(a, b))

    def multiply(self, a: float, b: float) -> float:
        return self.store(self.how.wide.multiply(a, b))

    def quotient(self, a: float, b: float) -> float:
        if b == 0 or not (math.isfinite(a) and math.isfinite(b)):
            return float(np.divide(a, b))
        return self.how.wide.round(Fraction(a) / Fraction(b))

    def divide(self, a: float, b: float) -> float:
        if self.toss():
            return self.store(self.quotient(a, b))
        inverse = self.quotient(1.0, b)
        stored = self.store(inverse)
        return self.multiply(a, stored if math.isfinite(stored) else inverse)

    def fold(self, terms: Sequence[T], combine: Callable[[T, T], T]) -> T:
        """From the left, or in a random order and grouping."""
        pending = list(terms)
        if self.toss():
            return functools.reduce(combine, pending)
        while len(pending) > 1:
            self.random.shuffle(pending)
            pending.append(combine(pending.pop(), pending.pop()))
        return pending[0]

    def total(self, terms: Sequence[float]) -> float:
        numbers = self.how.accumulator
        return self.fold([numbers.narrow(term) for term in terms] or [0.0], numbers.add)

    def inexact(self, value: float) -> float:
        """A function's value, as far out as is allowed, and always to the same side."""
        if not math.isfinite(value) or value == 0:
            return value
        last_place = Fraction(2) ** (math.frexp(value)[1] - self.how.wide.precision)
        return self.how.wide.round(
            Fraction(value) + self._bias * int(self.how.ulps - 1) * last_place
        )

    def exp(self, x: float, base_two: bool = False) -> float:
        """`exp(x)`, or `2 ** x`."""
        exponent = _DIGITS.multiply(decimal.Decimal(x), _DIGITS.ln(2) if base_two else 1)
        return self.inexact(float(_DIGITS.exp(exponent))) if x else 1.0

    def log(self, x: float) -> float:
        return self.inexact(float(_DIGITS.ln(decimal.Decimal(x))))


Kernel = Callable[[Machine], list[tuple[Enclosure, Any]]]


def kernels(law: Law, scope: str, cases: int) -> Callable[[Kernel], Kernel]:
    """Registers a function that computes on a machine, and gives each result with its enclosure."""

    def register(kernel: Kernel) -> Kernel:
        @property_test(law, f"{scope}; six arithmetics", cases=(cases // 2, cases, 30 * cases))
        def _(draw: Draw) -> bool:
            how = ARITHMETICS[draw(st.sampled_from(list(ARITHMETICS)), "arithmetic")]
            with np.errstate(all="ignore"):
                return law(kernel(Machine(how, draw(st.integers(0, 2**32), "seed"))))

        return kernel

    return register

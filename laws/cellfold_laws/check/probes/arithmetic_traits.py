"""Experiments that describe a product's arithmetic where sound kernels differ. None can fail."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cellfold_laws.check.cases import Case
from cellfold_laws.check.formats import Array, Format, narrow, widen
from cellfold_laws.check.layouts import lay_out
from cellfold_laws.check.probes.probe import Kind, Probe, Scope
from cellfold_laws.check.probes.product import Product
from cellfold_laws.check.probes.product_calls import assemble

Rows = Sequence[Sequence[float]]


@dataclass(frozen=True)
class Experiment:
    """Rows to multiply by one column, and how to read the resulting column."""

    setup: Callable[[Format], tuple[Rows, Sequence[float]]]
    read: Callable[[Format, list[float]], str]


def _fused(f: Format) -> tuple[Rows, Sequence[float]]:
    x = 2.0 ** -((f.digits + 1) // 2)
    return [[-1, 1 + x, 0], [0, 1 + x, -1]], [1 + 2 * x, 1 + x, 1 + 2 * x]


def _digits(kept: list[bool]) -> int:
    return 1 + (kept.index(False) if False in kept else len(kept))


def _sums(f: Format) -> tuple[Rows, Sequence[float]]:
    """Each row is `big + small - big` in one of three orders, with more and more digits between."""
    big = min(f.high, 40)
    gaps = range(1, min(big - f.low, 66))
    terms = [(2.0**big, 2.0 ** (big - gap), -(2.0**big)) for gap in gaps]
    return [row[turn:] + row[:turn] for row in terms for turn in range(3)], [1, 1, 1]


def _read_sums(f: Format, cells: list[float]) -> str:
    kept = [all(cells[i : i + 3]) for i in range(0, len(cells), 3)]
    return f"{'at least ' * all(kept)}{_digits(kept)} digits"


def _read_rounding(f: Format, cells: list[float]) -> str:
    away = cells[0] > 1, cells[1] < -1
    return {(True, True): "to nearest", (False, False): "truncates"}.get(away, "directed")


EXPERIMENTS = {
    "products": Experiment(
        _fused, lambda f, cells: "fused (not rounded)" if any(cells) else "rounded before adding"
    ),
    "input precision": Experiment(
        lambda f: ([[1 + 2.0**-i] for i in range(1, f.digits)], [1]),
        lambda f, cells: f"{_digits([c == 1 + 2.0**-i for i, c in enumerate(cells, 1)])} digits",
    ),
    "partial sums": Experiment(_sums, _read_sums),
    "rounding": Experiment(
        lambda f: ([[s, s * 0.75 * f.epsilon] for s in (1, -1)], [1, 1]), _read_rounding
    ),
    "subnormal inputs": Experiment(
        lambda f: ([[2.0 ** (f.low - 1)]], [4]), lambda f, cells: "kept" if cells[0] else "flushed"
    ),
    "subnormal results": Experiment(
        lambda f: ([[2.0**f.low]], [0.5]), lambda f, cells: "kept" if cells[0] else "flushed"
    ),
    "a sum of -0.0": Experiment(lambda f: ([[-1, -1]], [0, 0]), lambda f, cells: repr(cells[0])),
    "a partial sum that overflows": Experiment(
        lambda f: ([[2.0**f.high, 2.0**f.high, -(2.0**f.high)]], [1, 1, 1]),
        lambda f, cells: "is avoided" if math.isfinite(cells[0]) else f"gives {cells[0]}",
    ),
}


@dataclass(frozen=True)
class Trait:
    scope: Scope
    name: str
    host: Product
    law = "no_crash"
    tells = frozenset[Kind]()

    @property
    def op(self) -> str:
        return self.scope.op

    @property
    def size(self) -> tuple[int, int, int, int]:
        return self.host.size

    def build(self) -> Case:
        rows, column = EXPERIMENTS[self.name].setup(self.scope.precision.stored)
        a, b = (np.zeros(shape) for shape in self.host.shapes)
        a[..., : len(rows), : len(column)], b[..., : len(column), 0] = rows, column
        operands = (a, b, np.zeros(self.host.n))[: 2 + (self.op == "addmm")]
        laid = [
            lay_out(narrow(x, self.scope.dtype), "contiguous", i) for i, x in enumerate(operands)
        ]
        call = assemble(self.host, [buffer for buffer, _ in laid], [view for _, view in laid])
        return Case(self.op, self.law, (replace(call, rule="free"),), self.name)

    def plainer(self) -> Iterator[Probe]:
        yield self.host

    def smaller(self) -> Iterator[Probe]:
        yield from ()


def measurements(scope: Scope) -> Iterator[Trait]:
    for name, experiment in EXPERIMENTS.items() if not scope.precision.integral else ():
        rows, column = experiment.setup(scope.precision.stored)
        host = Product(scope, max(len(rows), 2), len(column), 2).but()
        if host and not host.vectors and host.m >= len(rows) and host.k >= len(column):
            yield Trait(scope, name, host)


def read(name: str, stored: Format, result: Array) -> str:
    experiment = EXPERIMENTS[name]
    count = len(experiment.setup(stored)[0])
    return experiment.read(stored, widen(result).reshape(-1, result.shape[-1])[:count, 0].tolist())

"""Fusion as a whole: on generated functions, and on those that invite a mistake."""

import random
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

import cellfold as cf
from cellfold.ir.buffer_program import Blocks
from cellfold.program import Lowered
from cellfold_laws.generators.chains import Chain
from cellfold_laws.generators.functions import functions
from cellfold_laws.obligations import obligation, property_test
from cellfold_laws.obligations.common.comparisons import Comparison, sweep
from cellfold_laws.obligations.common.seeded import Note, seeded_sweep
from cellfold_laws.provers.claims import Result
from cellfold_laws.provers.sampling import Draw
from cellfold_laws.validation import validate
from cellfold_laws.validation.concrete import spec_results
from cellfold_spec import fusion as spec
from cellfold_spec.law import assume

_CHAINS = "generated chains of up to 9 maps, views, folds and products"


def _fused(function: Any) -> Lowered:
    return cf.bufferize(cf.trace(function, *function.inputs), fusion=True)


def _means_the_same(function: Any) -> bool:
    lowered = _fused(function)
    meanings = (spec_results(form, function.inputs) for form in (lowered.source, lowered))
    return spec.fusion_keeps_bits(*meanings) and validate(lowered.source, lowered).ok


@property_test(
    spec.fusion_keeps_bits,
    "generated functions of up to 8 operations, in float32; each also validated",
    (5, 10, 500),
)
def _(draw: Draw) -> bool:
    return _means_the_same(draw(functions(), "function"))


@seeded_sweep(
    spec.fusion_keeps_bits,
    f"{_CHAINS}, in float32, float16 and int32; each also validated",
    (10, 25, 1000),
)
def _(rng: random.Random, note: Note) -> bool:
    dtype = rng.choice(("float32", "float16", "int32"))
    note(function := Chain(rng.getrandbits(32), (1, 2, 3, 4), 40, dtype))
    return _means_the_same(function)


@seeded_sweep(
    spec.fused_programs_run_as_defined,
    f"{_CHAINS} that have blocks, in float32; inline, threads and processes",
    (3, 4, 300),
)
def _(rng: random.Random, note: Note) -> bool:
    note(function := Chain(rng.getrandbits(32), (2, 3, 5, 7), 80, "float32"))
    lowered = _fused(function)
    assume(any(isinstance(it, Blocks) for it in lowered.instructions))
    meaning = spec_results(lowered, function.inputs)

    def holds(engine: str, workers: int) -> bool:
        note(engine)
        with cf.context(engine=engine, workers=workers, always_split=workers > 1):
            results: Sequence[Any] = lowered(*function.inputs)
        return spec.fused_programs_run_as_defined(meaning, [np.array(it) for it in results])

    return holds("inline", 1) and holds("threads", 3) and holds("processes", 2)


def _rows(x: Any) -> Any:
    return cf.sum(x, 1, keepdims=True)


def hazards() -> Iterator[Callable[[Any], Any]]:
    """Functions of a square matrix. A `concat` makes a buffer that may be written over."""

    def stored(x: Any) -> Any:
        return cf.concat([x[:1], x[1:]], 0)

    yield lambda x: x - _rows(x).T  # A value is read across rows,
    yield lambda x: x - _rows(x)[::-1]
    yield lambda x: (y := x @ x) + y.T  # or by a transposed reader,
    yield lambda x: (y := x @ x)[1:] - y[:-1]  # or by a shifted one.
    yield lambda x: (y := stored(x)) - _rows(y)  # A root may be in place,
    yield lambda x: (y := stored(x)) - _rows(y.T)  # but not here,
    yield lambda x: (y := stored(x))[:, ::-1] - _rows(y)  # nor here.
    yield lambda x: _rows((y := x * x - x) - y[:, ::-1] + _rows(y)) * x
    yield lambda x: _rows(z := (y := x * x - x) - y[:, ::-1]) * z  # Scratch is read backwards,
    yield lambda x: _rows(z := (y := x * x - x) * 2) * z * y  # or is needed later.
    yield lambda x: (_rows(y := x * x) + x, cf.max(y, 1))  # A producer is shared,
    yield lambda x: (y := _rows(x), x / y)  # or is a result.
    yield lambda x: cf.softmax((h := x.astype("float16")) @ h * 3 + h)  # Each rounding must stay.
    yield lambda x: (x[::-1, 1::2] - x.T[:, ::2]).T[::-1] / x[::2]
    yield lambda x: cf.reshape(x.T * 2, (x.size,))[1:-1] - 1  # A digit would carry.
    yield lambda x: (y := x + 1) - y.T * y


@obligation(
    spec.fusion_avoids_known_hazards,
    "z3",
    "all input values of 16 programs, on matrices of side {sides}",
    sides=((4,), (4, 1000), (2, 4, 126, 1000, 4098)),
)
def _(seed: int, sides: Sequence[int]) -> Result:
    examples = [np.broadcast_to(np.float32(0), (side, side)) for side in sides]
    sources = [cf.trace(function, x) for x in examples for function in hazards()]
    found = [validate(it, cf.bufferize(it, fusion=True)) for it in sources]
    if spec.fusion_avoids_known_hazards([it.verdict for it in found]):
        return Result("proved", f"{sum(it.queries for it in found)} queries")
    worst = min(found, key=lambda it: (it.ok, it.verdict != "refuted"))
    return Result(worst.verdict, str(worst))


@obligation(
    spec.fused_programs_run_as_defined,
    "sweep",
    "the 16 hazards, on a matrix of side {side}, split among 3 threads",
    side=(4, 6, 18),
)
def _(seed: int, side: int) -> Result:
    x = np.random.default_rng(seed).standard_normal((side, side), np.float32)

    def on_threads(lowered: Lowered) -> Any:
        with cf.context(engine="threads", workers=3, always_split=True):
            return lowered(x)

    comparisons = (
        Comparison(it, partial(spec_results, it, [x]), partial(on_threads, it))
        for it in (cf.bufferize(cf.trace(function, x), fusion=True) for function in hazards())
    )
    return sweep(spec.fused_programs_run_as_defined, comparisons)  # type: ignore[arg-type]

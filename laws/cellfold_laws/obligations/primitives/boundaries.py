"""The compiled primitives against the spec itself, on boundary values and random ones."""

import functools
import itertools
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from hypothesis import strategies as st

import cellfold as cf
import cellfold_spec
from cellfold.base import dtypes
from cellfold.base.bits import bits
from cellfold.ir.expression import WIDTHS
from cellfold.plan.loops import SHORT
from cellfold_laws.generators import boundary_words
from cellfold_laws.obligations import obligation, property_test
from cellfold_laws.obligations.primitives.signatures import array_of, mapped, signatures
from cellfold_laws.provers.claims import Result
from cellfold_laws.provers.sampling import Draw
from cellfold_spec import primitives as spec
from cellfold_spec.elementwise import elementwise_bits
from cellfold_spec.primitives import Word

_MOST_LANES = 64
_LANES = "in vector lanes and in leftover ones; boundary values and {count} random ones each"
_TENSOR_DTYPES = [dtype.name for dtype in dtypes.ALL]

Cases = Sequence[tuple[Word, ...]]


def _astype(source: str, target: str, words: np.ndarray) -> np.ndarray:
    with cf.context(engine="inline"):
        return bits(cf.astype(words.view(source), target).numpy())


def _results(
    run: Callable[..., np.ndarray], inputs: Sequence[str], cases: Cases
) -> Iterator[tuple[tuple[Word, ...], Word]]:
    """Each case with its results: in a whole vector, and in a run too short to fill one."""
    columns = list(map(array_of, zip(*cases, strict=True), inputs))
    whole = run(*(np.resize(x, len(x) + -len(x) % _MOST_LANES) for x in columns)).tolist()
    pieces = (slice(start, start + SHORT - 1) for start in range(0, len(cases), SHORT - 1))
    leftover = np.concatenate([run(*(x[piece] for x in columns)) for piece in pieces]).tolist()
    for case, *results in zip(cases, whole[: len(cases)], leftover, strict=True):
        yield from ((case, result) for result in set(results))


def _refuted(what: Any, case: Sequence[Word], result: Word) -> Result:
    return Result("refuted", f"{what} of {', '.join(map(hex, case))} gives {result:#x}")


@obligation(
    spec.primitive_gives_its_meaning,
    "sweep",
    f"every primitive, compiled alone for bool, floats and integers of {{widths}} bits; {_LANES}",
    widths=((32,), (8, 16, 32, 64), (8, 16, 32, 64)),
    count=(20, 100, 20_000),
)
def _(seed: int, widths: Sequence[int], count: int) -> Result:
    rng, total = random.Random(seed), 0
    left_out = {dtype for dtype in spec.INTEGERS if WIDTHS[dtype] not in widths}
    chosen = [it for it in signatures() if not {it.source, it.target} & left_out]
    for signature in chosen:
        cases = boundary_words.operands(rng, signature.inputs, count)
        run = functools.partial(mapped, signature.expression())
        for case, result in _results(run, signature.inputs, cases):
            if not spec.primitive_gives_its_meaning(*signature, case, result):
                return _refuted(signature, case, result)
        total += len(cases)
    return Result("tested", f"{total} cases in {len(chosen)} kernels")


@property_test(
    spec.primitive_gives_its_meaning,
    "a primitive whose last operand is a constant, on the boundary values",
    cases=(10, 30, 1500),
)
def _(draw: Draw) -> bool:
    signature = draw(st.sampled_from([it for it in signatures() if len(it.inputs) > 1]), "what")
    last = draw(st.sampled_from(boundary_words.corners(signature.source)), "constant")
    (primitive, source, target), expression = signature, signature.expression(last)
    cases = list(itertools.product(*map(boundary_words.corners, expression.inputs)))
    return all(
        spec.primitive_gives_its_meaning(primitive, source, target, (*case, last), result)
        for case, result in _results(
            functools.partial(mapped, expression), expression.inputs, cases
        )
    )


@obligation(
    spec.conversion_rounds_once,
    "sweep",
    f"`astype` between every two dtypes; {_LANES}",
    count=(20, 200, 200_000),
)
def _(seed: int, count: int) -> Result:
    rng, total = random.Random(seed), 0
    for source, target in itertools.product(_TENSOR_DTYPES, repeat=2):
        cases = boundary_words.operands(rng, [source], count)
        for case, result in _results(functools.partial(_astype, source, target), [source], cases):
            if not spec.conversion_rounds_once(source, target, case[0], result):
                return _refuted(f"astype from {source} to {target}", case, result)
        total += len(cases)
    return Result("tested", f"{total} cases")


@obligation(
    elementwise_bits,
    "sweep",
    "fma, invert and the bitwise operators; every dtype; boundary values and {count} random ones",
    count=(50, 300, 20_000),
)
def _(seed: int, count: int) -> Result:
    rng, total, words = random.Random(seed), 0, (*dtypes.INTEGERS, dtypes.BOOL)
    calls = [("fma", 3, dtypes.FLOATS), ("invert", 1, words)]
    calls += [(f"bitwise_{name}", 2, words) for name in ("and", "or", "xor")]
    for name, arity, takes in calls:
        for dtype in takes:
            cases = boundary_words.operands(rng, [dtype.name] * arity, count)
            xs = [array_of(column, dtype.name).view(dtype) for column in zip(*cases, strict=True)]
            defined, result = getattr(cellfold_spec, name)(*xs), getattr(cf, name)(*xs).numpy()
            if not elementwise_bits(defined, result):
                at = int(np.argmax(bits(defined) != bits(result)))
                return _refuted(f"{name} on {dtype}", cases[at], int(bits(result)[at]))
            total += len(cases)
    return Result("tested", f"{total} cases")

"""Obligations for `cellfold_spec.primitives`."""

import functools
import itertools
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from hypothesis import strategies as st

import cellfold as cf
import cellfold_spec
from cellfold.backend.launch import map_into
from cellfold.base import dtypes
from cellfold.base.bits import bits
from cellfold.ir.expression import HALVES, WIDTHS, Expression, Node
from cellfold.ir.primitives import COMPARISONS, KINDS, MOVES, PRIMITIVES
from cellfold.ir.scalar.tracing import conversion
from cellfold.plan.loops import SHORT
from cellfold_laws.generators import boundary_words
from cellfold_laws.obligations import obligation, property_test
from cellfold_laws.provers import expressions
from cellfold_laws.provers.claims import Result
from cellfold_laws.provers.sampling import Draw
from cellfold_spec import primitives as spec
from cellfold_spec.elementwise import elementwise_bits
from cellfold_spec.primitives import Word

_MOST_LANES = 64
_LANES = "in vector lanes and in leftover ones; boundary values and {count} random ones each"
_TENSOR_DTYPES = [dtype.name for dtype in dtypes.ALL]

Cases = Sequence[tuple[Word, ...]]


class Signature(NamedTuple):
    """A primitive, with the dtypes of its operands and of its result."""

    primitive: str
    source: str
    target: str

    def __str__(self) -> str:
        return f"{self.primitive} from {self.source} to {self.target}"

    @property
    def inputs(self) -> tuple[str, ...]:
        own = (self.source,) * PRIMITIVES[self.primitive].arity
        return ("bool", *own[1:]) if self.primitive == "where" else own

    def expression(self, *constants: Word) -> Expression:
        """The primitive alone. Any constants are its last operands."""
        count = len(self.inputs) - len(constants)
        leaves = [Node("input", dtype, word=n) for n, dtype in enumerate(self.inputs[:count])]
        leaves += [Node("constant", self.source, word=word) for word in constants]
        result = Node(self.primitive, self.target, tuple(range(len(leaves))))
        return Expression(self.inputs[:count], (*leaves, result))


def signatures() -> Iterator[Signature]:
    """Every way in which the shipped table lets a primitive be used."""
    for row, source in itertools.product(PRIMITIVES.values(), WIDTHS):
        if not KINDS[row.takes](source) or (source in HALVES and row.name not in MOVES):
            continue
        others = [dtype for dtype in WIDTHS if dtype != source]
        targets = {
            "convert": [it for it in others if it not in HALVES],
            "bitcast": [it for it in others if it != "bool" and WIDTHS[it] == WIDTHS[source]],
        }.get(row.name, ["bool" if row.name in COMPARISONS else source])
        yield from (Signature(row.name, source, target) for target in targets)


def _array(words: Sequence[Word], dtype: str) -> np.ndarray:
    return np.array(words, f"u{WIDTHS[dtype] // 8}")


def _mapped(expression: Expression, *inputs: np.ndarray) -> np.ndarray:
    out = np.empty(len(inputs[0]), f"u{WIDTHS[expression.dtype] // 8}")
    map_into(out, *inputs, expression)
    return out


def _astype(source: str, target: str, words: np.ndarray) -> np.ndarray:
    with cf.context(engine="inline"):
        return bits(cf.astype(words.view(source), target).numpy())


def _results(
    run: Callable[..., np.ndarray], inputs: Sequence[str], cases: Cases
) -> Iterator[tuple[tuple[Word, ...], Word]]:
    """Each case with its results: in a whole vector, and in a run too short to fill one."""
    columns = list(map(_array, zip(*cases, strict=True), inputs))
    whole = run(*(np.resize(x, len(x) + -len(x) % _MOST_LANES) for x in columns)).tolist()
    pieces = (slice(start, start + SHORT - 1) for start in range(0, len(cases), SHORT - 1))
    leftover = np.concatenate([run(*(x[piece] for x in columns)) for piece in pieces]).tolist()
    for case, *results in zip(cases, whole[: len(cases)], leftover, strict=True):
        yield from ((case, result) for result in set(results))


def _refuted(what: Any, case: Sequence[Word], result: Word) -> Result:
    return Result("refuted", f"{what} of {', '.join(map(hex, case))} gives {result:#x}")


@obligation(
    spec.primitive_gives_its_meaning,
    "hypothesis",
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
        run = functools.partial(_mapped, signature.expression())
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
            functools.partial(_mapped, expression), expression.inputs, cases
        )
    )


@obligation(
    spec.conversion_rounds_once,
    "hypothesis",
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


def _compiled(expression: Expression, word: Word) -> Word:
    return int(_mapped(expression, _array([word], *expression.inputs))[0])


@obligation(
    spec.conversion_rounds_once,
    "z3",
    "the traced conversions between halves and {others}, against Z3's own; every word",
    others=("floats", "anything", "anything"),
)
def _(seed: int, others: str) -> Result:
    among = filter(KINDS[others], _TENSOR_DTYPES)
    pairs = [it for it in itertools.permutations(among, 2) if set(it) & set(HALVES)]
    for expression in itertools.starmap(conversion, pairs):
        compiled = functools.partial(_compiled, expression)
        result = expressions.prove_conversion(spec.conversion_rounds_once, expression, compiled)
        if result.verdict != "proved":
            return result
    return Result("proved", f"{len(pairs)} conversions")


@obligation(
    elementwise_bits,
    "hypothesis",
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
            xs = [_array(column, dtype.name).view(dtype) for column in zip(*cases, strict=True)]
            defined, result = getattr(cellfold_spec, name)(*xs), getattr(cf, name)(*xs).numpy()
            if not elementwise_bits(defined, result):
                at = int(np.argmax(bits(defined) != bits(result)))
                return _refuted(f"{name} on {dtype}", cases[at], int(bits(result)[at]))
            total += len(cases)
    return Result("tested", f"{total} cases")

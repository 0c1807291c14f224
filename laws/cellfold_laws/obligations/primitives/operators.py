"""Prove, for every input, what the expressions of `astype` and the operators give."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import z3

import cellfold as cf
import cellfold_spec
from cellfold.base import dtypes
from cellfold.base.bits import bits
from cellfold.ir.expression import HALVES, WIDTHS, identity
from cellfold.ir.map_reduce import MapReduce
from cellfold.ir.primitives import COMPARISONS, KINDS, PRIMITIVES
from cellfold.ir.scalar import halves, trace
from cellfold.ir.scalar.tracing import conversion
from cellfold_laws.obligations import obligation
from cellfold_laws.obligations.primitives.signatures import Signature, array_of
from cellfold_laws.provers.claims import Result
from cellfold_laws.provers.expressions import all_proved, formula, prove_for_every_word
from cellfold_laws.provers.words import Circuits, Element, from_number, identical, meaning
from cellfold_spec import primitives as spec
from cellfold_spec.elementwise import elementwise_bits
from cellfold_spec.primitives import Word

_TENSOR_DTYPES = [dtype.name for dtype in dtypes.ALL]


def _prove_operation(
    run: Callable[..., Any], kinds: Sequence[str], expected: Callable[..., Element]
) -> Result:
    """`run(library, *operands)` is a call whose every cell should be `expected(circuits, ...)`."""
    program = cf.trace(functools.partial(run, cf), *(np.zeros(2, dtype) for dtype in kinds))
    made = [it.operation for it in program.definitions]
    if len(made) > 1 or not all(isinstance(it, MapReduce) and it.in_order for it in made):
        return Result("inconclusive", "it is more than one map")
    cell = made[0].cell if made else identity(kinds[0])  # type: ignore[attr-defined]

    def differs(inputs: Sequence[Element], circuits: Circuits) -> Any:
        return formula(cell, inputs, circuits).word != expected(circuits, *inputs).word

    def replay(case: Sequence[Word]) -> str | None:
        operands = [array_of([x], dtype).view(dtype) for x, dtype in zip(case, kinds, strict=True)]
        result = run(cf, *operands).numpy()
        if elementwise_bits(run(cellfold_spec, *operands), result):
            return None
        return f"{', '.join(map(hex, case))} gives {int(bits(result)[0]):#x}"

    return prove_for_every_word(kinds, differs, replay)


def _converted(source: str, target: str, circuits: Circuits, x: Element) -> Element:
    return x if source == target else meaning("convert", source, target, [x], circuits)


@obligation(
    spec.conversion_rounds_once,
    "z3",
    "the expression of `astype` between {dtypes}, against Z3's own conversion; every word",
    dtypes=("floats", "anything", "anything"),
)
def _(seed: int, dtypes: str) -> Result:
    def prove(source: str, target: str) -> tuple[str, Result]:
        expected = functools.partial(_converted, source, target)
        return f"{source} to {target}", _prove_operation(
            lambda on, x: on.astype(x, target), [source], expected
        )

    among = list(filter(KINDS[dtypes], _TENSOR_DTYPES))
    return all_proved(itertools.starmap(prove, itertools.product(among, among)))


_OPERATORS = {
    **{name: name for name in ("add", "subtract", "multiply", "divide", "negative", "sqrt", "fma")},
    **{name: name for name in ("maximum", "minimum", "where", *COMPARISONS)},
    **{f"bitwise_{name}": name for name in ("and", "or", "xor")},
    **{"abs": "absolute", "greater": "less", "greater_equal": "less_equal", "invert": "xor"},
}
"""The primitive that each is. `greater` turns its operands round, and `invert` adds all ones."""


def _widened(dtype: str, x: Element) -> Element:
    return formula(trace(halves.widen, [dtype]), [x], Circuits(exact=True))


def _prove_widening(dtype: str) -> Result:
    """It may give any NaN for a NaN, as the primitives that take it cannot tell."""

    def differs(inputs: Sequence[Element], circuits: Circuits) -> Any:
        exact = _converted(dtype, "float32", circuits, *inputs)
        return z3.Not(identical(_widened(dtype, *inputs).number, exact.number))

    return prove_for_every_word([dtype], differs, lambda case: None)


def _operator(name: str, dtype: str, circuits: Circuits, *operands: Element) -> Element:
    """Half precision is widened and rounded once, by the conversions that are proved above."""
    primitive, half = _OPERATORS[name], dtype in HALVES and name != "where"
    wide = "float32" if half else dtype
    given = [_widened(dtype, x) if half else x for x in operands]
    if name == "invert":
        given.append(from_number(z3.BitVecVal(1 if dtype == "bool" else -1, WIDTHS[dtype]), dtype))
    given = given[::-1] if name.startswith("greater") else given
    if primitive in COMPARISONS:
        return meaning(primitive, wide, "bool", given, circuits)
    result = meaning(primitive, wide, wide, given, circuits)
    return formula(conversion(wide, dtype), [result], circuits)


@obligation(
    elementwise_bits,
    "z3",
    "the expression of each operator, `abs`, `sqrt`, `fma`, the extremes and `where`, "
    "against Z3's own; every word of {among}",
    leaves="the other functions that a traced function may call",
    among=(("float32", "int32", "bool"), _TENSOR_DTYPES, _TENSOR_DTYPES),
)
def _(seed: int, among: Sequence[str]) -> Result:
    def prove(name: str, dtype: str) -> tuple[str, Result]:
        kinds = Signature(_OPERATORS[name], dtype, dtype).inputs[name == "invert" :]
        expected = functools.partial(_operator, name, dtype)
        return f"{name} of {dtype}", _prove_operation(
            lambda on, *xs: getattr(on, name)(*xs), kinds, expected
        )

    pairs = itertools.product(_OPERATORS, among)
    taken = ((name, it) for name, it in pairs if KINDS[PRIMITIVES[_OPERATORS[name]].takes](it))
    lemmas = ((f"widening {it}", _prove_widening(it)) for it in HALVES if it in among)
    return all_proved(itertools.chain(lemmas, itertools.starmap(prove, taken)))

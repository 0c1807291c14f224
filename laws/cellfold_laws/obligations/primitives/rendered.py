"""Prove, for every input, what the LLVM IR of each primitive gives."""

import functools
from collections.abc import Sequence
from typing import Any

import z3

from cellfold.backend.launch import map_into
from cellfold.backend.render import render
from cellfold.ir import loops
from cellfold.ir.expression import WIDTHS, Expression, constant_of, identity
from cellfold_laws.obligations import obligation
from cellfold_laws.obligations.primitives.signatures import Signature, array_of, mapped, signatures
from cellfold_laws.provers.claims import Result
from cellfold_laws.provers.expressions import all_proved, prove_for_every_word
from cellfold_laws.provers.llvm import Machine
from cellfold_laws.provers.llvm_lanes import Lane, Lanes
from cellfold_laws.provers.words import Circuits, Element, from_number, meaning
from cellfold_spec import primitives as spec
from cellfold_spec.primitives import Word

_APART = 2**12
_COPIES = 64 + 7
"""Enough of a case to fill the widest vector, and leave some over."""


def _rendered(
    expression: Expression, lanes: int, inputs: Sequence[Element], raw: bool, circuits: Circuits
) -> Any:
    """Where the last lane that the rendered code stores is undefined, and otherwise its bits."""
    places = [loops.Place(n * _APART) for n in range(len(inputs) + 1)]
    names = tuple(map(str, range(len(inputs))))
    loads = (
        loops.Load(name, dtype, lanes, place, raw and dtype in spec.FLOATS)
        for name, dtype, place in zip(names, expression.inputs, places, strict=False)
    )
    nest: Any = *loads, loops.Compute("y", expression, lanes, names), loops.Store("y", places[-1])
    machine = Machine(
        render(nest), (), lambda type, at: Lane(type, inputs[at // _APART].word), Lanes(circuits)
    )
    machine.run()
    stored = machine.stores[-1][1]()
    return z3.Or(stored.poison, *machine.lanes.undefined), stored.word


def _prove_primitive(it: Signature, widths: Sequence[int], raw: bool) -> Result:
    """A `raw` float may be any NaN, where it stands for the quiet one."""

    def differs(inputs: Sequence[Element], circuits: Circuits) -> Any:
        meant = [
            from_number(x.number, dtype) if raw and dtype in spec.FLOATS else x
            for x, dtype in zip(inputs, it.inputs, strict=True)
        ]
        expected, faults = meaning(*it, meant, circuits).word, []
        for lanes in widths:
            undefined, word = _rendered(it.expression(), lanes, inputs, raw, circuits)
            faults += [undefined, word != expected]
        return z3.Or(faults)

    def replay(case: Sequence[Word]) -> str | None:
        columns = (
            array_of([word] * _COPIES, dtype) for word, dtype in zip(case, it.inputs, strict=True)
        )
        for result in set(mapped(it.expression(), *columns).tolist()):
            if not spec.primitive_gives_its_meaning(*it, case, result):
                return f"{', '.join(map(hex, case))} gives {result:#x}"
        return None

    return prove_for_every_word(it.inputs, differs, replay)


def _primitives(floats: bool, seed: int, widths: Sequence[int], lanes: Sequence[int]) -> Result:
    left_out = {dtype for dtype in spec.INTEGERS if WIDTHS[dtype] not in widths}
    chosen = [it for it in signatures() if not {it.source, it.target} & left_out]
    return all_proved(
        (it, _prove_primitive(it, lanes, raw))
        for it in chosen
        if floats == ("float" in it.source)
        for raw in (False, True)[: 1 + (it.source in spec.FLOATS)]
    )


for _floats, _kinds in (True, "floats"), (False, "bools and integers"):
    obligation(
        spec.primitive_gives_its_meaning,
        "z3",
        f"the LLVM IR of every primitive on {_kinds}, against Z3's own; every word; "
        "integers of {widths} bits; vectors of {lanes} lanes",
        widths=((32,), (8, 16, 32, 64), (8, 16, 32, 64)),
        lanes=((8,), (1, 8, 16), (1, 8, 16, 32, 64)),
    )(functools.partial(_primitives, _floats))


def _prove_constant(dtype: str, lanes: int) -> Result:
    """The constants of an expression are words of the call, which become every lane's."""
    nest = (
        loops.Compute("y", identity(dtype), lanes, (loops.Word(0),)),
        loops.Store("y", loops.Place(0)),
    )

    def differs(inputs: Sequence[Element], circuits: Circuits) -> Any:
        word = z3.ZeroExt(64 - WIDTHS[dtype], inputs[0].word)
        (machine := Machine(render(nest), [Lane("i64", word)], Lane, Lanes(circuits))).run()
        return z3.Or([lane().word != inputs[0].word for _, lane in machine.stores])

    def replay(case: Sequence[Word]) -> str | None:
        map_into(out := array_of([0] * _COPIES, dtype), constant_of(case[0], dtype))
        return None if set(out.tolist()) == {*case} else f"{case[0]:#x} changes on its way"

    return prove_for_every_word([dtype], differs, replay)


@obligation(
    spec.primitive_gives_its_meaning, "z3", "the LLVM IR of a constant; every word of every dtype"
)
def _(seed: int) -> Result:
    return all_proved((it, _prove_constant(it, lanes)) for it in WIDTHS for lanes in (1, 8))

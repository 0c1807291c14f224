"""The obligations that a row gives its operation: those of `cellfold_spec.operations`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from hypothesis import strategies as st

import cellfold as cf
import cellfold_spec
from cellfold.base import dtypes
from cellfold.base.errors import CellfoldError
from cellfold_laws.catalogue import boundaries, seams, sweeps, ways_down
from cellfold_laws.catalogue.row import Row
from cellfold_laws.generators.calls import Call, Care
from cellfold_laws.generators.operands import ANYHOW, DTYPES, arrays, sometimes
from cellfold_laws.obligations import Bound, Law, obligation, property_test
from cellfold_laws.obligations.common.call_tests import defined, run_anyhow
from cellfold_laws.obligations.common.outcomes import answer_of, problem_of, several, state_of
from cellfold_laws.provers import sampling
from cellfold_laws.provers.claims import Result
from cellfold_laws.provers.sampling import Draw
from cellfold_spec import operations as spec
from cellfold_spec import scale, status
from cellfold_spec.cells import Array
from cellfold_spec.law import Refusal

RowClaim = Callable[[Row, Draw], bool]


def _gives_its_bits(row: Row, draw: Draw) -> bool:
    call, operands = row.case(draw)
    return spec.operation_gives_its_bits(
        answer_of(lambda: defined(call, operands)),
        answer_of(lambda: run_anyhow(draw, call, operands)),
    )


def _keeps_its_own_law(law: Law, row: Row, draw: Draw) -> bool:
    call, operands = row.case(draw)
    ours, theirs = several(defined(call, operands)), several(run_anyhow(draw, call, operands))
    return all(law(np.asarray(x), y.numpy()) for x, y in zip(ours, theirs, strict=True))


def _doubtful_case(row: Row, draw: Draw) -> tuple[Call, list[Array]]:
    """A call with one kind of fault at most, as nothing says which of two is reported."""
    others = [dtype for dtype in dtypes.ALL if dtype not in row.dtypes]
    fault = draw(st.sampled_from(["arguments", "dtype", "arguments", "one dtype"]), "fault in")
    if fault == "dtype" and others:
        call, operands = row.case(draw, dtype=draw(st.sampled_from(others), "dtype"))
    elif fault == "one dtype":
        call, operands = row.case(draw)
        place = draw(st.integers(0, len(operands) - 1), "operand")
        if place not in call.fixed and len(operands) - len(call.fixed) > 1:
            operands[place] = draw(arrays(operands[place].shape, draw(DTYPES, "its dtype")))
    else:
        call, operands = row.case(draw, Care.NEAR)
    return call, operands


def _refuses_as_defined(row: Row, draw: Draw) -> bool:
    call, operands = _doubtful_case(row, draw)
    with cf.context(engine="inline"):
        answers = [
            answer_of(functools.partial(call.run, on, *operands)) for on in (cellfold_spec, cf)
        ]
    return spec.operation_refuses_as_defined(
        *(answer if isinstance(answer, Refusal) else None for answer in answers)
    )


def _with_status(draw: Draw, array: Array, place: int) -> tuple[status.State, cf.Tensor]:
    name, workers = f"operand {place}", draw(st.integers(1, 3), "workers")
    fill = draw(st.sampled_from([None, 1]), "fill")
    state = status.State(array, workers, fill=fill)
    tensor = cf.tensor(array).with_workers(workers).with_fill(fill)
    if draw(st.sampled_from([False, True, False]), f"{name} has failed"):
        return status.reject(state, name), tensor.reject(name)
    return state, tensor


def _passes_on_status(row: Row, draw: Draw) -> bool:
    call, operands = _doubtful_case(row, draw) if sometimes(draw, 2) else row.case(draw)
    with cf.context(engine="inline", errors="sticky"):
        pairs = [_with_status(draw, it, n) for n, it in enumerate(operands)]
        results = [state_of(it) for it in several(call.run(cf, *(it for _, it in pairs)))]
    attempts: list[Any]
    try:
        with cf.context(engine="inline"):
            attempts = [it.numpy() for it in several(call.run(cf, *operands))]
    except CellfoldError as error:
        attempts = [problem_of(error)] * len(results)
    return spec.operation_passes_on_status([state for state, _ in pairs], attempts, results)


def compiles_to_itself(row: Row, draw: Draw, dtype: np.dtype | None = None) -> bool:
    doubtful = dtype is None and sometimes(draw, 3)
    call, operands = _doubtful_case(row, draw) if doubtful else row.case(draw, dtype=dtype)
    function = functools.partial(call.run, cf)
    with cf.context(engine="inline"):
        return spec.operation_compiles_to_itself(
            answer_of(lambda: function(*operands)),
            answer_of(lambda: cf.compile(function)(*operands)),
        )


_GENERIC: Sequence[tuple[Law, RowClaim, str, Bound]] = (
    (spec.operation_gives_its_bits, _gives_its_bits, f"special values; {ANYHOW}", (5, 15, 200)),
    (
        spec.operation_refuses_as_defined,
        _refuses_as_defined,
        "bad arguments and dtypes",
        (20, 40, 400),
    ),
    (
        spec.operation_passes_on_status,
        _passes_on_status,
        "good and bad calls",
        (6, 15, 200),
    ),
    (spec.operation_compiles_to_itself, compiles_to_itself, "good and bad calls", (5, 15, 200)),
)
_READ_THE_DEFINITION = (spec.operation_gives_its_bits, spec.operation_refuses_as_defined)


def laws_of(row: Row) -> list[Law]:
    """The generic laws that are tested on a row."""
    exempt = [*row.exempt, *(() if row.spec else _READ_THE_DEFINITION)]
    return [law for law, *_ in _GENERIC if law not in exempt]


def _sample_each(claim: RowClaim, rows: Sequence[Row], seed: int, cases: int) -> Result:
    """Every row gets cases of its own, so none can go untested."""
    counts = []
    for number, row in enumerate(rows):
        verdict, detail = sampling.sample(functools.partial(claim, row), cases, seed + number)
        if verdict != "tested":
            return Result(verdict, f"{row.name}: {detail}")
        counts.append(int(detail.split()[0]))
    return Result("tested", f"{sum(counts)} cases")


def _register_sized(family: Sequence[Row]) -> None:
    def over(law: Law, method: str, scope: str, run: Any, *needs: Law, **bounds: Any) -> None:
        if rows := [row for row in family if {*needs} <= {*laws_of(row)} and law not in row.exempt]:
            named = f"{', '.join(row.name for row in rows)}; {scope}"
            obligation(law, method, named, **bounds)(functools.partial(run, rows))

    over(
        scale.no_size_is_special,
        "z3",
        "the public function down to the executor, but for checks of capacity and the sizes from "
        "which an eager call is fused or attends by stretches; all sizes; "
        "every dtype; each option, though not in every combination; ranks {ranks}",
        ways_down.explore,
        leaves="other combinations of options, other ranks, calls with several sizes of 1, "
        "and a transposed convolution's kernel sizes and strides",
        ranks=((3,), (1, 2, 4), (1, 2, 3, 4, 5, 6)),
    )
    over(
        scale.size_changes_no_result,
        "sweep",
        "calls for each power of two that a size, or the work, is just past: {calls}; "
        "sizes, dtypes, options, layouts, bands, local engines and compiling in turn",
        sweeps.at_scale,
        spec.operation_compiles_to_itself,
        calls=({12: 2}, {12: 8, 16: 3, 20: 1}, dict.fromkeys((12, 13, 15, 16, 18, 20), 12)),
    )
    over(
        spec.operation_gives_its_bits,
        "sweep",
        "rank 32; {between} of the ranks from 8, and if any, rank 7 under each option; "
        "dtypes, options, layouts, bands, local engines and compiling in turn",
        sweeps.at_each_rank,
        spec.operation_gives_its_bits,
        between=(0, 1, 24),
    )


def register_seams(every: Sequence[Row]) -> None:
    """Most families compare no element with a number, so one obligation serves them all."""
    needed = {spec.operation_gives_its_bits, spec.operation_compiles_to_itself}
    rows = [row for row in every if needed <= {*laws_of(row)}]
    scope = "every operation, beside each number that its own expressions compare with; no halves"
    obligation(spec.operation_gives_its_bits, "sweep", scope)(
        functools.partial(seams.sweep_each, rows)
    )


def register(family: Sequence[Row]) -> None:
    """One obligation for each generic law, and one for each row's own."""
    for law, claim, scope, cases in _GENERIC:
        if rows := [row for row in family if law in laws_of(row)]:
            named = f"{', '.join(row.name for row in rows)}; {scope}"
            obligation(law, "hypothesis", named, cases=cases)(
                functools.partial(_sample_each, claim, rows)
            )
    if rows := [row for row in family if spec.operation_gives_its_bits in laws_of(row)]:
        scope = f"{', '.join(row.name for row in rows)}; each boundary value of each dtype"
        obligation(spec.operation_gives_its_bits, "sweep", scope)(
            functools.partial(boundaries.sweep_each, rows)
        )
    _register_sized(family)
    for row in family:
        if row.bits_law:
            scope = f"{row.name}; {', '.join(map(str, row.dtypes))}; special values; {ANYHOW}"
            property_test(row.bits_law, scope, (20, 60, 1000))(
                functools.partial(_keeps_its_own_law, row.bits_law, row)
            )

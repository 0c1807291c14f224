"""Obligations for `cellfold_spec.status`."""

import pickle
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

import cellfold as cf
import cellfold_spec
from cellfold.base import dtypes
from cellfold_laws.generators.calls import Call, Care, calls
from cellfold_laws.generators.element_calls import EVERY, FOLDS, MAPS
from cellfold_laws.generators.operands import arrays, band_plans, shapes, sometimes
from cellfold_laws.obligations import obligation, property_test
from cellfold_laws.obligations.common.outcomes import error_of, problem_of, state_of
from cellfold_laws.provers import sampling
from cellfold_laws.provers.claims import Result
from cellfold_laws.provers.sampling import Draw, drawing
from cellfold_spec import status as spec
from cellfold_spec.cells import Array
from cellfold_spec.law import Refused
from cellfold_spec.problems import Problem
from cellfold_spec.shapes import Shape
from cellfold_spec.status import State

_ANY_CALL = "layout, elementwise and reduction calls with good and bad arguments; ranks 0 to 6"
_CASES = (20, 80, 1000)


def _sticky(**more: Any) -> Any:
    return cf.context(errors="sticky", **more)


def _raised(attempt: Callable[[], Any]) -> Problem | None:
    error = error_of(attempt)
    return None if error is None else problem_of(error)


def _operand(draw: Draw, shape: Shape, name: str, fails: bool) -> tuple[State, cf.Tensor]:
    """A float32 tensor, and what it should be. If it has failed, its problem has this name."""
    values, workers = draw(arrays(shape, dtypes.FLOAT32), name), draw(st.integers(1, 3), "workers")
    fill = draw(st.sampled_from([None, 77, -5]), "fill")
    state = State(values, workers, fill=fill)
    tensor = cf.bands.split(values, draw(band_plans(shape))).with_workers(workers).with_fill(fill)
    with _sticky():
        return (spec.reject(state, name), tensor.reject(name)) if fails else (state, tensor)


def _attempt(draw: Draw, call: Call, failing: bool) -> tuple[list[State], list[cf.Tensor], State]:
    """A sticky call's operands, as states and as tensors, and the state of its result."""
    pairs = [
        _operand(draw, shape, f"operand {n}", failing and draw(st.booleans(), "it has failed"))
        for n, shape in enumerate(call.operands)
    ]
    states, tensors = [state for state, _ in pairs], [tensor for _, tensor in pairs]
    with _sticky():
        return states, tensors, state_of(call.run(cf, *tensors))


class _Watched:
    """Stands in for the library, and counts the calls of the functions that it is given."""

    def __init__(self) -> None:
        self.calls = 0

    def __getattr__(self, name: str) -> Any:
        return lambda *args, **options: getattr(cf, name)(*map(self._counted, args), **options)

    def _counted(self, argument: Any) -> Any:
        def function(*elements: Any) -> Any:
            self.calls += 1
            return argument(*elements)

        return function if callable(argument) else argument


@property_test(spec.first_failure_wins, _ANY_CALL, _CASES)
def _(draw: Draw) -> bool:
    call, watched = draw(calls((*EVERY, *MAPS, *FOLDS), Care.NEAR), "call"), _Watched()
    counted = Call(call.name, call.operands, lambda _, *operands: call.run(watched, *operands))
    operands, _, result = _attempt(draw, counted, failing=True)
    return spec.first_failure_wins(operands, result, watched.calls)


@property_test(spec.failure_writes_nothing, _ANY_CALL, _CASES)
def _(draw: Draw) -> bool:
    operands, _, result = _attempt(draw, draw(calls(EVERY, Care.NEAR), "call"), failing=True)
    return spec.failure_writes_nothing(operands, result)


@property_test(spec.result_inherits_workers_and_fill, _ANY_CALL, _CASES)
def _(draw: Draw) -> bool:
    operands, _, result = _attempt(draw, draw(calls(EVERY, Care.NEAR), "call"), failing=False)
    return spec.result_inherits_workers_and_fill(operands, result)


@property_test(spec.sticky_is_raised_later, _ANY_CALL, _CASES)
def _(draw: Draw) -> bool:
    call = draw(calls(EVERY, Care.NEAR), "call")
    _, tensors, result = _attempt(draw, call, failing=False)
    return spec.sticky_is_raised_later(_raised(lambda: call.run(cf, *tensors)), result.problem)


_READS: Sequence[Callable[[cf.Tensor], Any]] = (
    *(cf.Tensor.numpy, cf.Tensor.tolist, cf.Tensor.item, cf.Tensor.digest, cf.Tensor.expect),
    *(np.asarray, np.from_dlpack, bool, float, cf.bands.gather, cf.bands.bands_of),
)


@property_test(spec.failed_tensors_cannot_be_read, f"{len(_READS)} ways to read; both error modes")
def _(draw: Draw) -> bool:
    shape = (1,) * draw(st.integers(0, 6), "rank")
    state, tensor = _operand(draw, shape, "mine", draw(st.booleans(), "it has failed"))
    with cf.context(errors=draw(st.sampled_from(["raise", "sticky"]), "errors")):
        raised = [_raised(lambda read=read: read(tensor)) for read in _READS]  # type: ignore[misc]
    return spec.failed_tensors_cannot_be_read(state, raised)


@property_test(spec.problem_text, "the three problems about shapes; ranks 0 to 6")
def _(draw: Draw) -> bool:
    shape = draw(shapes(), "shape")
    with _sticky():
        tensor = cf.full(shape, 0.0)
        failed = (
            cf.reshape(tensor, (tensor.size + 1,)),
            cf.flip(tensor, len(shape)),
            cf.full((*shape, -1), 0),
        )
    errors = [it.problem for it in failed if it.problem is not None]
    return len(errors) == 3 and all(spec.problem_text(problem_of(it), str(it)) for it in errors)


class Histories(RuleBasedStateMachine):
    """Tensors beside what the spec says that they are. Each step makes one more of both."""

    def __init__(self) -> None:
        super().__init__()
        self.made: list[tuple[State, cf.Tensor]] = []

    def _earlier(self, data: st.DataObject) -> tuple[State, cf.Tensor]:
        small = [n for n, (state, _) in enumerate(self.made) if state.cells.size <= 300]
        return self.made[data.draw(st.sampled_from(small[::-1]), label="tensor")]

    @initialize(data=st.data(), shape=shapes(cells=60))
    def start(self, data: st.DataObject, shape: Shape) -> None:
        self.made.append(_operand(drawing(data), (2,), "failed", fails=True))
        self.made.append(_operand(drawing(data), shape, "first", fails=False))

    @rule(data=st.data(), engine=st.sampled_from(["processes", "inline", "threads"]))
    def operate(self, data: st.DataObject, engine: str) -> None:
        """A few operations in a row, so that they outnumber the other steps."""
        for _ in range(3):
            pairs = [self._earlier(data)]
            care = data.draw(st.sampled_from([Care.VALID, Care.VALID, Care.NEAR]))
            call = data.draw(calls(EVERY, care, pairs[0][0].cells.shape), label="call")
            for shape in call.operands[1:]:
                old = sometimes(data.draw, 4)
                pairs.append(
                    self._earlier(data) if old else _operand(drawing(data), shape, "new", False)
                )
            states = [state for state, _ in pairs]
            with _sticky(engine=engine, always_split=True):
                result = call.run(cf, *(tensor for _, tensor in pairs))
            self.made.append((spec.after(states, _defined(call, states)), result))

    @rule(data=st.data())
    def check(self, data: st.DataObject) -> None:
        state, tensor = self._earlier(data)
        (cleared, problem), (usable, error) = spec.check(state), tensor.check()
        assert (error and problem_of(error)) == problem
        assert (tensor.value_or(None) is None) == (problem is not None)
        self.made.append((cleared, usable))

    @rule(data=st.data(), name=st.sampled_from(["mine", "yours"]))
    def reject(self, data: st.DataObject, name: str) -> None:
        state, tensor = self._earlier(data)
        with _sticky():
            self.made.append((spec.reject(state, name), tensor.reject(name)))

    @rule(data=st.data(), workers=st.integers(0, 3))
    def rearrange(self, data: st.DataObject, workers: int) -> None:
        """Other bands, another worker count and no fill, through a pickle. One has failed."""
        for state, tensor in self.made[0], self._earlier(data):
            with _sticky():
                plan = data.draw(band_plans(tensor.shape), label="plan")
                moved = cf.bands.repartition(tensor, plan).with_workers(workers).with_fill(None)
            expected = replace(spec.with_workers(state, workers), fill=None)
            self.made.append((expected, pickle.loads(pickle.dumps(moved))))

    @invariant()
    def follows_the_model(self) -> None:
        model, seen = [state for state, _ in self.made], [state_of(it) for _, it in self.made]
        assert spec.histories_follow_the_model(model, seen)


def _defined(call: Call, operands: Sequence[State]) -> Array | Problem:
    """The definition decides whether a call fails. The error laws say which problem it has."""
    cells = [operand.cells for operand in operands]
    try:
        return call.run(cellfold_spec, *cells)  # type: ignore[no-any-return]
    except Refused as refused:
        reason = refused.refusal
    problem = _raised(lambda: call.run(cf, *cells))
    assert problem is not None
    assert problem.reason == reason
    return problem


@obligation(
    spec.histories_follow_the_model,
    "hypothesis",
    "a state machine; up to {steps} steps of operations, failures and checks; every engine",
    cases=(10, 50, 500),
    steps=(8, 12, 25),
)
def _(seed: int, cases: int, steps: int) -> Result:
    return sampling.explore(Histories, cases, steps, seed)

"""Look for inputs on which two programs really differ, once a proof has failed."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from cellfold.base.bits import bits
from cellfold.base.errors import InvalidArgument
from cellfold.ir.along_axis import Indexed
from cellfold.ir.map_reduce import MapReduce
from cellfold.ir.operations import AtIndex
from cellfold.ir.tensor_program import Value
from cellfold.program import Lowered, Program
from cellfold.program.program import evaluate
from cellfold_laws.validation.concrete import spec_results
from cellfold_laws.validation.result import Witness
from cellfold_spec.tensor_programs import Fault, IndexOutOfRange

_TRIALS = 8
_SPEC_STEPS = 20_000
"""A program of more steps than this is run by cellfold, as the spec would take too long."""

_MOST_STEPS = 2**32

Run = Callable[[Sequence[np.ndarray]], list[np.ndarray]]


def find_witness(program: Program, lowered: Lowered) -> Witness | None:
    steps = sum(value.count for value in program.parameters) + sum(
        math.prod(it.operation.extents) if isinstance(it.operation, MapReduce) else it.value.count
        for it in program.definitions
    )
    if steps > _MOST_STEPS or lowered.peak_bytes > _MOST_STEPS:
        return None

    def runner(form: Program | Lowered) -> Run:
        def by_spec(inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
            return spec_results(form, inputs)

        def by_cellfold(inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
            if isinstance(form, Program):
                return [np.asarray(result) for result in evaluate(form, inputs)]
            try:
                return [np.asarray(result) for result in form.run(inputs)]
            except InvalidArgument as error:
                if error.operation in ("get", "set"):  # No `check` instruction stopped it.
                    raise Fault(str(error)) from None
                raise

        return by_spec if steps <= _SPEC_STEPS else by_cellfold

    for inputs in _trials(program):
        expected, actual = (_outcome(runner(form), inputs) for form in (program, lowered))
        if difference := _difference(expected, actual):
            return Witness(inputs, difference)
    return None


def _trials(program: Program) -> Iterator[tuple[np.ndarray, ...]]:
    """Random inputs, and then with every integer scalar at the end of an axis that it may index."""
    random = np.random.default_rng(0)
    for trial in range(_TRIALS):
        yield tuple(_sample(value, trial, random) for value in program.parameters)
    if any(isinstance(it.operation, Indexed) for it in program.definitions):
        for end in range(1, _TRIALS):  # Indices that are likely to be in range.
            yield tuple(
                np.asarray(random.integers(0, end, it.shape), it.dtype)
                if it.dtype.kind == "i"
                else _sample(it, 1, random)
                for it in program.parameters
            )
    ends = {
        end
        for it in program.definitions
        if isinstance(it.operation, AtIndex)
        for at, extent in zip(it.operation.index, it.inputs[0].shape, strict=True)
        if at is None
        for end in (extent - 1, extent)
    }
    for end in sorted(ends)[: 2 * _TRIALS]:
        yield tuple(
            np.full(it.shape, end).astype(it.dtype) if _is_position(it) else _sample(it, 1, random)
            for it in program.parameters
        )


def _is_position(value: Value) -> bool:
    return value.dtype.kind == "i" and value.count == 1


def _sample(value: Value, trial: int, random: np.random.Generator) -> np.ndarray:
    """Small distinct numbers first, which are easy to read. Positions start at 0 and grow."""
    if value.dtype == bool:
        return np.asarray(random.integers(0, 2, value.shape), bool)
    if _is_position(value):
        return np.full(value.shape, random.integers(0, 1 + trial**2), value.dtype)
    if trial == 0:
        return (
            (np.arange(value.count) % 251 + value.number + 1)
            .astype(value.dtype)
            .reshape(value.shape)
        )
    return np.asarray(random.normal(0, 30, value.shape)).astype(value.dtype)


def _outcome(run: Run, inputs: Sequence[np.ndarray]) -> list[np.ndarray] | str:
    try:
        return run(inputs)
    except IndexOutOfRange:
        return "refuses them"
    except (Fault, LookupError, TypeError, ValueError) as error:
        refusal = isinstance(error, InvalidArgument) and error.operation != "map_reduce"
        return "refuses them" if refusal else f"faults: {error}"


def _difference(expected: list[np.ndarray] | str, actual: list[np.ndarray] | str) -> str:
    if isinstance(expected, str) or isinstance(actual, str):
        theirs, ours = (it if isinstance(it, str) else "succeeds" for it in (expected, actual))
        return "" if theirs == ours else f"the source {theirs}, but the buffer program {ours}"
    for number, (wanted, got) in enumerate(zip(expected, actual, strict=True)):
        if len(wrong := np.argwhere(np.atleast_1d(bits(wanted) != bits(got)))):
            cell = tuple(wrong[0].tolist())[: wanted.ndim]
            return f"result {number} at {list(cell)} is {got[cell]}, and should be {wanted[cell]}"
    return ""

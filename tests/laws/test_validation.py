"""The validator proves right translations, and refutes wrong ones."""

import dataclasses
import runpy
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import cellfold as cf
from cellfold.ir import buffer_program as buffers
from cellfold.ir.operations import Get, Set
from cellfold.program import bufferize
from cellfold_laws import validate
from cellfold_laws.cli import main
from cellfold_laws.generators.functions import functions
from cellfold_laws.mutants.programs import WRONG_PASSES
from cellfold_laws.validation import symbolic
from cellfold_laws.validation.concrete import spec_results
from cellfold_spec.tensor_programs import Fault, IndexOutOfRange

EXAMPLES = Path(__file__).parents[2] / "examples"
GENERATED = settings(deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))


def words(results):
    return [(it.shape, it.dtype, np.asarray(it).tobytes()) for it in results]


def square(side):
    return np.broadcast_to(np.float32(0), (side, side))


@settings(GENERATED, max_examples=60)
@given(functions(dtypes=("float32", "int32")))
def test_eager_both_policies_and_the_spec_agree_and_each_translation_validates(function):
    inputs = function.inputs
    expected, program = words(function(*inputs)), cf.trace(function, *inputs)
    assert words(program(*inputs)) == words(spec_results(program, inputs)) == expected
    for policy in ("allocate", "reuse"):
        lowered = cf.bufferize(program, policy=policy)
        assert words(lowered(*inputs)) == words(spec_results(lowered, inputs)) == expected
        assert validate(program, lowered).verdict == "proved"


def edits(lowered):
    """Programs with one instruction dropped, moved, or pointed at another buffer."""
    steps = list(lowered.instructions)
    known = [*lowered.parameters, *(it.buffer for it in steps if isinstance(it, buffers.Alloc))]
    for place, step in enumerate(steps):
        yield [*steps[:place], *steps[place + 1 :]]
        yield [*steps[:place], *steps[place : place + 2][::-1], *steps[place + 2 :]]
        for name, field in vars(step).items():
            views = field if isinstance(field, tuple) else (field,)
            for n, view in enumerate(views):
                for other in known if isinstance(view, buffers.BufferView) else ():
                    if (other.count, other.dtype) == (view.buffer.count, view.buffer.dtype):
                        new = (*views[:n], buffers.BufferView(other, view.shape), *views[n + 1 :])
                        changed = {name: new if isinstance(field, tuple) else new[0]}
                        other_step = dataclasses.replace(step, **changed)
                        yield [*steps[:place], other_step, *steps[place + 1 :]]


@settings(GENERATED, max_examples=40)
@given(functions(4), st.randoms())
def test_an_edited_program_is_proved_only_if_it_still_means_the_same(function, random):
    lowered = cf.compile(function).lower(*function.inputs)
    expected, candidates = words(spec_results(lowered.source, function.inputs)), [*edits(lowered)]
    for steps in random.sample(candidates, min(len(candidates), 5)):
        edited = dataclasses.replace(lowered, instructions=tuple(steps))
        try:
            same = words(spec_results(edited, function.inputs)) == expected
        except (Fault, IndexOutOfRange):
            same = False
        assert same or not validate(lowered.source, edited).ok


TRAPS = {
    "write_in_place_while_the_old_value_lives": lambda x, _: cf.set(y := -x, (1, 2), 5) + y,
    "write_through_an_alias": lambda x, _: (
        cf.broadcast_to(y := -x, x.shape),
        cf.set(y, (1, 2), 5),
    ),
    "buffer_recycled_while_in_use": lambda x, _: (y := -x)[::-1].T + y,
    "transposed_operand_overwritten": lambda x, _: (x * 2).T,
    "concat_offsets_do_not_add_up": lambda x, _: cf.concat([x[:2], x[:1], x], 0),
    "wrong_axis_folded": lambda x, _: cf.get(x[:, None], (2, 0, 1)),
    "input_overwritten": lambda x, _: cf.set(x, (0, 0), 5),
    "computed_position_unchecked": lambda x, i: cf.get(x, (0, i)),
}


@pytest.mark.parametrize("side", [3, 300])
@pytest.mark.parametrize("mutant", WRONG_PASSES, ids=lambda mutant: mutant.name)
def test_a_wrong_pass_is_refuted_with_a_counterexample(monkeypatch, mutant, side):
    program = cf.trace(TRAPS[mutant.name], square(side), np.array(0))
    assert validate(program, cf.bufferize(program)).ok
    edited = {"__name__": "edited"}
    exec(mutant.edited(), edited)
    monkeypatch.setattr(bufferize, "Liveness", edited["Liveness"])
    wrong = edited.get("bufferize", cf.bufferize)(program)
    found = validate(program, wrong)
    assert (found.verdict, found.ok, bool(found)) == ("refuted", False, False)
    witness = found.counterexample.witness
    if witness is None:
        assert found.counterexample.instruction is not None
    elif side == 3:
        try:
            expected = words(spec_results(program, witness.inputs))
            assert words(spec_results(wrong, witness.inputs)) != expected
        except (Fault, IndexOutOfRange):
            assert "source" in witness.difference


def test_one_wrong_cell_in_a_hundred_million_is_found():
    program = cf.trace(lambda x: cf.set(x, (9876, 5432), 1), square(10_000))
    lowered = cf.bufferize(program)
    *rest, write = lowered.instructions
    outside = (*rest, dataclasses.replace(write, operation=Set((9876, 10_000))))
    found = validate(program, dataclasses.replace(lowered, instructions=outside))
    assert found.verdict == "refuted"
    assert "[9876, 10000], out of bounds" in found.reason


def test_the_proof_does_not_grow_with_the_tensors():
    def function(x):
        return cf.reshape(cf.pad(x @ x.T, (0, 1), (0, 1), mode="edge"), (len(x) + 2, len(x))).T

    small, large = (cf.compile(function).lower(square(side)) for side in (4, 20_000))
    proofs = [validate(it.source, it) for it in (small, large)]
    assert all(proofs)
    assert proofs[0].queries == proofs[1].queries


@pytest.mark.parametrize(
    ("other", "verdict"),
    [
        (lambda x, y: y + x, "inconclusive"),
        (lambda x, y: x - y, "refuted"),
        (lambda x, y: cf.reshape(x + y, (4,)), "refuted"),
    ],
)
def test_another_programs_lowering_is_not_proved(other, verdict):
    program = cf.trace(lambda x, y: x + y, square(2), square(2))
    assert validate(program, cf.compile(other).lower(square(2), square(2))).verdict == verdict


def with_last(lowered, **changes):
    """With its last instruction changed."""
    *rest, last = lowered.instructions
    return dataclasses.replace(lowered, instructions=(*rest, dataclasses.replace(last, **changes)))


def test_a_part_that_is_narrower_off_the_axis_is_refuted():
    lowered = cf.compile(lambda x, y: cf.concat([x, x], 0)).lower(square(2), square(2)[:, :1])
    whole, narrow = (buffers.BufferView(it, (2, it.count // 2)) for it in lowered.parameters)
    wrong = with_last(lowered, parts=(narrow, whole, whole), starts=(0, 0, 2))
    assert validate(lowered.source, wrong).verdict == "refuted"


def test_a_program_that_cellfold_will_not_run_is_refuted():
    lowered = cf.compile(lambda x: cf.concat([x, x], 0)).lower(square(2))
    assert validate(lowered.source, with_last(lowered, starts=(2, 0))).verdict == "refuted"


def test_a_read_in_place_of_a_fill_is_refuted():
    lowered = cf.compile(lambda x: cf.broadcast_to(x, (3,))).lower(np.zeros((), "float32"))
    wrong = with_last(
        lowered, operation=Get(()), inputs=(buffers.BufferView(lowered.parameters[0], ()),)
    )
    assert validate(lowered.source, wrong).verdict == "refuted"


def test_a_lowering_that_would_inline_another_program_is_refuted():
    right, other = (cf.compile(it).lower(square(2)) for it in (lambda x: x + 1, lambda x: x + 2))
    found = validate(right.source, dataclasses.replace(right, source=other.source))
    assert (found.verdict, "`source` is another" in found.reason) == ("refuted", True)
    assert validate(cf.trace(lambda x: x + 1, square(2)), right).ok


def test_no_literal_can_change_after_the_proof():
    values = np.arange(3, dtype="float32")
    lowered = cf.compile(lambda: values).lower()
    for program in lowered, with_last(lowered, values=values), with_last(lowered, values=values[:]):
        assert validate(lowered.source, program).ok
        values[0] += 1
        assert program().tolist() == [0, 1, 2]
        values[0] -= 1
        with pytest.raises(ValueError, match="WRITEABLE"):
            program.instructions[0].values.setflags(write=True)


def test_zeros_of_either_sign_are_told_apart():
    plus, minus = (cf.compile(lambda x, c=c: x * c).lower(square(2)) for c in (0.0, -0.0))
    assert validate(plus.source, minus).verdict == "refuted"


def test_a_solver_that_gives_up_proves_nothing(monkeypatch):
    monkeypatch.setattr(symbolic, "_RESOURCE_LIMIT", 1)
    lowered = cf.compile(lambda x: x.T).lower(square(3))
    found = validate(lowered.source, lowered)
    assert (found.verdict, found.ok) == ("inconclusive", False)


@pytest.mark.parametrize("name", ["mlp", "convnet"])
def test_an_example_matches_pytorch_and_validates(name, capsys):
    pytest.importorskip("torch")
    with pytest.raises(SystemExit, match="0"):
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    assert "matches PyTorch: True\nproved equal" in capsys.readouterr().out


@pytest.fixture
def module(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (path := tmp_path / "model.py").write_text(
        "import cellfold as cf\n"
        "def layer(x, w, i): return cf.set(x @ w, (0, i), 1)\n"
        "def branches(x): return x if x else -x\n"
        "def broken(x): return undefined\n"
    )
    return path


def test_lower_prints_the_program_its_memory_and_the_verdict(module, capsys):
    assert main(["lower", f"{module}:layer", "64x128", "128x8", "scalar:int32", "--source"]) == 0
    printed = capsys.readouterr().out
    for part in ("program layer(", "buffers layer(", "memory: 2.0 KiB", "verdict: proved"):
        assert part in printed


@pytest.mark.parametrize(
    ("words", "why"),
    [
        ([":branches", "scalar"], "cannot bufferize: Python branch"),
        ([":broken", "2"], "return undefined"),
        ([":layer", "2x3", "2x3", "scalar"], "inner extents"),
        ([":layer", "2x3"], "missing 2 required"),
        ([":absent"], "no function 'absent'"),
        ([""], "FILE.py:FUNC"),
        ([":layer", "2,3"], "not a shape"),
        ([":layer", "2:complex64"], "not supported"),
        ([":layer", "99999999999x99999999999"], "capacity"),
    ],
)
def test_lower_explains_a_mistake_without_a_traceback(module, capsys, words, why):
    assert main(["lower", f"{module}{words[0]}", *words[1:]]) == 2
    assert why in capsys.readouterr().err

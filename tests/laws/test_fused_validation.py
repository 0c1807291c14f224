"""The validator proves fused programs, and proves none that has been broken."""

import dataclasses
import random
from dataclasses import replace

import numpy as np
import pytest
import z3

import cellfold as cf
from cellfold.ir.buffer_program import Blocks, Compute, Copy
from cellfold.ir.map_reduce import MapReduce
from cellfold.plan.affine import Index
from cellfold_laws import validate
from cellfold_laws.generators.chains import Chain
from cellfold_laws.obligations.fusion.programs import hazards
from cellfold_laws.validation.concrete import spec_results
from cellfold_laws.validation.points import any_point, quotient, same_turn
from cellfold_spec.cells import indices
from cellfold_spec.tensor_programs import Fault

SQUARE = np.random.default_rng(0).standard_normal((4, 4), np.float32)


def fused(function, *inputs):
    return cf.bufferize(cf.trace(function, *inputs or [SQUARE]), fusion=True)


def verdict(lowered):
    return validate(lowered.source, lowered).verdict


def with_last(lowered, last):
    return replace(lowered, instructions=(*lowered.instructions[:-1], last))


def rows(x):
    return cf.sum(x, 1, keepdims=True)


def wrong_lines(line, others):
    """With one read shifted, turned round or of another buffer, or with another line's hint."""
    fold = line.operation
    for n, (*outer, last) in ((n, at) for n, at in enumerate(fold.maps) if at):
        for index in last + 1, last * -1 + (line.inputs[n].shape[-1] - 1), Index(last.constant):
            maps = (*fold.maps[:n], (*outer, index), *fold.maps[n + 1 :])
            yield replace(line, operation=replace(fold, maps=maps))
    for other in others:
        yield replace(line, holds=other.holds)
        for n, view in enumerate(line.inputs):
            if view.type == other.out.type:
                yield replace(line, inputs=(*line.inputs[:n], other.out, *line.inputs[n + 1 :]))


def wrong_instructions(it):
    if isinstance(it, Compute) and isinstance(it.operation, MapReduce):
        yield from wrong_lines(it, [it])
    if isinstance(it, Blocks):
        body = it.body
        yield replace(it, scratch=it.scratch[1:])
        yield replace(it, grid=body[-1].operation.loops)
        for n, line in enumerate(body):
            yield replace(it, body=(*body[:n], *body[n + 1 :]))
            yield replace(it, body=(*body[:n], *body[n : n + 2][::-1], *body[n + 2 :]))
            for wrong in wrong_lines(line, body):
                yield replace(it, body=(*body[:n], wrong, *body[n + 1 :]))


@pytest.mark.parametrize(("number", "function"), list(enumerate(hazards())))
def test_an_edited_program_is_proved_only_if_it_still_means_the_same(number, function):
    lowered = fused(function)
    steps, meant = lowered.instructions, spec_results(lowered.source, [SQUARE])
    edits = [
        replace(lowered, instructions=(*steps[:n], wrong, *steps[n + 1 :]))
        for n, step in enumerate(steps)
        for wrong in wrong_instructions(step)
    ]
    broken = 0
    for edited in random.Random(number).sample(edits, min(len(edits), 5)):
        try:
            same = all(map(np.array_equal, spec_results(edited, [SQUARE]), meant))
        except (Fault, IndexError, ValueError):
            same = False
        broken += not same
        assert same or verdict(edited) != "proved", edited
    assert broken


@pytest.mark.parametrize("read", [lambda x: x.T, lambda x: x[::-1]])
def test_blocks_that_are_right_only_when_taken_whole_are_not_proved(read):
    lowered = fused(lambda x: x - read(rows(x)))
    first, last = (it for it in lowered.instructions if isinstance(it, Compute))
    (room,) = (it for it in lowered.instructions if getattr(it, "buffer", None) == last.out.buffer)
    joined = replace(lowered, instructions=(room, Blocks((4,), (first.out.buffer,), (first, last))))
    found = validate(lowered.source, joined)
    assert not found.ok
    assert "a block touches another's cells" in found.reason


def test_a_root_that_overwrites_what_another_block_reads_is_refuted():
    lowered = fused(lambda x: (y := cf.concat([x[:1], x[1:]], 0)) - rows(y.T))
    place, blocks = next(it for it in enumerate(lowered.instructions) if isinstance(it[1], Blocks))
    first, last = blocks.body
    in_place = replace(blocks, body=(first, replace(last, out=first.inputs[0])))
    steps = (*lowered.instructions[:place], in_place)
    assert verdict(
        replace(lowered, instructions=steps, results=(in_place.body[1].out.buffer,))
    ) == ("refuted")


def test_blocks_of_nothing_or_of_a_copy_are_refuted():
    lowered = fused(lambda x: x - rows(x))
    blocks = lowered.instructions[-1]
    for body in (), (Copy(blocks.body[1].out, blocks.body[1].inputs[0]),):
        assert verdict(with_last(lowered, replace(blocks, body=body))) == "refuted"


def test_a_view_that_is_stored_for_one_reader_and_read_through_by_another_is_proved():
    assert verdict(fused(lambda x: (y := x[:, ::2], y - rows(y)))) == "proved"
    assert verdict(fused(lambda x: cf.concat([y := x.T, y.T, y + y], 1))) == "proved"


def test_a_fill_that_is_a_line_of_a_block_is_proved_and_another_is_refuted():
    right, other = (
        fused(lambda x, c=c: cf.matmul(np.full((4, 4), c, "float32"), x)) for c in (2, 3)
    )
    assert any(isinstance(it, Blocks) for it in right.instructions)
    assert verdict(right) == "proved"
    assert verdict(replace(other, source=right.source)) == "refuted"


@pytest.mark.parametrize(("step", "length"), [(lambda x: x * x, 60), (lambda x: x.T[::-1], 301)])
def test_a_long_chain_is_proved(step, length):
    def chain(x):
        for _ in range(length):
            x = step(x)
        return x

    assert verdict(fused(chain)) == "proved"


def layers(x, *weights):
    for w in weights:
        x = cf.layer_norm(x + cf.softmax(x @ w) * 2)
    return x


def test_layers_that_are_alike_are_proved_once():
    few, many = (fused(layers, *[SQUARE] * count) for count in (4, 13))
    proofs = [validate(it.source, it) for it in (few, many)]
    assert all(proofs)
    assert proofs[0].queries == proofs[1].queries


@pytest.mark.parametrize(
    "last",
    [
        lambda x, w, v: x @ w + 2,
        lambda x, w, v: x @ v + 3,
        lambda x, w, v: x @ v.T + 2,
        lambda x, w, v: x @ x + 2,
    ],
)
def test_a_layer_that_only_looks_like_an_earlier_one_is_refuted(last):
    right = cf.trace(lambda x, w, v: (x @ w + 2) @ v + 2, *[SQUARE] * 3)
    wrong = fused(lambda x, w, v: last(x @ w + 2, w, v), *[SQUARE] * 3)
    assert validate(right, dataclasses.replace(wrong, source=right)).verdict == "refuted"


@pytest.mark.parametrize("seed", range(12))
def test_a_generated_chain_is_proved_at_a_large_size(seed):
    function = Chain(seed, (3, 24, 130), 50_000, "float32")
    assert verdict(fused(function, *function.inputs)) == "proved", function


def value_at(term, counters, index):
    pairs = [(it, z3.IntVal(at)) for it, at in zip(counters, index, strict=True)]
    return z3.simplify(z3.substitute(term + z3.IntVal(0), *pairs)).as_long()


def test_a_simplified_quotient_is_floor_division():
    rng, (counters, _) = random.Random(0), any_point("i", (2, 3))
    for _ in range(100):
        a, b, c, divisor = *rng.choices(range(-12, 13), k=3), rng.randint(1, 12)
        found = quotient(a * counters[0] + b * counters[1] + c, divisor)
        for i, j in indices((2, 3)):
            assert value_at(found, counters, (i, j)) == (a * i + b * j + c) // divisor


@pytest.mark.parametrize("theirs", [(12,), (2, 2, 3), (3, 4), (1, 6, 2), (4, 3)])
def test_the_same_turn_comes_at_the_same_time_and_is_any_turn(theirs):
    point, other = same_turn("i", (4, 3), theirs)
    solver, reached = z3.Solver(), []
    solver.add(*point.facts)
    while solver.check() == z3.sat:
        terms = [it + z3.IntVal(0) for it in (*point.at, *other)]
        found = [solver.model().eval(it, True).as_long() for it in terms]
        reached.append((tuple(found[:2]), tuple(found[2:])))
        solver.add(z3.Or([it != at for it, at in zip(terms, found, strict=True)]))
    assert sorted(reached) == list(zip(indices((4, 3)), indices(theirs), strict=True))

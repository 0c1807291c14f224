"""Tracing and compiling: boundaries, calls, caching and refusals."""

import collections
import dataclasses
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cellfold as cf
from cellfold.ir.operations import Broadcast, Concat, Get, Pad, Splat
from cellfold.ir.tensor_program import Definition, Value
from cellfold.program import Program

X = np.random.default_rng(0).normal(size=(3, 4)).astype(np.float32)
F32 = np.dtype(np.float32)
Pair = collections.namedtuple("Pair", "left right")


@cf.compile
def double(x):
    return x * 2


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: cf.softmax(cf.gelu(x), 0),
        lambda x: cf.layer_norm(x, x[0], x[1]),
        lambda x: cf.exp(x) + cf.mean(x, keepdims=True),
        lambda x: cf.where(x > 0, 1.5, x**2),
        lambda x: cf.fma(a=x, c=1, b=np.ones(4, x.dtype)),
        lambda x: np.ones((2, 3), x.dtype) @ x,
        lambda x: cf.matmul(x, x.T, fused=True),
        lambda x: cf.max(x, (1, 0), keepdims=True) - cf.sum(x),
        lambda x: cf.tensor(cf.copy(x), dtype="int32") & 3,
        lambda x: cf.full((2, 2), x[0, 0]),
        lambda x: cf.pad(x, (1, 0), (2, 1), value=x[2, 1]),
        lambda x: cf.concat([row[None] for row in x][::-1], -1),
        lambda x: cf.conv2d(x[None], x[:2, None, None], x[0, :2], padding=1),
        lambda x: cf.sum(cf.reshape(x[:0], (4, 0)), 1),
    ],
)
def test_compiled_functions_give_the_eager_bits(function, dtype):
    x = cf.tensor(X, dtype=dtype)
    assert cf.compile(function)(x).digest() == function(x).digest()


def test_a_program_prints_its_core_operations():
    def example(x):
        return cf.set(cf.concat([x @ x.T, cf.full((1, 3), 2.0)], 0), (3, 0), cf.get(x, (0, 1)))

    assert str(cf.trace(example, X)).splitlines() == [
        "program example(%0: float32[3, 4]):",
        "  %1: float32[4, 3] = map_reduce for i0<4, i1<3: out[i0, i1] <- %0[i1, i0]",
        "  %2: float32[3, 3] = map_reduce for i0<3, i1<3: out[i0, i1] <- "
        "fold(i2<4; 0.0; acc + (%0[i0, i2] * %1[i2, i1]))",
        "  %3: float32[1, 3] = splat 2.0",
        "  %4: float32[4, 3] = concat %2, %3 on axis 0",
        "  %5: float32 = get %0[0, 1]",
        "  %6: float32[4, 3] = set %4[3, 0] to %5",
        "  return %6",
    ]


def test_tensors_sit_anywhere_in_arguments_and_results():
    def function(pair, scale, *, more):
        return Pair({"sum": pair[0] + pair[1][0]}, [more["x"] * scale, scale, None])

    args, kwargs = ((X, Pair(X, "text")), 3), {"more": {"x": cf.tensor(X)}}
    program = cf.trace(function, *args, **kwargs)
    for run in (program, cf.bufferize(program), cf.compile(function)):
        result = run(*args, **kwargs)
        assert np.array_equal(result.left["sum"], X + X)
        assert np.array_equal(result.right[0], X * 3)
        assert result.right[1:] == [3, None]


def test_a_call_of_a_compiled_function_costs_no_copy():
    program = cf.trace(double, X)
    for callee in (double, program, cf.bufferize(program)):
        lowered = cf.compile(lambda x, callee=callee: callee(callee(x + 1))).lower(X)
        assert lowered.peak_bytes == X.nbytes
        assert np.array_equal(lowered(X), (X + 1) * 4)


def test_an_inner_compiled_function_may_close_over_a_traced_tensor():
    outer = cf.compile(lambda x: cf.compile(lambda: x + 1)())
    assert np.array_equal(outer(X), X + 1)


def test_a_function_is_traced_again_only_for_new_types_or_constants():
    traced = []
    compiled = cf.compile(lambda x, c: (traced.append(c), x * c)[1])
    for x, c in [(X, 0.0), (cf.tensor(-X), 0.0), (X, -0.0), (X, 0), (X.T, 0), (X.astype("d"), 0)]:
        assert compiled(x, c).digest() == cf.multiply(x, c).digest()
    assert len(traced) == 5


def test_a_constant_is_taken_as_it_was_when_it_was_used():
    def function(x):
        weights = np.arange(4, dtype=np.float32)
        for _ in range(3):
            x = x + weights
            weights *= 2
        return x

    assert cf.compile(function)(X).digest() == function(cf.tensor(X)).digest()


def test_a_function_without_tensors_is_left_alone():
    lowered = cf.compile(lambda n: (n + 1, "text")).lower(2)
    assert (lowered.instructions, lowered(2)) == ((), (3, "text"))


def test_a_program_is_called_as_it_was_traced():
    lowered = cf.bufferize(cf.trace(lambda x, n: x * n, X, 2))
    for args, error in [
        ((X.T, 2), cf.ShapeMismatch),
        ((X.astype("d"), 2), cf.DTypeMismatch),
        ((X, 3), cf.CellfoldError),
        ((X,), cf.CellfoldError),
    ]:
        for run in (lowered, lowered.source):
            with pytest.raises(error):
                run(*args)


def test_computed_indices_are_checked_on_every_call():
    compiled = cf.compile(lambda x, i, j: cf.get(x[:, None], (i, j, 0)))
    assert compiled(X, np.array(2), np.array(0)).item() == X[2, 0]
    for i, j in [(3, 0), (-1, 0), (0, 1)]:
        with pytest.raises(cf.InvalidArgument, match="out of range"):
            compiled(X, np.array(i), np.array(j))


def test_a_failed_input_fails_every_result():
    with cf.context(errors="sticky"):
        failed = cf.reshape(cf.tensor(X), (5,))
        results = cf.compile(lambda x: (x + 1, -x))(failed)
    assert [result.problem for result in results] == [failed.problem] * 2
    with pytest.raises(cf.ShapeMismatch):
        double(failed)


def test_threads_share_a_compiled_function():
    compiled = cf.compile(lambda x: (x + 1) * 2 - x)
    inputs = [np.full(50_000, n, np.float32) for n in range(16)]
    with ThreadPoolExecutor(4) as pool:
        assert all(map(np.array_equal, pool.map(compiled, inputs), (x + 2 for x in inputs)))


def _count(x):
    return x[0, 0].astype("int64")


@pytest.mark.parametrize(
    ("function", "why"),
    [
        (lambda x: cf.pad(x, (_count(x), 0), (0, 0)), "non-constant before of pad"),
        (lambda x: cf.pad(x, (0, 0), (0, 0), mode=x), "non-constant mode of pad"),
        (lambda x: cf.concat([x, x], _count(x)), "non-constant axis of concat"),
        (lambda x: cf.concat([x] * _count(x), 0), "opaque call"),
        (lambda x: cf.slice(x, 0, 0, _count(x)), "non-constant count of slice"),
        (lambda x: x[_count(x)], "non-constant subscript"),
        (lambda x: x[:, _count(x) :], "non-constant subscript"),
        (lambda x: cf.from_list((1,), [x[0, 0]]), "unbufferizable tensor operation"),
        (lambda x: lambda: x, "higher-order signature"),
        (lambda x: (x, double), "compiled function used as a value"),
        (lambda x: cf.apply(x, double), "compiled function used as a value"),
        (lambda x: np.tanh(x), "opaque call"),
        (lambda x: cf.apply(x, lambda v: v * x[0, 0]), "opaque call"),
        (lambda x: cf.apply(x, abs, opaque=True), "opaque call"),
        (lambda x: x if x[0, 0] > 0 else -x, "Python branch"),
        (lambda x: {x.shape}, "a result is neither"),
        (lambda x: cf.trace(lambda y: y + x, X), "a traced tensor is used in another trace"),
    ],
)
def test_what_cannot_be_lowered_is_refused_with_its_line(function, why):
    with pytest.raises(cf.CannotBufferize, match=f"^cannot bufferize: {why}") as caught:
        cf.compile(function)(X)
    assert f'"{__file__}", line {function.__code__.co_firstlineno}\n' in str(caught.value)


@pytest.mark.parametrize(
    ("argument", "why"),
    [
        (abs, "higher-order signature"),
        ((1, double), "compiled function used as a value"),
        (np.empty(2, object), "tensor with array element type"),
        (np.empty(2, [("row", "f", 3)]), "tensor with array element type"),
        ({1, 2}, "neither a tensor nor hashable"),
    ],
)
def test_a_bad_argument_is_refused_before_the_function_runs(argument, why):
    with pytest.raises(cf.CannotBufferize, match=why):
        cf.compile(lambda _: pytest.fail("it ran"))(argument)


def test_a_traced_tensor_does_not_outlive_its_trace():
    kept = []
    cf.trace(kept.append, X)
    with pytest.raises(cf.CannotBufferize, match="after its trace"):
        kept[0] + 1


@dataclasses.dataclass(frozen=True)
class ShapeQuery:
    tensor: Value


SEED = Value(0, (2,), F32)


@pytest.mark.parametrize(
    ("shape", "dtype", "operation", "inputs", "why"),
    [
        ((1,), F32, ShapeQuery(SEED), [], r"unbufferizable tensor operation \(ShapeQuery\)"),
        ((2,), np.dtype(("f", 3)), Splat((2,), F32, 0), [], "array element type"),
        ((3,), F32, Pad((1,), (0,), SEED), [SEED], "non-constant rank or mode of pad"),
        ((4,), F32, Concat(SEED), [SEED, SEED], "non-constant axis of concat"),
        ((SEED,), F32, Concat(0), [SEED, SEED], "non-constant extent"),
        ((5,), F32, Concat(0), [SEED, SEED], r"its result is float32 \[4\]"),
        ((3,), F32, Broadcast((3,)), [SEED], "must stay or be 1"),
        ((), F32, Get((0,)), [Value(7, (2,), F32)], "used undefined"),
    ],
)
def test_a_program_built_by_hand_is_checked_as_far_as_it_is_reached(
    shape, dtype, operation, inputs, why
):
    value = Value(1, shape, dtype)
    ones = Definition(SEED, Splat(*SEED.type, 0x3F800000))
    definitions = ones, Definition(value, operation, tuple(inputs))
    with pytest.raises(cf.CannotBufferize, match=why):
        cf.bufferize(Program("reached", (), definitions, (value,)))
    (result,) = cf.bufferize(Program("unreached", (), definitions, (SEED,)))()
    assert result.tolist() == [1, 1]

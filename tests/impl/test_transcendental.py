"""exp, tanh, erf and what is made of them, as operations. Their bits are the laws' business."""

import numpy as np
import pytest

import cellfold as cf

X = np.arange(-60, 60, dtype=np.float32).reshape(4, 30) / 7
ELEMENTWISE = [cf.exp, cf.tanh, cf.erf, cf.sigmoid, cf.silu, cf.gelu]
ALL = [*ELEMENTWISE, cf.mean, cf.softmax, cf.layer_norm]


def test_the_bits_never_change():
    """The spec and the implementation could drift together, and users keep digests."""
    assert {function.__name__: function(X).digest()[:16] for function in ALL} == {
        "exp": "24e6bbaa03d3b901",
        "tanh": "5e8731d2375db0e8",
        "erf": "1560b29e235edec1",
        "sigmoid": "8e48d477f5ff26c5",
        "silu": "b76ab649a74ad013",
        "gelu": "f3319d83d92a96df",
        "mean": "4a37c866a7108c11",
        "softmax": "385cf8a5df4dbf98",
        "layer_norm": "1e17359f0287479a",
    }


@pytest.mark.parametrize("function", ELEMENTWISE)
def test_they_work_on_an_element_inside_a_function(function):
    assert cf.apply(X, lambda x: function(x * 2) + 1).digest() == (function(X * 2) + 1).digest()


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_they_compile(dtype):
    def block(x, weight):
        gated = cf.gelu(cf.layer_norm(x, weight, weight)) + cf.silu(x) * cf.tanh(cf.mean(x, 0))
        return cf.softmax(gated, 0)

    x = X.astype(dtype)
    assert cf.compile(block)(x, x[0]).digest() == block(x, x[0]).digest()


@pytest.mark.parametrize("function", ALL)
def test_worker_processes_give_the_same_bits(function):
    with cf.context(engine="processes", workers=2, always_split=True):
        result = function(X.reshape(2, 3, 4, 5))
    assert result.digest() == function(X.reshape(2, 3, 4, 5)).digest()


@pytest.mark.parametrize("function", ALL)
def test_integers_are_refused_by_name(function):
    with pytest.raises(cf.DTypeMismatch, match=f"^{function.__name__}: .*int64"):
        function([1, 2])


@pytest.mark.parametrize("function", [*ELEMENTWISE, cf.softmax])
def test_float64_is_not_narrowed_in_silence(function):
    with pytest.raises(cf.DTypeMismatch, match="float64"):
        function(X.astype(np.float64))


@pytest.mark.parametrize(
    ("call", "error", "name"),
    [
        (lambda x: cf.softmax(x, 2), cf.InvalidArgument, "softmax"),
        (lambda x: cf.mean(x, (0, 0)), cf.InvalidArgument, "mean"),
        (lambda x: cf.gelu(x, approximate="fast"), cf.InvalidArgument, "gelu"),
        (lambda x: cf.layer_norm(x, eps="small"), cf.InvalidArgument, "layer_norm"),
        (lambda x: cf.layer_norm(x, X[:, 0]), cf.ShapeMismatch, "layer_norm"),
        (lambda x: cf.layer_norm(x, None, np.ones(30)), cf.DTypeMismatch, "layer_norm"),
    ],
)
def test_a_problem_names_the_whole_operation_and_can_stick(call, error, name):
    with pytest.raises(error, match=f"^{name}: "):
        call(X)
    with cf.context(errors="sticky"):
        failed = call(X)
        assert cf.exp(cf.mean(failed)).problem is failed.problem
    kept, problem = failed.check()
    assert (type(problem), problem.operation) == (error, name)
    assert kept.digest() == cf.tensor(X).digest()

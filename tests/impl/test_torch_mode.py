"""What `reproducible` reports, what it leaves alone, and `cellfold.torch.matmul`."""

import threading
import tracemalloc
import warnings

import pytest

import cellfold as cf

torch = pytest.importorskip("torch")

import cellfold.torch  # noqa: E402
from cellfold.torch import (  # noqa: E402
    NotReproducible,
    NotReproducibleWarning,
    exact,
    reproducible,
)

X = torch.randn(40, 300, generator=torch.Generator().manual_seed(0))
UNCOVERED = {
    "aten.sin": lambda: X.sin(),
    "aten.cumsum": lambda: X.cumsum(1),
    "aten._log_softmax": lambda: X.log_softmax(1),
    "aten.randn": lambda: torch.randn(3),
    "aten.exp": lambda: torch.arange(3).exp(),
    "aten.tanh .*float64": lambda: X.double().tanh(),
    "aten.pow with this exponent": lambda: X**0.3,
    "aten.arange": lambda: torch.arange(0, 1, 0.1),
    "aten.mul on torch.complex64": lambda: X.to(torch.complex64) * 1j,
    "aten.convolution transposed": lambda: torch.conv_transpose1d(X[None], X[:, :2, None]),
    "aten.index_put": lambda: X.index_put((torch.tensor([0, 0]),), X[:2], accumulate=True),
}


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("name", UNCOVERED)
def test_nothing_inexact_passes_silently(name, mode):
    with mode(), reproducible(strict=True), pytest.raises(NotReproducible, match=name):
        UNCOVERED[name]()
    with pytest.warns(NotReproducibleWarning, match=name), mode(), reproducible():
        UNCOVERED[name]()


def test_a_warning_comes_once_for_each_name_from_the_users_line():
    with warnings.catch_warnings(record=True) as caught, reproducible():
        warnings.simplefilter("always")
        results = [X.sin(), X.cos(), X.sin()]
    assert [str(each.message).split()[0] for each in caught] == ["aten.sin", "aten.cos"]
    assert {each.filename for each in caught} == {__file__}
    assert torch.equal(results[0], X.sin())


def test_strict_raises_before_an_operand_is_overwritten():
    x = X.clone()
    with reproducible(strict=True), pytest.raises(NotReproducible):
        x.sin_()
    assert torch.equal(x, X)


def test_every_exact_name_is_an_operation():
    assert [n for n in (*exact.ALWAYS, *exact.SOMETIMES) if not known(n)] == []


def known(name):
    return hasattr(torch.ops.aten, name) or hasattr(torch.ops.aten, name + "_")


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize(
    "wrong",
    [
        lambda: X @ X,
        lambda: torch.mm(X[None], X.T),
        lambda: torch.bmm(X[None], X.T.expand(2, -1, -1)),
        lambda: torch.addmm(X[:2, :40, None], X, X.T),
        lambda: X @ X.T.double(),
        lambda: X.sum((0, 0)),
        lambda: X.softmax(2),
        lambda: torch.layer_norm(X, (7,)),
        lambda: torch.conv2d(X[None, None], X[None, None], stride=0),
    ],
)
def test_a_wrong_call_gets_pytorchs_error(wrong, mode):
    with mode(), reproducible(strict=True), pytest.raises((RuntimeError, IndexError)):
        wrong()


def test_the_block_leaves_everything_as_it_was():
    threads, plain = torch.get_num_threads(), X @ X.T
    with pytest.raises(KeyError), reproducible():
        raise KeyError
    assert torch.get_num_threads() == threads
    assert torch.equal(X @ X.T, plain)


def test_other_threads_are_not_covered():
    results = []
    with reproducible():
        other = threading.Thread(target=lambda: results.append(X.sum(1)))
        other.start()
        other.join()
        ours = X.sum(1)
    assert torch.equal(results[0], X.sum(1))
    assert not torch.equal(results[0], ours)


def test_a_compiled_function_runs_uncompiled_and_covered():
    compiled = torch.compile(lambda x: x.sum(1), backend=lambda graph, _: lambda x: [x[:, 0]])
    assert torch.equal(compiled(X), X[:, 0])
    with reproducible(strict=True):
        result = compiled(X)
    assert cf.tensor(result).digest() == cf.sum(X, 1).digest()


def test_blocks_nest():
    plain, fused = (cf.matmul(X, X.T, fused=profile).digest() for profile in (False, True))
    assert plain != fused
    with reproducible(strict=True):
        with reproducible(fused=True):
            inner = X @ X.T
        outer = X @ X.T
    assert (cf.tensor(outer).digest(), cf.tensor(inner).digest()) == (plain, fused)


def test_memory_is_shared_both_ways():
    x, weight = torch.ones(512, 256), torch.ones(512, 256)
    with reproducible(strict=True), cf.context(workers=1):
        x @ weight.T
        tracemalloc.start()
        result = x @ weight.T
        held, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert result.nbytes <= held <= peak < 1.2 * result.nbytes
    assert result.add_(1).eq(257).all()
    assert x.resize_(1024, 256).untyped_storage().nbytes() == 2 * weight.nbytes


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
@pytest.mark.parametrize("fused", [False, True])
def test_matmul_and_its_gradients_have_cellfolds_bits(fused, dtype):
    a, b = (x.to(dtype).detach().requires_grad_() for x in (X.view(4, 1, 10, 300), X.T))
    result = cellfold.torch.matmul(a, b, fused=fused)
    result.backward(result.detach())
    expected = cf.matmul(a, b, fused=fused), *cf.matmul_grads(a, b, result, fused=fused)
    for ours, theirs in zip((result, a.grad, b.grad), expected, strict=True):
        assert cf.tensor(ours).digest() == theirs.digest()


@pytest.mark.parametrize("shapes", [((3,), (3,)), ((3,), (2, 3, 4)), ((2, 1, 2, 3), (2, 3, 1))])
def test_matmul_has_the_right_gradients(shapes):
    inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    assert torch.autograd.gradcheck(cellfold.torch.matmul, inputs)


@pytest.mark.parametrize("other", [X.numpy(), X.to("meta"), X.to_sparse(), X.to(torch.cfloat), X.T])
def test_matmul_refuses_what_it_cannot_take(other):
    with pytest.raises(cf.CellfoldError, match="matmul"):
        cellfold.torch.matmul(X.T, other)


def test_a_refusal_names_the_option_that_is_not_covered():
    refused = pytest.raises(cellfold.torch.NotReproducible, match="div with rounding_mode='floor'")
    with refused, cellfold.torch.reproducible(strict=True):
        torch.div(torch.ones(2), torch.ones(2), rounding_mode="floor")

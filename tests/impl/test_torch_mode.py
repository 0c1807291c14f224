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
    "aten.lgamma": lambda: X.lgamma(),
    "aten.logcumsumexp": lambda: X.logcumsumexp(1),
    "aten._log_softmax .*float64": lambda: X.double().log_softmax(1),
    "aten.normal_ .*float64, as part of aten.randn": lambda: torch.randn(3, dtype=torch.float64),
    "aten.erfc": lambda: torch.arange(3).erfc(),
    "aten.tanh .*float64": lambda: X.double().tanh(),
    "aten.pow .*float64": lambda: X.double() ** 0.3,
    "aten.cauchy_": lambda: X.clone().cauchy_(),
    "aten.mul on torch.complex64": lambda: X.to(torch.complex64) * 1j,
    "aten.linalg_qr": lambda: torch.linalg.qr(X),
    "aten.lgamma_ .*as part of aten._foreach_lgamma_": lambda: torch._foreach_lgamma_([X.clone()]),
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
        results = [X.lgamma(), X.erfc(), X.lgamma()]
    assert [str(each.message).split()[0] for each in caught] == ["aten.lgamma", "aten.erfc"]
    assert {each.filename for each in caught} == {__file__}
    assert torch.equal(results[0], X.lgamma())


def test_strict_raises_before_an_operand_is_overwritten():
    x = X.clone()
    with reproducible(strict=True), pytest.raises(NotReproducible):
        x.lgamma_()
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
        lambda: X.cumsum(2),
        lambda: X.multinomial(1),
        lambda: X.bernoulli(),
        lambda: X.index_add(0, torch.tensor([40]), X[:1]),
        lambda: torch.nn.functional.cross_entropy(X, torch.full((40,), 300)),
        lambda: torch.nn.functional.binary_cross_entropy(X.abs() + 2, X * 0),
        lambda: X.to(torch.float8_e4m3fn).sort(),
        lambda: torch.nn.functional.avg_pool2d(X[None], 2, padding=2),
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
    refused = pytest.raises(NotReproducible, match="scatter with reduce='multiply'")
    with refused, reproducible(strict=True):
        torch.ones(2).scatter(0, torch.tensor([0]), 2.0, reduce="multiply")


class Odd(torch.nn.Module):
    def forward(self, x):
        return x.lgamma()


def test_a_refusal_names_the_operation_its_dtype_the_module_and_the_line():
    model = torch.nn.Sequential(torch.nn.ReLU(), torch.nn.Sequential(Odd()))
    with pytest.raises(NotReproducible) as refusal, reproducible(strict=True):
        model(X.bfloat16())
    line = Odd.forward.__code__.co_firstlineno + 1
    assert str(refusal.value) == (
        "reproducible: aten.lgamma is not covered, so its bits may vary: "
        f"on bfloat16, in 1.0 (Odd), at {__file__}:{line}"
    )


def test_a_refusal_in_the_backward_pass_says_so():
    loss = X.clone().requires_grad_().lgamma().sum()
    refused = pytest.raises(NotReproducible, match="in the backward pass, for LgammaBackward0, at ")
    with refused, reproducible(strict=True):
        loss.backward()


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_everyday_calls_work(mode):
    printed = str(X), repr(X.double() * 1e-9), f"{X[0, 0]:.3f}"
    with mode(), reproducible(strict=True):
        assert (str(X), repr(X.double() * 1e-9), f"{X[0, 0]:.3f}") == printed
        assert torch.allclose(X, X + 1e-9)
        assert not torch.allclose(X.double(), X.double() + 1e-3)
        torch.testing.assert_close(X, X + 1e-9)
        with pytest.raises(AssertionError, match="Greatest absolute difference"):
            torch.testing.assert_close(X, X + 1)


def test_an_unknown_accumulator_is_refused():
    with pytest.raises(cf.InvalidArgument, match="'float16'"), reproducible(accumulator="float16"):
        pass

"""`torch.compile(backend="cellfold")` has the bits of the block, and says when it cannot."""

import contextlib
import dataclasses
import tomllib
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import EntryPoint
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch.nn import functional as F  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402

import cellfold as cf  # noqa: E402
from cellfold.torch import NotReproducible, NotReproducibleWarning  # noqa: E402
from cellfold.torch.compiler import graphs, packed  # noqa: E402
from impl.compiled_cases import (  # noqa: E402
    backend,
    bits,
    compiled,
    in_the_block,
    plans_made,
    with_gradients,
)
from impl.torch_cases import random  # noqa: E402

X, W = random(5, 35), random(35, 6, seed=1)


@pytest.fixture(autouse=True)
def plans():
    torch.compiler.reset()
    with plans_made() as made:
        yield made


def counts(plans):
    return [(len(plan.programs), len(plan.singles)) for plan in plans]


def layer(x, w):
    return (x @ w).sum(-1)


def test_the_entry_point_is_the_back_end():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    value = project["entry-points"]["torch_dynamo_backends"]["cellfold"]
    assert EntryPoint("cellfold", value, "torch_dynamo_backends").load() is backend


def test_each_option_has_the_bits_that_it_has_in_the_block(plans):
    choices = {}, {"fused": True}, {"accumulator": "float64"}
    expected = [bits(in_the_block(layer, X, W, **options)) for options in choices]
    assert [bits(compiled(layer, **options)(X, W)) for options in choices] == expected
    assert expected[0] != expected[1] != expected[2] != expected[0]
    assert counts(plans) == [(1, 0)] * 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"options": {"fuse": True}}, "no option 'fuse', only fused, strict"),
        ({"options": {"fused": "no"}}, "True or False for fused, not 'no'"),
        ({"options": {"accumulator": "float16"}}, "None or 'float64' for accumulator"),
        ({"mode": "max-autotune"}, "no mode 'max-autotune'"),
    ],
)
def test_a_wrong_option_is_refused_at_once(arguments, message):
    with pytest.raises(cf.InvalidArgument, match=message):
        torch.compile(layer, backend=backend, **arguments)


def test_a_compiled_function_is_compiled_in_a_block_too_and_keeps_its_own_options(plans):
    function = compiled(layer, fused=True, fullgraph=True)
    inside = [in_the_block(function, X, W) for _ in range(2)]
    assert bits([*inside, function(X, W)]) == bits(in_the_block(layer, X, W, fused=True)) * 3
    assert counts(plans) == [(1, 0)]


def test_another_back_end_is_left_alone():
    assert torch.equal(torch.compile(torch.lgamma, backend="eager")(X), X.lgamma())


def test_a_weight_is_read_afresh_however_it_changes():
    w, function = nn.Parameter(W.clone(), requires_grad=False), compiled(layer)
    changes = (
        lambda: None,
        lambda: w.mul_(2),
        lambda: w.data.numpy().fill(0.3),
        lambda: setattr(w, "data", W + 1),
    )
    for change in changes:
        change()
        assert bits(function(X, w)) == bits(in_the_block(layer, X, w))


def test_results_have_pytorchs_strides_and_share_memory_as_its_do():
    def function(x, total):
        y = x.t() * 2
        total += y[0]
        return y, y[1:], x[1], x.clone(), x.clone(), torch.ones(3), y + 1

    x, total, expected_total = X[:, ::2], torch.ones(5), torch.ones(5)
    ours, theirs = (run := compiled(function))(x, total), function(x, expected_total)
    assert bits([ours, total]) == bits([theirs, expected_total])
    assert [it.stride() for it in ours] == [it.stride() for it in theirs]
    memory = [it.untyped_storage().data_ptr() for it in (*ours, x)]
    assert list(map(memory.index, memory)) == [0, 0, 2, 3, 4, 5, 6, 2]
    ours[5].zero_()
    assert run(x, total)[5].tolist() == [1, 1, 1]


@pytest.mark.parametrize("token", [-1, 5])
def test_an_index_out_of_range_gets_pytorchs_error(token):
    function = compiled(lambda tokens: F.embedding(tokens, X))
    assert torch.equal(function(torch.tensor([4])), X[4:])
    with pytest.raises(IndexError, match="out of range"):
        function(torch.tensor([token]))


def test_what_is_not_covered_is_reported(plans):
    def function(x):
        return (x * 2).lgamma() * 3

    with pytest.raises(NotReproducible, match="lgamma is not covered"):
        compiled(function)(X)
    with pytest.warns(NotReproducibleWarning, match="lgamma is not covered"):
        assert torch.equal(compiled(function, strict=False)(X), function(X))
    assert counts(plans) == [(2, 1)] * 2


def test_a_program_that_is_not_proved_is_not_used(monkeypatch):
    def swapping(program, **options):
        lowered = bufferize(program, **options)
        return dataclasses.replace(lowered, results=lowered.results[::-1])

    def function(x):
        return x * 2, x * 3

    bufferize = cf.bufferize
    monkeypatch.setattr(cf, "bufferize", swapping)
    with pytest.warns(RuntimeWarning, match="is not proved.*refuted"):
        assert bits(compiled(function)(X)) == bits(function(X))
    assert bits(compiled(function, validate=False)(X)) == bits(function(X)[::-1])


def broken(x, w):
    return torch.compiler.disable(layer)(x * 2, w) * 3


def test_code_that_is_in_no_graph_is_covered(plans):
    assert bits(compiled(broken)(X, W)) == bits(in_the_block(broken, X, W)) != bits(broken(X, W))
    assert counts(plans) == [(1, 0)] * 2
    with torch.compiler.set_stance("force_eager"):
        assert bits(compiled(layer)(X, W)) == bits(in_the_block(layer, X, W))
    with pytest.raises(NotReproducible, match="lgamma"):
        compiled(lambda x: torch.compiler.disable(torch.lgamma)(x * 2))(X)


@pytest.mark.filterwarnings("ignore:The .grad attribute of a Tensor that is not a leaf")
def test_the_gradient_of_such_code_needs_a_block():
    operands, function = (X.clone().requires_grad_(), W), compiled(broken)
    ours, expected = (in_the_block(with_gradients, it, operands) for it in (function, broken))
    assert bits(ours) == bits(expected)
    with pytest.raises(NotReproducible, match=r"call backward\(\) inside"):
        with_gradients(function, operands)


def test_a_float_that_changes_stays_a_python_number():
    def function(x, factor):
        return x * factor + factor

    x, run = X.bfloat16(), compiled(function)
    for factor in 0.1, 0.3, 0.7:
        assert bits(run(x, factor)) == bits(in_the_block(function, x, factor))


def test_training_has_the_blocks_gradients_samples_and_statistics(plans):
    def trained(wrap, block):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Linear(35, 6), nn.BatchNorm1d(6), nn.Dropout(0.3), nn.ReLU())
        return bits([block(with_gradients, wrap(model), [X], model.parameters()), *model.buffers()])

    assert trained(compiled, lambda f, *args: f(*args)) == trained(lambda it: it, in_the_block)
    assert [str(it) for plan in plans for it in plan.singles] == ["aten.bernoulli.p"]


def test_an_encoder_layer_is_one_program_under_autocast_too(plans):
    model = nn.TransformerEncoderLayer(8, 2, 8, batch_first=True).eval()
    x, run = random(2, 3, 8), compiled(model, validate=False)
    with torch.inference_mode(), torch.autocast("cpu"):
        assert bits(run(x)) == bits(in_the_block(model, x))
    assert counts(plans) == [(1, 0)]


def test_a_growing_cache_compiles_nothing_until_a_size_comes_back(plans, monkeypatch):
    def step(x, cache):
        for _ in range(3):
            x = x * 2 + 1
            x = layer(x, torch.cat([cache, x]).t())[:, None].expand(1, 35).contiguous()
        return x

    def check(*lengths):
        for length in lengths:
            torch._dynamo.mark_dynamic(cache := random(length, 35), 0)
            assert bits(run(X[:1], cache)) == bits(in_the_block(step, X[:1], cache))

    monkeypatch.setattr(graphs, "KEPT", 2)
    run = compiled(step)
    check(2, 3, 4, 2, 3, 4)
    (general,) = plans
    assert len(set(map(id, general.programs))) < len(general.programs)
    check(4, 4, 4)
    assert counts(plans[1:]) == [(1, 0)]
    check(5, 5, 6, 6, 4)
    assert len(plans) == 4
    check(4)
    assert len(plans) == 5


def test_branches_and_shapes_that_depend_on_values_run_as_in_the_block():
    def function(x, w):
        chosen = torch.cond(x[0, 0] > 0, layer, lambda x, w: -layer(x, w), (x, w))
        return (chosen[chosen > 0] * 3).sum()

    run = compiled(function, fullgraph=True)
    for x in X, -X:
        chosen = in_the_block(layer, x, W) * x[0, 0].sign()
        assert bits(run(x, W)) == bits(in_the_block(torch.sum, chosen[chosen > 0] * 3))


def test_a_checkpoint_draws_the_same_samples_again():
    def function(x):
        return checkpoint(lambda x: F.dropout(x * 3) * x, x, use_reentrant=False)

    operands = [X.clone().requires_grad_()]
    expected = in_the_block(with_gradients, function, operands)
    assert bits(with_gradients(compiled(function), operands)) == bits(expected)


def test_a_ratio_of_symbolic_sizes_stays_a_python_number():
    def function(x):
        return x * (1 / len(x) ** 0.5)

    assert bits(compiled(function, dynamic=True)(X)) == bits(function(X))


def test_a_call_leaves_pytorch_as_it_was_even_if_it_fails():
    def state():
        keys = torch._C._dispatch_tls_local_include_set()
        return str(keys), torch.backends.mha.get_fastpath_enabled(), torch.get_num_threads()

    before = state()
    with pytest.raises(NotReproducible):
        compiled(lambda x: x.lgamma())(X)
    assert state() == before


def test_threads_share_a_compiled_function():
    run, inputs = compiled(layer), [X + n for n in range(8)]
    run(X, W)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(run, inputs, [W] * len(inputs)))
    assert bits(results) == bits([in_the_block(layer, x, W) for x in inputs])
    assert torch.backends.mha.get_fastpath_enabled()


def test_frozen_weights_are_packed_once_and_again_after_a_counted_write():
    model = torch.nn.Sequential(torch.nn.Linear(24, 128), torch.nn.GELU(), torch.nn.Linear(128, 5))
    compiled = torch.compile(model, backend="cellfold", options={"fused": True, "frozen": True})
    x, seen = torch.randn(7, 24), []

    def check():
        with torch.no_grad():
            result = compiled(x)
            with cf.torch.reproducible(fused=True):
                assert torch.equal(result, model(x))
        seen.append(packed._kept[model[0].weight][1])

    check()
    check()
    assert seen[0] is seen[1]
    assert model[2].weight not in packed._kept  # Its 5 columns fill no panel.
    model.load_state_dict({name: it + 1 for name, it in model.state_dict().items()})
    check()
    model[0].weight.data = torch.randn(128, 24)
    check()
    model[0].weight.grad = torch.ones(128, 24)
    torch.optim.SGD(model.parameters(), lr=0.5).step()
    check()
    assert len(set(map(id, seen))) == 4


def test_a_product_of_one_row_packs_no_weight():
    model = torch.nn.Linear(24, 128)
    with torch.no_grad():
        compiled(model, frozen=True)(torch.randn(1, 24))
    assert model.weight not in packed._kept


@pytest.mark.parametrize("form", ["foreach", "fused"])
@pytest.mark.parametrize("setting", [contextlib.nullcontext, cf.torch.reproducible])
def test_frozen_weights_follow_every_form_of_an_optimiser(form, setting):
    model, x = torch.nn.Linear(24, 128), torch.randn(7, 24)
    frozen = compiled(model, frozen=True)
    model.weight.grad = torch.ones(128, 24)
    with torch.no_grad():
        before = frozen(x)
        with setting():
            torch.optim.AdamW(model.parameters(), **{form: True}).step()
        assert bits(frozen(x)) == bits(in_the_block(model, x)) != bits(before)


def test_a_refusal_names_the_module_and_the_line_that_were_traced():
    class Gamma(nn.Module):
        def forward(self, x):
            return x.lgamma()

    line = Gamma.forward.__code__.co_firstlineno + 1
    place = rf"in 1 \(Gamma\), at \S*test_torch_compile.py:{line}"
    with pytest.raises(NotReproducible, match=place):
        compiled(nn.Sequential(nn.ReLU(), Gamma()))(X)

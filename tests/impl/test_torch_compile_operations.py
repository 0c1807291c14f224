"""Every operation that the block accepts has the same bits compiled, and so has its gradient."""

import functools
import inspect

import pytest

torch = pytest.importorskip("torch")

from torch.nn import functional as F  # noqa: E402

from cellfold.torch.compiler.elements import TRANSLATIONS  # noqa: E402
from impl import torch_cases  # noqa: E402
from impl.compiled_cases import bits, compiled, in_the_block, plans_made, with_gradients  # noqa: E402
from impl.torch_cases import MIXING, aten  # noqa: E402
from impl.torch_rows import CASES, operands  # noqa: E402

torch.compiler.assume_constant_result(torch_cases.random)

AWKWARD = "addcdiv", "softshrink", "scatter_reduce"
"""PyTorch would trace the first two with formulas of its own. The last's rule calls itself."""

APART = "assertions", "foreach"
"""Dynamo refuses the first. An optimiser takes other steps when it is being traced."""

WITHOUT_GRADIENT = "flash_backward", "silu_backward", "remainders", "steps", "views"
"""PyTorch has none for these, or for `lift_fresh` none that its eager and traced code agree on."""

BY_ROWS = ("cross_entropy",)
"""Dynamo reads `for row in x` as one selection for each row, whose gradients add zeros to -0.0."""


def slow(*values):
    return [pytest.param(value, marks=pytest.mark.slow) for value in values]


def functions_of(name):
    """A case that takes gradients itself is taken apart, as Dynamo would not capture it."""
    case = CASES[name]
    inner = inspect.isfunction(case) and inspect.getclosurevars(case).nonlocals.get("functions")
    return [lambda x, y, f=f: f(x) for f in inner] if inner else [lambda x, y: case(x, y)]


def differences(name, dtype, description, *, grad=False, **options):
    """The places of the results that differ."""

    def results(function):
        x, y = (it.clone() for it in operands(name, dtype)[description])
        found = in_the_block(with_gradients, function, (x.requires_grad_(grad), y))
        return bits([found[0], found[1][0] + 0] if grad and name in BY_ROWS else found)

    found = []
    for function in functions_of(name):
        torch.compiler.reset()
        with plans_made() as plans:
            pairs = zip(results(compiled(function, **options)), results(function), strict=True)
        assert plans
        found += [place for place, (ours, theirs) in enumerate(pairs) if ours != theirs]
    return found


def translated(x, y):
    """Every translation, in one graph."""
    image, at, mask = x.unflatten(2, (5, 7)), (y > 0).long() * 2, y < 0
    pairs = [(x, y), (y, x), (x, 0.1), (x, y[0, 0, 2].float() + 0.1), (x, at * 257), (at, 0.1)]
    arithmetic = torch.add, torch.sub, torch.rsub, torch.mul, torch.div
    comparisons = torch.eq, torch.ne, torch.lt, torch.le, torch.gt, torch.ge
    logic = torch.logical_and, torch.logical_or, torch.logical_xor
    return [
        [f(*pair) for f in arithmetic for pair in pairs],
        [f(x, other) for f in comparisons for other in (y, 0.1)],
        [f(x, y) for f in (*logic, torch.maximum, torch.minimum)],
        [mask & (x > 0), mask | (x > 0), at ^ 3, ~mask, mask * mask, x.logical_not()],
        [-x, x.abs(), x.reciprocal(), x.isnan(), x.nan_to_num(), x.relu(), F.leaky_relu(x, 0.1)],
        [x.clamp(-0.0, 0.1), x.clamp(y, -y), x.clamp_min(y), x.clamp_max(0), F.hardtanh(x, 0, 6)],
        [aten.threshold_backward(y, x, 0.1), aten.hardtanh_backward(y, x, 0, 0.1)],
        [aten.leaky_relu_backward(y, x, 0.1, False), torch.where(mask, x, 0.1)],
        [x.masked_fill(mask, 0.1), x.double().to(x.dtype), x.bool(), x.clone().copy_(at)],
        [x.amax(2), x.amin((0, 1)), x.argmax(2), x.argmin(), mask.any(1), x.all()],
        [at.sum(1), mask.cumsum(2), x.clone().fill_(0.1), x.clone().zero_()],
        [x.new_zeros(2), x.new_ones(2), x.new_full([2], 0.1), x.new_empty(2).fill_(1)],
        [f(x).add(y) for f in (torch.zeros_like, torch.ones_like)],
        [torch.full_like(x, 0.1), torch.empty_like(x).copy_(y), torch.tensor([0.5]) * x],
        [x.slice_scatter(y[:, 1::2], 1, 0, 4, 2), x.select_scatter(y[:, 0], 1, 2)],
        [aten.slice_backward(x, (3, 6, 35), 1, 1, 5, 1), aten.select_backward(x[0], x.shape, 0, 1)],
        [torch.cat([x, at], 1), torch.stack([x, y], -1), x.repeat(2, 1, 2, 1), x.flip(0, 2)],
        [x.roll((1, -3), (0, 2)), F.pad(x, (2, -1, 0, 1), value=0.1), x.tril(1), x.triu(-1)],
        [F.embedding(at, x[0]), x.index_select(1, at[0, 0]), x[at[0] - 2, :, at[1]], x[:, at[0]]],
        [x.gather(1, at[:2, :, :9]), x.scatter(1, at[:, :1], 0.1), aten._unsafe_index(x, [at[0]])],
        [F.pad(image, (1, 2, 0, 1), mode) for mode in ("reflect", "replicate")],
        [F.interpolate(image, (7, 9), mode=mode) for mode in ("nearest", "nearest-exact")],
        F.max_pool2d(image, (2, 3), 2, 1, (2, 1), ceil_mode=True, return_indices=True),
        [x[1:, ::3, 2::2] * 2, x.diagonal(1, 1, 2) * 2, x.unfold(2, 5, 3) * 2, x.mT[..., None] * 2],
    ]


@pytest.mark.parametrize("dtype", [torch.bfloat16, *slow(torch.float32, torch.float16)], ids=str)
def test_each_translation_has_the_bits_of_pytorchs_own_operation(dtype, monkeypatch):
    def noting(name, function, *args, **options):
        used.add(name)
        return function(*args, **options)

    used = set()
    for name, function in TRANSLATIONS.items():
        monkeypatch.setitem(TRANSLATIONS, name, functools.partial(noting, name, function))
    torch.compiler.reset()
    with plans_made() as plans:
        run = compiled(translated, validate=False, fullgraph=True)
        for pair in operands("", dtype).values():
            assert bits(run(*pair)) == bits(in_the_block(translated, *pair))
    assert [(len(plan.programs), plan.singles) for plan in plans] == [(1, [])]
    assert TRANSLATIONS.keys() - used == set()


@pytest.mark.parametrize("name", [*AWKWARD, *slow(*sorted(CASES.keys() - {*AWKWARD, *APART}))])
def test_an_operation_and_its_gradient_have_the_blocks_bits(name):
    grad = name not in WITHOUT_GRADIENT
    assert differences(name, torch.bfloat16, "random", grad=grad) == []


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(CASES.keys() - {*APART, "experts"}))
def test_special_values_and_symbolic_sizes_have_them_too(name):
    assert differences(name, torch.float16, "special", validate=False) == []
    assert differences(name, torch.float32, "random", validate=False, dynamic=True) == []


@pytest.mark.slow
@pytest.mark.parametrize("name", MIXING)
def test_and_so_have_mixed_dtypes(name):
    for description in operands(name, torch.bfloat16):
        assert differences(name, torch.bfloat16, description, validate=False) == [], description

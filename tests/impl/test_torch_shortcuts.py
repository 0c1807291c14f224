"""A shortcut gives what the trip through the dispatcher gives, and hides no call that matters."""

import contextlib
import warnings

import pytest

torch = pytest.importorskip("torch")

from torch.autograd import forward_ad  # noqa: E402
from torch.nn import functional  # noqa: E402
from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402

from cellfold.torch import NotReproducible, mode, reproducible  # noqa: E402
from cellfold.torch.shortcuts import SHORTCUTS  # noqa: E402

ALONE = "clone contiguous erf exp flatten float neg relu relu6 rsqrt sigmoid sqrt squeeze tanh"
ARGUMENTS = {
    **dict.fromkeys(ALONE.split(), lambda x: [(x,)]),
    **dict.fromkeys(["gelu", "hardtanh", "silu"], lambda x: [(x,)]),
    **dict.fromkeys(["cat", "stack"], lambda x: [([x, x],)]),
    **dict.fromkeys(["expand", "reshape", "view"], lambda x: [(x, x.shape), (x, (-1,))]),
    **dict.fromkeys(["pow", "__pow__"], lambda x: [(x, 2), (x, 3), (x, 2.0), (x, x)]),
    **dict.fromkeys(
        ["chunk", "mean", "softmax", "split", "unsqueeze"], lambda x: [(x, 1), (x, -1), (x, 9)]
    ),
    **dict.fromkeys(
        ["add", "add_", "div", "mul", "mul_", "sub"],
        lambda x: [(x, y) for y in (x[:1] * 3, 0.1, torch.tensor([2049]), x.double(), 1j)],
    ),
    "__getitem__": lambda x: [(x, (..., slice(1))), (x, x > 0), (x, [0, 0])],
    "addmm": lambda x: [(x[0, 0, 0, :3], x[0, 0], x[0, 0].T), (x[0, 0], x[0, 0], x[0, 0].T)],
    "batch_norm": lambda x: [
        (x, x[0, :, 0, 0], x[0, :, 0, 1].abs(), *rest)
        for rest in [(), (x[1, :, 0, 0], x[1, :, 0, 1]), (x[0, 0, 0],), (None, None, False, 0.1, 0)]
    ],
    "conv2d": lambda x: [
        (x, x[..., :2], x[0, 0, :2, 0], (1, 2), (1, 0), (1, 1), 1),
        (x, x[:, :2, :1, :1], None, (1, 1), (0, 0), (1, 1), 2),
        (x, x, None, (1, 1), "valid", (1, 1), 1),
        (x, x, None, (1, 1), (-1, 0), (1, 1), 1),
        (x[0], x),
    ],
    "dropout": lambda x: [(x, 0.5, False), (x, 0.5, True)],
    "layer_norm": lambda x: [(x, (8,)), (x, (8,), x[0, 0, 0], x[0, 0, 1]), (x, (7,))],
    "linear": lambda x: [(x, x[0, 0]), (x, x[0, 0], x[0, 0, :, 0]), (x, x[0, 0].double()), (x, x)],
    "masked_fill": lambda x: [(x, x > 0, 0.1)],
    "matmul": lambda x: [(x, x.mT), (x, x[0, 0, 0]), (x, x)],
    "pad": lambda x: [(x, (1, 2)), (x, (1, 1, 1, 1), "reflect")],
    "permute": lambda x: [(x, (3, 1, 0, 2))],
    "scaled_dot_product_attention": lambda x: [
        (x, x, x),
        (x, x, x, x[..., :3] > 0),
        (x, x, x, None, 0.0, True),
        (x, x, x, None, 0.5),
        (x, x[:, :1], x[:, :1]),
        (x, x[:, :2], x[:, :2]),
    ],
    "t": lambda x: [(x[0, 0],)],
    "to": lambda x: [(x, torch.float16), (x, "meta")],
    "transpose": lambda x: [(x, 1, 2)],
    "type_as": lambda x: [(x, x.half())],
}


def outcome(function, args, **options):
    """The results with their layouts, or the error; and the warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.manual_seed(0)
        try:
            with reproducible():
                found = function(*args, **options)
        except Exception as error:
            return repr(error)
    results = [
        (x.dtype, x.shape, x.stride(), x.is_meta or str(x.tolist()))
        for x in (found if isinstance(found, tuple) else [found])
    ]
    return results, [str(it.message).partition(":")[0] for it in caught]


def operand(dtype=torch.float32, turned=False):
    x = (3 * torch.randn(2, 4, 3, 8, generator=torch.Generator().manual_seed(0))).to(dtype)
    return x.transpose(1, 2).contiguous().transpose(1, 2) if turned else x


@pytest.mark.parametrize("function", SHORTCUTS, ids=lambda function: function.__name__)
def test_a_shortcut_gives_what_the_dispatcher_gives(function, monkeypatch):
    name = function.__name__ if function is not torch.Tensor.__pow__ else "__pow__"

    def outcomes():
        found = []
        for dtype in torch.float32, torch.bfloat16, torch.float64, torch.int64:
            for turned, grad in (False, torch.inference_mode), (True, torch.no_grad):
                with grad():
                    found += [
                        outcome(function, it) for it in ARGUMENTS[name](operand(dtype, turned))
                    ]
        return found

    short = outcomes()
    monkeypatch.setattr(mode, "SHORTCUTS", {})
    assert short == outcomes()
    assert not isinstance(short[0], str)


@torch.no_grad()
def test_grouped_queries_have_the_bits_of_repeated_keys():
    x, attend = operand(), functional.scaled_dot_product_attention
    shared, repeated = x[:, :2], x[:, :2].repeat_interleave(2, 1)
    expected = outcome(attend, (x, repeated, repeated))
    assert outcome(attend, (x, shared, shared), enable_gqa=True) == expected


class Watching(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        return func(*args, **(kwargs or {}))


@pytest.mark.parametrize(
    ("setting", "trips"),
    [
        (contextlib.nullcontext, False),
        (torch.inference_mode, False),
        (torch.enable_grad, True),
        (Watching, True),
        (lambda: torch.device("cpu"), True),
        (lambda: torch.autocast("cpu"), True),
        (forward_ad.dual_level, True),
    ],
)
@torch.no_grad()
def test_calls_make_the_trip_unless_nothing_else_would_act(setting, trips, monkeypatch):
    x, seen, describe = operand()[0, 0], set(), mode._describe
    monkeypatch.setattr(mode, "_describe", lambda op: seen.add(op.__name__) or describe(op))
    with setting(), reproducible(strict=True):
        functional.silu(functional.linear(x, x) + 1)
    assert "silu.default" in seen if trips else not seen


def test_a_result_can_join_a_graph_later():
    """A view that was made with no gradient could not."""
    x, weight = operand(), torch.ones(8, requires_grad=True)
    with reproducible(strict=True):
        with torch.no_grad():
            result = functional.layer_norm(x, (8,))
        result.mul_(weight).sum().backward()
    assert weight.grad.any()


@torch.no_grad()
def test_transforms_and_unusual_tensors_are_still_seen():
    x = operand()
    with reproducible(strict=True):
        assert torch.equal(torch.vmap(functional.silu)(x), functional.silu(x))
        assert torch.equal(torch._neg_view(x).exp(), (-x).exp())
    for unusual in x.to("meta"), x.to_sparse(), x.to(torch.complex64):
        with pytest.raises(NotReproducible), reproducible(strict=True):
            unusual + unusual

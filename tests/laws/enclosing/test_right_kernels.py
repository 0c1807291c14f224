"""No right kernel falls outside: not PyTorch's own, and not one in another style."""

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from cellfold_laws.check.enclosing import Allowances, enclose  # noqa: E402
from enclosure_cases import CASES, VALUES, arguments, as_array, results_of  # noqa: E402
from enclosure_styles import STYLES  # noqa: E402

DTYPES = (torch.float32, torch.bfloat16, torch.float16, torch.float64)
SOME = ("normal", "grid", "offset", "special")


def outside(enclosures, results):
    pairs = zip(enclosures, results, strict=True)
    return [int(enclosed.outside(as_array(result)).sum()) for enclosed, result in pairs]


def pytorch_is_wrong(name, dtype, values, backward):
    """It leaks infinities out of a window, and adds up the bias's gradient in half precision."""
    leaks = name == "conv1d" and dtype == torch.bfloat16 and values in ("masked", "special")
    return leaks or (name == "layer_norm" and backward and dtype.itemsize == 2)


def check_pytorch(name, dtype, values, backward):
    reference, shapes = CASES[name]
    args = arguments(shapes, values, dtype)
    floats = [it for it in results_of(reference, args) if it.is_floating_point()]
    cotangents = [torch.randn_like(it) for it in floats] if backward and floats else None
    if not pytorch_is_wrong(name, dtype, values, backward):
        found = enclose(reference, args, cotangents=cotangents)
        results = results_of(reference, args, cotangents)
        assert not any(outside(found, results)), (dtype, values)


@pytest.mark.parametrize("name", CASES)
def test_pytorch_is_inside(name):
    for dtype, values in zip(DTYPES, SOME, strict=True):
        check_pytorch(name, dtype, values, backward=True)
    check_pytorch(name, torch.float32, "special", backward=False)
    check_pytorch(name, torch.bfloat16, "normal", backward=False)


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_pytorch_is_inside_on_every_kind_of_value(name):
    for dtype in DTYPES:
        for values in VALUES:
            check_pytorch(name, dtype, values, backward=True)


@pytest.mark.parametrize("name", CASES)
def test_an_error_of_a_thousandth_is_outside(name):
    reference, shapes = CASES[name]
    args = arguments(shapes, "normal", torch.float32)
    result = as_array(results_of(reference, args)[0])
    step = np.abs(result).max() / 1000 if result.dtype.kind == "f" else 1
    assert enclose(reference, args)[0].outside(result + step).mean() > 0.9


@pytest.mark.parametrize("name", STYLES)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_other_styles_are_inside(name, dtype):
    reference, kernels, shapes = STYLES[name]
    for values in VALUES if dtype == torch.float32 else SOME:
        args = arguments(shapes, values, dtype)
        found = enclose(reference, args)
        for style, kernel in kernels.items():
            overflows = (name, style, dtype) == ("attention", "by_hand", torch.float16)
            declared = overflows and enclose(reference, args, Allowances(intermediate="float16"))
            assert outside(declared or found, [kernel(*args)]) == [0], (style, values)


@pytest.mark.parametrize(
    "name", [it for it in STYLES if it.startswith(("softmax", "att", "layer"))]
)
def test_their_gradients_are_inside(name):
    reference, kernels, shapes = STYLES[name]
    for values in ("normal", "grid", "offset", "small"):
        args = arguments(shapes, values, torch.float32)
        cotangents = [torch.randn_like(reference(*args))]
        found = enclose(reference, args, cotangents=cotangents)
        for style, kernel in kernels.items():
            assert not any(outside(found, results_of(kernel, args, cotangents))), (style, values)


@pytest.mark.parametrize("name", ["softmax", "gelu", "gelu_tanh", "log_softmax", "var", "cumsum"])
def test_jax_is_inside(name):
    jax = pytest.importorskip("jax")
    kernel = {
        "softmax": jax.nn.softmax,
        "log_softmax": jax.nn.log_softmax,
        "gelu": lambda x: jax.nn.gelu(x, approximate=False),
        "gelu_tanh": jax.nn.gelu,
        "var": lambda x: x.var(ddof=1),
        "cumsum": lambda x: x.astype("float32").cumsum(1).astype(x.dtype),
    }[name]
    reference, shapes = CASES[name]
    for dtype in DTYPES[:3]:
        compiled = jax.jit(kernel)
        for values in ("normal", "grid", "offset", "small"):
            (x,) = arguments(shapes, values, dtype)
            result = compiled(jax.numpy.asarray(x.float().numpy(), str(dtype)[6:]))
            assert not enclose(reference, [x])[0].outside(np.asarray(result, np.float64)).any()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["softmax", "layer_norm", "var_mean", "mish", "attention_by_hand"])
@pytest.mark.parametrize("dtype", DTYPES[:3], ids=str)
def test_torch_compile_is_inside(name, dtype):
    reference, shapes = CASES[name]
    torch.compiler.reset()
    kernel = torch.compile(reference, fullgraph=True)
    for values in VALUES:
        args = arguments(shapes, values, dtype)
        assert not any(outside(enclose(reference, args), results_of(kernel, args))), values

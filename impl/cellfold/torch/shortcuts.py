"""The common calls of inference, run without a trip through PyTorch's dispatcher and back.

A decoding step is thousands of small calls, and that trip costs more than most of them do. When no
gradient is kept, nothing else is watching and the tensors are plain ones, it can end in one way
only: an exact function runs as it is, and a covered one runs its rule. Any other call makes the
trip, as does one that a rule declines, so shortcuts report nothing and change no bit.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import _C, Tensor
from torch.autograd import forward_ad
from torch.nn import functional

from cellfold.torch import composites
from cellfold.torch.bridge import HALVES, cast, wide
from cellfold.torch.rules import RULES, require

Shortcut = Callable[[Any, Any, dict[str, Any]], Any]
"""Takes the function, its arguments and its options. Gives the result, or `NotImplemented`."""

SHORTCUTS: dict[Any, Shortcut] = {}

_FULL = torch.float32, torch.float64
_DTYPES = {*_FULL, *HALVES, torch.int64, torch.int32, torch.bool}
_TENSORS = {Tensor, torch.nn.Parameter}
_SEQUENCES = {tuple, list}
_SIMPLE = {int, float, bool, str, slice, type(None), type(...), torch.Size, torch.dtype}
_SIMPLE |= {torch.device, torch.memory_format}

_PYTHON = _C.DispatchKey.Python
_DOWN_TO_PYTHON = _C._dispatch_keyset_full() - _C._dispatch_keyset_full_after(_PYTHON)
"""The keys that are off while a dispatch mode runs a rule."""


def _bits(*names: str) -> int:
    keys = filter(None, map(_C._parse_dispatch_key, names))
    return sum(_C.DispatchKeySet(key).raw_repr() for key in keys)


def _keys_of_a_tensor(inference: bool) -> int:
    with _C.DisableTorchFunction(), _C._DisableTorchDispatch(), torch.inference_mode(inference):
        return int(_C._dispatch_keys(torch.empty(0, device="cpu")).raw_repr())


_PLAIN_KEYS = {_keys_of_a_tensor(False), _keys_of_a_tensor(True)}
_FOREIGN_KEYS = ~_bits(
    "BackendSelect", "ADInplaceOrView", "Python", "PythonTLSSnapshot", composites.KEY_NAME
)
"""Tracing, `vmap` and PyTorch's other transforms each switch on one of these."""


def are_open(interceptor: object) -> bool:
    """Whether this thread keeps no gradient, and has no mode on but the block's."""
    return (
        not torch.is_grad_enabled()
        and _C._len_torch_dispatch_stack() == 1
        and _C._get_dispatch_stack_at(0) is interceptor
        and not _C._len_torch_function_stack()
        and forward_ad._current_level < 0
    )


def are_plain(values: Any) -> bool:
    """Whether each tensor among them is real, dense, on the CPU, and stands for nothing else."""
    for value in values:
        if (kind := type(value)) in _SIMPLE:
            continue
        if kind in _TENSORS:
            if value.dtype not in _DTYPES or _C._dispatch_keys(value).raw_repr() not in _PLAIN_KEYS:
                return False
        elif kind not in _SEQUENCES or not are_plain(value):
            return False
    return True


def _named(names: str) -> list[Any]:
    """The functions and methods that have these names."""
    homes = torch, Tensor, functional
    return [getattr(it, name) for name in names.split() for it in homes if hasattr(it, name)]


def _exact(names: str, when: Callable[[Any, dict[str, Any]], bool] | None = None) -> None:
    def shortcut(func: Any, args: Any, options: dict[str, Any]) -> Any:
        if when and not when(args, options):
            return NotImplemented
        with _C._DisableTorchDispatch():
            return func(*args, **options)

    SHORTCUTS.update(dict.fromkeys(filter(callable, _named(names)), shortcut))


def _has_no_option(operands: Any, options: dict[str, Any]) -> bool:
    return len(operands) == 2 and not options


def _needs_no_promoting(operands: Any, options: dict[str, Any]) -> bool:
    """See `choices.promote_first`."""
    if len(operands) != 2 or options or type(operands[0]) not in _TENSORS:
        return False
    dtype, right = operands[0].dtype, operands[1]
    return dtype in _FULL or type(right) not in _TENSORS or right.dtype in HALVES


_exact("__getitem__ chunk expand flatten permute reshape split squeeze t transpose unsqueeze view")
_exact("cat clone contiguous float masked_fill stack to type_as")
_exact("hardtanh neg relu relu6")
_exact("add add_ sub", _has_no_option)
_exact("div mul mul_", _needs_no_promoting)
_exact("dropout", lambda _, options: options.get("training") is False)
_exact("pad", lambda _, options: options.get("mode") == "constant")


def _covered(*functions: Any) -> Callable[[Callable[..., Any]], None]:
    """The decorated function takes their arguments, and calls the rule that they would reach."""

    def register(rule: Callable[..., Any]) -> None:
        def shortcut(func: Any, args: Any, options: dict[str, Any]) -> Any:
            transformed = _C._dispatch_tls_local_include_set().raw_repr() & _FOREIGN_KEYS
            if transformed or _C._is_any_autocast_enabled():  # They would see nothing of a rule.
                return NotImplemented
            try:
                with _C._ExcludeDispatchKeyGuard(_DOWN_TO_PYTHON):
                    return rule(*args, **options) if args[0].is_floating_point() else NotImplemented
            except Exception:  # Nothing has been written, and the long way names the cause.
                return NotImplemented

        SHORTCUTS.update(dict.fromkeys(functions, shortcut))

    return register


def _run(name: str, *args: Any, **options: Any) -> Any:
    return RULES[name].function(*args, **options)


for _name in ("erf", "exp", "sigmoid", "sqrt", "tanh"):
    _covered(*_named(_name))(functools.partial(lambda name, x, /: _run(name, x), _name))


@_covered(functional.gelu)
def _gelu(x: Tensor, /, *, approximate: str = "none") -> Any:
    return _run("gelu", x, approximate=approximate)


@_covered(functional.silu)
def _silu(x: Tensor, /, inplace: bool) -> Any:
    return NotImplemented if inplace else _run("silu", x)


@_covered(*_named("rsqrt"))
def _rsqrt(x: Tensor, /) -> Any:
    return cast(_run("sqrt", wide(x)).reciprocal_(), x.dtype)


@_covered(*_named("pow"), Tensor.__pow__)
def _square(x: Tensor, exponent: Any, /) -> Any:
    return x * x if type(exponent) is int and exponent == 2 and x.dtype in _FULL else NotImplemented


@_covered(*_named("mean"))
def _mean(x: Tensor, /, dim: int, keepdim: bool = False) -> Any:
    require(type(dim) is int and type(keepdim) is bool)
    return _run("mean", x, [dim], keepdim)


@_covered(*_named("softmax"))
def _softmax(x: Tensor, /, dim: int, *, _stacklevel: int = 0, dtype: Any = None) -> Any:
    require(type(dim) is int and dtype in (None, x.dtype))
    return _run("_softmax", x, dim)


@_covered(functional.linear)
def _linear(x: Tensor, /, weight: Tensor, bias: Tensor | None = None) -> Any:
    require(weight.ndim == 2 and (bias is None or bias.ndim == 1))
    return _run("linear", x, weight, bias)


@_covered(*_named("matmul"))
def _matmul(left: Tensor, right: Tensor, /) -> Any:
    require(right.is_floating_point())
    return _run("matmul", left, right)


@_covered(torch.addmm)
def _addmm(bias: Tensor, left: Tensor, right: Tensor, /) -> Any:
    return _run("addmm", bias, left, right)


@_covered(functional.layer_norm)
def _layer_norm(x: Tensor, shape: Any, /, weight: Any, bias: Any, eps: float) -> Any:
    require(type(eps) is float)
    return _run("layer_norm", x, shape, weight, bias, eps)


@_covered(functional.batch_norm)
def _batch_norm(x: Tensor, *running: Tensor, weight: Any, bias: Any, **options: Any) -> Any:
    require(options["training"] is False and options["eps"] > 0 and x.numel())
    require(all(it is None or it.dtype is x.dtype for it in (*running, weight, bias)))
    return _run("native_batch_norm", x, weight, bias, *running, False, 0.0, options["eps"])[0]


@_covered(functional.conv2d)
def _convolution(x: Tensor, weight: Tensor, bias: Any, *rest: Any) -> Any:
    """As the module calls it, with pairs of integers."""
    stride, padding, dilation, groups = rest
    require(x.ndim == 4 and all(type(n) is int for n in (*stride, *padding, *dilation, groups)))
    return _run("convolution", x, weight, bias, stride, padding, dilation, False, (0, 0), groups)


@_covered(functional.scaled_dot_product_attention)
def _attention(*operands: Any, **options: Any) -> Any:
    require(type(options.get("is_causal", False)) is bool)
    return _run("scaled_dot_product_attention", *operands, **options)

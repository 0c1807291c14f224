"""`reproducible`: every PyTorch operation is exact, or replaced by a rule, or reported."""

import contextlib
import functools
import inspect
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from cellfold.errors import CellfoldError
from cellfold.torch import attention, convolution, exact, functions, norms, products, rules
from cellfold.torch.bridge import placement

_RULE_MODULES = attention, convolution, functions, norms, products  # importing them fills the table
_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd


class NotReproducible(CellfoldError):
    """Under `strict=True`, a model ran an inexact operation that cellfold does not cover."""


class NotReproducibleWarning(RuntimeWarning):
    """An inexact operation ran on PyTorch's own kernel."""


@contextlib.contextmanager
def reproducible(*, fused: bool = False, strict: bool = False) -> Iterator[None]:
    """Run this thread's PyTorch operations on cellfold's arithmetic.

    A sample's result then has the same bits in any batch, with any padding that the model masks,
    on any number of threads and on any processor. `fused` chooses the profile of matrix products.
    An inexact operation that is not covered warns, once for each name in a block; with `strict` it
    raises `NotReproducible`.
    """
    profile = rules.fused.set(fused)
    try:
        with placement(), _lend_threads(), _NoFastPaths(), _Interceptor(strict):
            yield
    finally:
        rules.fused.reset(profile)


@contextlib.contextmanager
def _lend_threads() -> Iterator[None]:
    """OpenMP's threads spin after each operation, on the very cores that cellfold's now need."""
    threads = torch.get_num_threads()
    if threads == 1 or not torch.backends.openmp.is_available():
        yield
        return
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


class _NoFastPaths(TorchFunctionMode):  # type: ignore[misc]
    """Encoder layers and multi-head attention skip their fused kernels while any such mode is on.

    Unlike `torch.backends.mha.set_fastpath_enabled`, this leaves other threads alone.
    """

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return func(*args, **(kwargs or {}))


class _Operation(NamedTuple):
    """What is known of an overload before its arguments are seen."""

    name: str
    is_exact: Callable[..., bool] | None
    rule: rules.Rule | None
    composite: bool
    in_place: bool
    outs: tuple[str, ...]


@functools.cache
def _describe(func: Any) -> _Operation:
    name = func.overloadpacket.__name__
    in_place = name.endswith("_") and not name.endswith("__")
    plain = name.removesuffix("_") if func.namespace == "aten" else None
    always = plain in exact.ALWAYS or func.namespace == "profiler"
    has_kernel = functools.partial(torch._C._dispatch_has_kernel_for_dispatch_key, func.name())
    return _Operation(
        name=f"{func.namespace}.{name}",
        is_exact=(lambda *_, **__: True) if always else exact.SOMETIMES.get(plain or ""),
        rule=rules.RULES.get(plain or ""),
        composite=torch._C._dispatch_has_kernel(func.name()) and has_kernel(_COMPOSITE),
        in_place=in_place,
        outs=tuple(argument.name for argument in func._schema.arguments if argument.is_out),
    )


class _Interceptor(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, strict: bool) -> None:
        super().__init__()
        self._strict = strict
        self._reported: set[str] = set()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if any(kind is not torch.Tensor for kind in types):
            return NotImplemented  # the subclass unwraps itself, and what it runs comes back here
        kwargs = kwargs or {}
        operation, tensors = _describe(func), _tensors((*args, *kwargs.values()))
        unusual = _unusual(tensors)
        if not unusual and operation.is_exact and operation.is_exact(*args, **kwargs):
            return func(*args, **kwargs)

        floating, why = any(map(_is_floating, tensors)), unusual
        if floating and operation.rule and not unusual:
            try:
                return self._follow(operation, operation.rule, args, kwargs)
            except rules.Declined as declined:
                why = str(declined)
            except NotReproducible:
                raise
            except CellfoldError as refusal:
                why = f"({refusal})"
        if operation.composite:
            # Autograd splits these up before they get here, but inference mode does not.
            with self:
                return func._op_dk(_COMPOSITE, *args, **kwargs)

        if floating and func._schema.is_mutable:
            self._report(operation.name, why)  # before anything is overwritten
            return func(*args, **kwargs)
        result = func(*args, **kwargs)  # a call that is simply wrong gets PyTorch's own error
        if floating or any(map(_is_floating, _tensors([result]))):
            self._report(operation.name, why)
        return result

    def _follow(self, operation: _Operation, rule: rules.Rule, args: Any, kwargs: Any) -> Any:
        options = {name: value for name, value in kwargs.items() if name not in operation.outs}
        with self if rule.watched else contextlib.nullcontext():
            result = rule.function(*args, **options)
        if operation.in_place:
            rules.require(result.shape == args[0].shape)
            return _store(args[0], result)
        if len(operation.outs) == 1:
            return _store(kwargs[operation.outs[0]], result)
        if operation.outs:
            return tuple(map(_store, map(kwargs.get, operation.outs), result))
        return result

    def _report(self, name: str, why: str) -> None:
        detail = f"{name} {why}".strip() + " is not covered, so its bits may vary"
        if self._strict:
            raise NotReproducible("reproducible", detail)
        if name not in self._reported:
            self._reported.add(name)
            warnings.warn(detail, NotReproducibleWarning, stacklevel=_depth_of_caller())


def _store(out: torch.Tensor, result: torch.Tensor) -> torch.Tensor:
    rules.require(torch.can_cast(result.dtype, out.dtype))
    if out.shape != result.shape:
        out.resize_(result.shape)
    return out.copy_(result)


def _tensors(values: Any) -> list[torch.Tensor]:
    found = []
    for value in values:
        if isinstance(value, torch.Tensor):
            found.append(value)
        elif isinstance(value, list | tuple) and value and not isinstance(value[0], int):
            found += [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]
    return found


def _is_floating(tensor: torch.Tensor) -> bool:
    dtype = tensor.dtype
    return bool(dtype.is_floating_point or dtype.is_complex or tensor.is_quantized)


def _unusual(tensors: list[torch.Tensor]) -> str:
    """What puts a call outside the promise whichever operation it is, if anything does."""
    for tensor in tensors:
        if not tensor.is_cpu:
            return f"on {tensor.device.type}"
        if tensor.layout is not torch.strided or tensor.is_nested or tensor.is_quantized:
            return "on sparse, nested or quantized tensors"
        if tensor.dtype.is_complex:
            return f"on {tensor.dtype}"
    return ""


def _depth_of_caller() -> int:
    """The `stacklevel` of the nearest line that is neither PyTorch's nor ours."""
    frame, depth = inspect.currentframe(), 0
    while frame and frame.f_globals.get("__name__", "").split(".")[0] in ("torch", "cellfold"):
        frame, depth = frame.f_back, depth + 1
    return depth

"""`reproducible`: every PyTorch operation is exact, or replaced by a rule, or reported."""

import contextlib
import functools
import warnings
from collections.abc import Callable, Iterator
from types import MethodWrapperType
from typing import Any, NamedTuple

import torch
from torch._ops import HigherOrderOperator
from torch.overrides import TorchFunctionMode, redispatch_function
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from cellfold.base import dtypes
from cellfold.base.errors import CellfoldError, InvalidArgument
from cellfold.torch import (
    attention,
    complex_numbers,
    composites,
    convolution,
    decompositions,
    dispatch,
    elementwise,
    exact,
    higher_order,
    indexed,
    losses,
    norms,
    optimizers,
    origin,
    products,
    ranges,
    recording,
    recurrent,
    reductions,
    resampling,
    rules,
    sampling,
    sorting,
)
from cellfold.torch.bridge import one_thread, placement
from cellfold.torch.choices import PINNED
from cellfold.torch.shortcuts import SHORTCUTS, are_open, are_plain

_FILL_THE_RULES = (
    *(attention, convolution, decompositions, elementwise, indexed, norms, optimizers, products),
    *(complex_numbers, losses, ranges, recurrent, reductions, resampling, sampling, sorting),
)
_CAST, _PROMOTION = torch.ops.aten.to.dtype, torch.ops.aten.promote_types.default
_BACKWARD = torch.Tensor.backward, torch.autograd.backward, torch.autograd.grad


class NotReproducible(CellfoldError):
    """Under `strict=True`, a model ran an inexact operation that cellfold does not cover."""


class NotReproducibleWarning(RuntimeWarning):
    """An inexact operation ran on PyTorch's own kernel."""


@contextlib.contextmanager
def reproducible(
    *, fused: bool = False, strict: bool = False, accumulator: str | None = None
) -> Iterator[None]:
    """Run this thread's PyTorch operations on cellfold's arithmetic.

    A sample's result then has the same bits in any batch, with any padding that the model masks,
    on any number of threads and on any processor. `fused` chooses the profile of matrix products.
    An inexact operation that is not covered warns, once for each name in a block; with `strict` it
    raises `NotReproducible`. With `accumulator="float64"`, every sum and product keeps its total in
    float64, in the same order.
    """
    if accumulator is not None and dtypes.name_of(accumulator) != "float64":
        why = f"accumulator is {accumulator!r}, not None or 'float64'"
        raise InvalidArgument("reproducible", (), why)
    interceptor = _Interceptor(strict)
    profile, totals = rules.fused.set(fused), rules.accumulator.set(accumulator and "float64")
    try:
        with (
            placement(),
            one_thread(),
            composites.split_one_way(),
            _AboveAutograd(interceptor),
            interceptor,
            recording.above_the_block(),
        ):
            yield
    finally:
        rules.fused.reset(profile)
        rules.accumulator.reset(totals)


class _AboveAutograd(TorchFunctionMode):  # type: ignore[misc]
    """Takes shortcuts, and runs operations on functions before autograd would trace those.

    Encoder layers and multi-head attention also skip their fused kernels while any such mode is on.
    Unlike `torch.backends.mha.set_fastpath_enabled`, that leaves other threads alone.
    """

    def __init__(self, interceptor: "_Interceptor") -> None:
        super().__init__()
        self._interceptor = interceptor

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if type(func) is MethodWrapperType:  # An attribute, such as `shape`, is read.
            return func(*args)
        kwargs = kwargs or {}
        if (
            (shortcut := SHORTCUTS.get(func))
            and are_open(self._interceptor)
            and are_plain((*args, *kwargs.values()) if kwargs else args)
            and (result := shortcut(func, args, kwargs)) is not NotImplemented
        ):
            return result
        if func in _BACKWARD:
            with self:  # a checkpoint runs its part of the model again in there
                return redispatch_function(func, types, args, kwargs)
        if not isinstance(func, HigherOrderOperator):
            return func(*args, **kwargs)
        if func.name() in higher_order.COVERED:
            with self:
                return higher_order.run(func, *args, **kwargs)
        with composites.suspended():  # such an operation has no kernel for that key
            return func(*args, **kwargs)


class _Operation(NamedTuple):
    """What is known of an overload before its arguments are seen."""

    name: str
    is_exact: Callable[..., bool] | None
    run: Callable[..., Any]
    """PyTorch's kernel, with any choice that it has pinned."""
    rule: rules.Rule | None
    composite: bool
    exact_on_integers: bool
    in_place: bool
    outs: tuple[str, ...]
    overwrites_a_list: bool
    """PyTorch counts such writes in the steps of the kernel, and counts none below a mode."""


@functools.cache
def _describe(func: Any) -> _Operation:
    name = func.overloadpacket.__name__
    in_place = name.endswith("_") and not name.endswith("__")
    plain = name.removesuffix("_") if func.namespace == "aten" else ""
    always = plain in exact.ALWAYS or func.namespace == "profiler"
    is_exact = (lambda *_, **__: True) if always else exact.SOMETIMES.get(plain)
    dispatched = torch._C._dispatch_has_kernel(func.name())
    composite, pin = dispatch.has_kernel(func, dispatch.COMPOSITE), PINNED.get(plain)
    return _Operation(
        name=f"{func.namespace}.{name}",
        is_exact=None if pin and composite else is_exact,  # its parts are pinned
        run=functools.partial(pin, func) if pin and dispatched else func,
        rule=_rule_for(name) if plain else None,
        composite=composite,
        exact_on_integers=plain not in exact.INEXACT_ON_INTEGERS,
        in_place=in_place,
        outs=tuple(argument.name for argument in func._schema.arguments if argument.is_out),
        overwrites_a_list=in_place and plain.startswith("_foreach_"),
    )


@functools.cache
def _on_complex(func: Any) -> _Operation | None:
    """What is known of an overload that is given complex64, if it is exact or covered then."""
    plain = func.overloadpacket.__name__.removesuffix("_") if func.namespace == "aten" else ""
    if rule := rules.RULES.get(f"complex {plain}"):
        return _describe(func)._replace(is_exact=None, rule=rule)
    return _describe(func) if plain in exact.ON_COMPLEX else None


def _rule_for(name: str) -> rules.Rule | None:
    plain = "_foreach" if name.startswith("_foreach_") else name.removesuffix("_")
    return rules.RULES.get(name) or rules.RULES.get(plain)


class _Interceptor(TorchDispatchMode):  # type: ignore[misc]
    supports_higher_order_operators = True

    def __init__(self, strict: bool) -> None:
        super().__init__()
        self._strict = strict
        self._reported: set[str] = set()
        self._within: list[str] = []  # The operations whose rules are running, from the outermost.

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if dispatch.unwraps_itself(types):
            return NotImplemented
        if func is _CAST and args[1:] == (args[0].dtype,) and not kwargs:
            return args[0]  # Most casts in rules are such, and need not be split up.
        kwargs = kwargs or {}
        if func is _PROMOTION:
            return func(*args, **kwargs)
        if isinstance(func, HigherOrderOperator):
            self._report(f"higher_order.{func.name()}", "", _tensors(args))
            return func(*args, **kwargs)
        operation, tensors = _describe(func), _tensors((*args, *kwargs.values()))
        if operation.overwrites_a_list:
            torch.autograd.graph.increment_version(args[0])
        unusual = _unusual(tensors)
        if unusual == "on torch.complex64" and (known := _on_complex(func)):
            operation, unusual = known, ""
        if not unusual and operation.is_exact and operation.is_exact(*args, **kwargs):
            return operation.run(*args, **kwargs)

        floating, why = any(map(_is_floating, tensors)), unusual
        if operation.is_exact and not unusual:  # It would have been exact, but for an option.
            options = (f"{name}={it!r}" for name, it in kwargs.items() if not _tensors([it]))
            why = f"with {named}" if (named := ", ".join(options)) else ""
        if operation.rule and (floating or operation.rule.makes_floats) and not unusual:
            self._within.append(operation.name)
            try:
                return self._follow(func, operation, operation.rule, args, kwargs)
            except rules.Declined as declined:
                why = str(declined)
            except NotReproducible:
                raise
            except CellfoldError as refusal:
                why = f"({refusal})"
            finally:
                self._within.pop()
        if operation.composite:
            return dispatch.split(self, func, args, kwargs)

        if floating and func._schema.is_mutable:
            self._report(operation.name, why, tensors)  # before anything is overwritten
            return func(*args, **kwargs)
        # A call that is simply wrong gets PyTorch's own error.
        result = (func if floating or unusual else operation.run)(*args, **kwargs)
        floating = floating or any(map(_is_floating, _tensors([result])))
        if floating or not operation.exact_on_integers:
            self._report(operation.name, why, tensors + _tensors([result]))
        return result

    def _follow(
        self, func: Any, operation: _Operation, rule: rules.Rule, args: Any, kwargs: Any
    ) -> Any:
        if rule.stores:
            with self, dispatch.autocasting(False):
                return rule.function(func, *args, **kwargs)
        options = {name: value for name, value in kwargs.items() if name not in operation.outs}
        if operation.outs and not _tensors(args):
            options["dtype"] = kwargs[operation.outs[0]].dtype
        if rule.reduces and operation.outs:
            x, out = args[0], kwargs[operation.outs[0]]
            args = x.to(torch.promote_types(x.dtype, out.dtype)), *args[1:]
        with self if rule.watched else contextlib.nullcontext(), dispatch.autocasting(False):
            result = rule.function(*args, **options)
        if operation.in_place:
            rules.require(result.shape == args[0].shape)
            return _store(args[0], result)
        if len(operation.outs) == 1:
            return _store(kwargs[operation.outs[0]], result)
        if operation.outs:
            return tuple(map(_store, map(kwargs.get, operation.outs), result))
        return result

    def _report(self, name: str, why: str, tensors: list[torch.Tensor]) -> None:
        if name in self._reported:
            return
        kinds = [str(x.dtype).removeprefix("torch.") for x in tensors]
        facts = [f"on {' and '.join(dict.fromkeys(kinds))}"] if kinds else []
        facts += [f"as part of {whole}" for whole in self._within[:1]] + origin.whereabouts()
        detail = (
            f"{name} {why}".strip() + " is not covered, so its bits may vary: " + ", ".join(facts)
        )
        if self._strict:
            raise NotReproducible("reproducible", detail)
        self._reported.add(name)
        warnings.warn(detail, NotReproducibleWarning, stacklevel=origin.depth_of_caller())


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
    found = ""
    for tensor in tensors:
        if not tensor.is_cpu:
            return f"on {tensor.device.type}"
        if tensor.layout is not torch.strided or tensor.is_nested or tensor.is_quantized:
            return "on sparse, nested or quantized tensors"
        if tensor.dtype.is_complex:
            found = f"on {tensor.dtype}"
    return found

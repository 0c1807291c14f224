"""Run the block's own rules on stand-ins, so that a trace has no arithmetic of its own."""

from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from cellfold.torch import mode, rules
from cellfold.torch.compiler import elements, moves
from cellfold.torch.compiler.stand_in import StandIn, expect

aten = torch.ops.aten

_FILL_THE_TRANSLATIONS = (moves,)
RESHAPES = aten.view.default, aten._unsafe_view.default, aten._reshape_alias.default
_SPLITS = aten.unsafe_split.Tensor, aten.unsafe_split_with_sizes.default


def is_view(op: Any) -> bool:
    """Of an ATen overload: whether its results are its first operand's memory, seen another way."""
    return op in RESHAPES or op in _SPLITS or getattr(op, "is_view", False)


class Tracer(TorchDispatchMode):  # type: ignore[misc]
    """Sorts operations as the block does. One that has no stand-in among its operands runs now."""

    def __init__(self) -> None:
        super().__init__()
        self._block = mode._Interceptor(strict=True)
        self._watched = True  # In a kernel's rule, an operation is PyTorch's own, and has no rule.

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        operation, tensors = mode._describe(func), mode._tensors((*args, *kwargs.values()))
        if torch.Tag.nondeterministic_seeded in func.tags:
            expect("attention" in operation.name, "it is random")  # whose rules decline dropout
        if StandIn not in types:
            return self._block.__torch_dispatch__(func, types, args, kwargs)
        expect(not operation.outs, "it has out=")
        expect(not operation.in_place or isinstance(args[0], StandIn), "a constant is overwritten")
        if is_view(func) and not operation.composite:
            return _view(func, *args, **kwargs)
        with self:
            result = self._result(func, operation, tensors, args, kwargs)
            if not operation.in_place or result is args[0]:
                return result
            expect(result.shape == args[0].shape, "a result does not fit its operand")
            return args[0].write(elements.converted(result, args[0].dtype))

    def _result(self, func: Any, operation: Any, tensors: Any, args: Any, kwargs: Any) -> Any:
        name = operation.name.removeprefix("aten.").removesuffix("_")
        floating = any(x.is_floating_point() for x in tensors)
        integers = not floating and not (kwargs.get("dtype") or torch.int64).is_floating_point
        exact = operation.is_exact and operation.is_exact(*args, **kwargs)
        translated = name in elements.TRANSLATIONS and (exact or integers)
        rule = operation.rule if self._watched and not (exact or translated) else None
        if rule and (floating or rule.makes_floats):
            self._watched = rule.watched
            try:
                return rule.function(*(func,) * rule.stores, *args, **kwargs)
            except rules.Declined:
                if not operation.composite:
                    raise
            finally:
                self._watched = True
        if operation.composite:
            return func._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *args, **kwargs)
        expect(translated, f"{operation.name} has no translation")
        like = next(x for x in tensors if isinstance(x, StandIn))
        result = elements.TRANSLATIONS[name](*args, **kwargs)
        if isinstance(result, tuple):
            return tuple(StandIn.of(like.constant(part)) for part in result)
        return StandIn.of(like.constant(result))


def _view(func: Any, x: StandIn, *args: Any, **options: Any) -> Any:
    """A stand-in may lie otherwise than PyTorch's result would, so a reshape may have to copy."""
    expect(func is not aten.as_strided.default, "it names strides")
    if func not in RESHAPES:
        return x.viewed(func, *args, **options)
    try:
        return x.viewed(aten.view.default, args[0])
    except RuntimeError:
        return StandIn.of(x.read().reshape(args[0]))

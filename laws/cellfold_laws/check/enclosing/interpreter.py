"""Sends each ATen operation to its rule, or to PyTorch's decomposition of it.

Every operation also runs as usual. That gives each result its dtype, shape and strides, makes
views, and refuses bad arguments. Its values count only for integers that are computed from known
integers, products excepted.
"""

import functools
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch._decomp import decomposition_table
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from cellfold_laws.check.enclosing import rules
from cellfold_laws.check.enclosing.calls import RULES, Call, Kernel, limits_of
from cellfold_laws.check.enclosing.enclosed import NoRule
from cellfold_laws.check.enclosing.memory import Memory, Tensor
from cellfold_laws.discovery import modules_of
from cellfold_spec.enclosures import choices, integers
from cellfold_spec.enclosures.intervals import Enclosure, Origin

modules_of(rules.__name__)
aten = torch.ops.aten

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_HALVES = (torch.float16, torch.bfloat16)

#: Their schemas do not say that they only make views, or only read a tensor's shape.
_UNTOUCHED = {"_unsafe_view", "unsafe_split", "unsafe_split_with_sizes", "is_same_size"}

#: Integer operations whose result is not simply PyTorch's.
_NEVER_TRUSTED = {
    *("mm", "bmm", "addmm", "baddbmm", "mv", "addmv", "dot", "_int_mm", "convolution"),
    *("argmax", "argmin", "max", "min", "topk", "sort", "kthvalue", "_to_copy", "clone"),
    *("scatter", "index_put", "index_copy", "copy"),
}


def _tensors(tree: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def _is_composite(operation: Any) -> bool:
    return bool(torch._C._dispatch_has_kernel_for_dispatch_key(operation.name(), _COMPOSITE))


def _signature(operation: Any) -> list[tuple[str, str]]:
    return [(it.name, str(it.type)) for it in operation._schema.arguments if not it.is_out]


@functools.cache
def _functional(operation: Any) -> Any:
    """The overload that returns what an in-place or `out=` one writes."""
    name = operation.overloadpacket.__name__
    name = name.replace("__i", "__") if name.startswith("__i") else name.removesuffix("_")
    packet = getattr(aten, name, None)
    wanted = _signature(operation)
    for overload in (getattr(packet, it) for it in (packet.overloads() if packet else ())):
        if not overload._schema.is_mutable and _signature(overload)[: len(wanted)] == wanted:
            return overload
    raise NoRule(str(operation))


@functools.cache
def _parameters(operation: Any) -> dict[str, Any]:
    return {it.name: it.default_value for it in operation._schema.arguments}


class Interpreter(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, kernel: Kernel) -> None:
        super().__init__()
        self.kernel, self.memory = kernel, Memory()
        #: The half-precision dtype of the operation whose decomposition is running, if any.
        self.within: Any = None
        self._decomposing: list[Any] = []

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Otherwise PyTorch loads its compiler, which takes seconds, only to switch it off."""
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self._run(func, args, kwargs or {})

    def _run(self, operation: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name = operation.overloadpacket.__name__
        if operation.namespace == "prims" and hasattr(operation, "impl_aten"):
            with self:
                return operation.impl_aten(*args, **kwargs)
        if _is_composite(operation):  # Only a decomposition calls these.
            with self:
                return operation._op_dk(_COMPOSITE, *args, **kwargs)
        if torch.Tag.nondeterministic_seeded in operation.tags or operation.namespace != "aten":
            raise NoRule(f"{operation.namespace}.{name}")
        if operation.is_view or torch.Tag.inplace_view in operation.tags or name in _UNTOUCHED:
            return operation(*args, **kwargs)
        if operation._schema.is_mutable and name not in rules.UPDATE_STATISTICS:
            return self._write(operation, args, kwargs)
        arguments = _parameters(operation) | dict(zip(_parameters(operation), args, strict=False))
        arguments |= kwargs
        if name in rules.UPDATE_STATISTICS:
            args, kwargs = tree_map_only(torch.Tensor, torch.clone, (args, kwargs))
        result = operation(*args, **kwargs)
        call = Call(operation, arguments, result, self.memory, self.kernel, self.within)
        results = _tensors(result)
        if results and (not any(it.numel() for it in results) or self._is_exact(call, results)):
            return result
        found = RULES[name](call) if name in RULES else NotImplemented
        if found is NotImplemented:
            found = self._decomposed(call, args, kwargs)
        enclosures = found if isinstance(found, tuple | list) else [found] * len(results)
        outputs = result if isinstance(result, tuple | list) else results
        for tensor, enclosure in zip(outputs, enclosures, strict=False):
            if enclosure is not None and tensor is not None and tensor.numel():
                self._keep(tensor, enclosure)
        return result

    def _is_exact(self, call: Call, results: list[Tensor]) -> bool:
        operands = _tensors(call.arguments)
        return (
            call.name not in _NEVER_TRUSTED
            and not any(it.is_floating_point() or it.is_complex() for it in operands + results)
            and all(self.memory.read(it).decided for it in operands)
        )

    def _keep(self, tensor: Tensor, x: Enclosure) -> None:
        if not tensor.is_floating_point():
            if not x.integral:  # The rule worked on reals, so only the integers among them count.
                x = Enclosure(np.ceil(x.low), np.floor(x.high), x.nan)
                x = choices.is_nonzero(x) if tensor.dtype == torch.bool else x
            limits = limits_of(tensor.dtype)
            x = integers.wrapped(x, *limits) if x.integral else integers.from_reals(x, *limits)
        self.memory.create(tensor, x)
        if x.integral and x.decided:
            tensor.copy_(torch.from_numpy(np.array(self.memory.read(tensor).low)))

    def _write(self, operation: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """An in-place or `out=` operation computes its results afresh, and copies them in."""
        names = [it.name for it in operation._schema.arguments if it.is_out]
        targets = [kwargs[name] for name in names] or [args[0]]
        rest = {name: value for name, value in kwargs.items() if name not in names}
        results = _tensors(self._run(_functional(operation), args, rest))
        for target, result in zip(_tensors(targets), results, strict=True):
            if not torch.can_cast(result.dtype, target.dtype):
                raise RuntimeError(f"a {result.dtype} result cannot be written to {target.dtype}")
            if names:
                target.resize_(result.shape)
            if result.dtype != target.dtype:
                result = self._run(aten._to_copy.default, (result,), {"dtype": target.dtype})
            enclosure = self.memory.read(result)
            target.copy_(result)
            if target.numel():
                self.memory.write(target, enclosure)
        return targets[0] if len(targets) == 1 else tuple(targets)

    def _decomposed(self, call: Call, args: Any, kwargs: dict[str, Any]) -> list[Enclosure | None]:
        """A decomposition widens half precision. A kernel need not, so its steps may round."""
        decomposition = decomposition_table.get(call.operation)
        if decomposition is None or call.operation in self._decomposing:
            raise NoRule(f"aten.{call.name}")
        if call.name.endswith("_backward") and not args[0].numel():
            return []  # No gradient came in, so PyTorch's zeros are exact.
        if call.name not in rules.LINEAR:
            args, kwargs = tree_map_only(torch.Tensor, self._finished, (args, kwargs))
        outer, self.within = self.within, call.dtype if call.dtype in _HALVES else self.within
        self._decomposing.append(call.operation)
        try:
            with self:
                result = decomposition(*args, **kwargs)
        except NoRule as error:
            raise NoRule(f"aten.{call.name}") from error
        finally:
            self.within = outer
            self._decomposing.pop()
        results = result if isinstance(result, tuple | list) else [result]
        found = [None if it is None else self.memory.read(it) for it in results]
        return [it and rules.amended(call, replace(it, origin=Origin.ANY)) for it in found]

    def _finished(self, tensor: Tensor) -> Tensor:
        """No kernel moves a scale from inside an activation or a loss into the sum before it."""
        if not tensor.is_floating_point() or (x := self.memory.read(tensor)).terms is None:
            return tensor
        self.memory.create(copy := tensor.clone(), replace(x, terms=None))
        return copy

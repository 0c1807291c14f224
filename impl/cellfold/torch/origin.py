"""Where an operation came from: the module, and the user's line."""

import contextlib
import inspect
import os
import re
import sysconfig
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

import torch
from torch.nn.modules import module as hooks
from torch.utils._pytree import tree_leaves

_INSTALLED = tuple(sysconfig.get_path(kind) for kind in ("purelib", "platlib", "stdlib"))
_PYTORCH = os.path.join(torch.__path__[0], "")
_CALLING_A_MODULE = torch.nn.Module._call_impl.__code__


def _frames() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        yield frame


def _is_foreign(frame: FrameType) -> bool:
    if frame.f_code.co_filename.startswith((_PYTORCH, "<eval_with_key>")):  # It generates code too.
        return False
    return frame.f_globals.get("__name__", "").split(".")[0] not in ("torch", "cellfold")


def depth_of_caller() -> int:
    """The `stacklevel` of the nearest line that is neither PyTorch's nor ours."""
    return [*map(_is_foreign, _frames()), True].index(True)


def names_in(model: torch.nn.Module) -> dict[int, str]:
    """What to call each module of a model, by its `id`: its path, and its class."""
    return {
        id(module): f"{path} ({type(module).__name__})" if path else type(module).__name__
        for path, module in model.named_modules()
    }


def on_behalf_of(traced: torch.fx.Node, function: Callable[..., Any], *args: Any) -> Any:
    """Within this call, the whereabouts are those at which the node was traced."""
    return function(*args)


def whereabouts() -> list[str]:
    """The innermost module; the nearest line, and the user's own if that one is a library's."""
    frames, found = list(_frames()), []
    modules = [frame.f_locals["self"] for frame in frames if frame.f_code is _CALLING_A_MODULE]
    lines = [f"{it.f_code.co_filename}:{it.f_lineno}" for it in frames if _is_foreign(it)]
    nodes = [it.f_locals["traced"] for it in frames if it.f_code is on_behalf_of.__code__]
    if nodes:
        found, lines = _traced_in(nodes[0]), _traced_at(nodes[0]) + lines
    if modules and not found:
        inner = modules[0]
        found.append(f"in {names_in(modules[-1]).get(id(inner), type(inner).__name__)}")
    if node := torch._C._current_autograd_node():
        found.append(f"in the backward pass, for {node.name()}")
    own = [line for line in lines if not line.startswith(_INSTALLED)]
    found += [f"at {line}" for line in lines[:1]]
    return found + [f"called from {line}" for line in own[:1] if line != lines[0]]


def _traced_in(node: torch.fx.Node) -> list[str]:
    """Dynamo gives a module's path from a local variable, as in `L['self'].layers.0`."""
    stack = list((node.meta.get("nn_module_stack") or {}).values())
    return [
        f"in {path.partition('.')[2] or path} ({getattr(kind, '__name__', kind)})"
        for path, kind in stack[-1:]
    ]


def _traced_at(node: torch.fx.Node) -> list[str]:
    """From the innermost, and without PyTorch's own."""
    places = re.findall(r'File "(.+)", line (\d+)', node.stack_trace or "")
    return [f"{file}:{line}" for file, line in places[::-1] if not file.startswith(_PYTORCH)]


class Modules:
    """Knows which module is running, for a caller that asks too often to search the stack."""

    def __init__(self, model: torch.nn.Module | None) -> None:
        self._thread = threading.get_ident()
        self._names = self._latest = {} if model is None else names_in(model)
        self._running: list[tuple[str, int]] = []
        state = () if model is None else (*model.named_parameters(), *model.named_buffers())
        self._state = {_address(x): (name, x) for name, x in state}

    @contextlib.contextmanager
    def followed(self) -> Iterator[None]:
        with (
            hooks.register_module_forward_pre_hook(self._enter),
            hooks.register_module_forward_hook(self._leave, always_call=True),
        ):
            yield

    def current(self) -> tuple[str, bool]:
        """The innermost module, and whether this is the backward pass."""
        node = torch._C._current_autograd_node()
        if self._running:
            return self._running[-1][0], node is not None
        return ("", False) if node is None else (node.metadata.get(__name__, ""), True)

    def name_of(self, x: Any) -> str:
        """That of the parameter or buffer of which `x` is a view, if it is one."""
        name, known = self._state.get(address := _address(x), ("", None))
        return name if address and _address(known) == address else ""

    def _enter(self, module: torch.nn.Module, _: Any) -> None:
        if threading.get_ident() == self._thread:
            if not self._running and id(module) not in self._names:
                self._latest = names_in(module)
            name = self._names.get(id(module)) or self._latest.get(
                id(module), type(module).__name__
            )
            self._running.append((name, torch._C._autograd._get_sequence_nr()))

    def _leave(self, module: torch.nn.Module, _: Any, result: Any) -> None:
        """Autograd's nodes from this call keep the module's name, unless they have an inner one."""
        if threading.get_ident() != self._thread or not self._running:
            return
        name, first = self._running.pop()
        if torch.is_grad_enabled():
            pending, seen = [getattr(x, "grad_fn", None) for x in tree_leaves(result)], {None}
            while pending:
                if (node := pending.pop()) and node not in seen and node._sequence_nr() >= first:
                    seen.add(node)
                    node.metadata.setdefault(__name__, name)
                    pending += [earlier for earlier, _ in node.next_functions]


def _address(x: Any) -> int:
    is_plain = type(x) in (torch.Tensor, torch.nn.Parameter) and x.layout is torch.strided
    return int(x.data_ptr()) if is_plain and not x.is_nested and torch._C._has_storage(x) else 0

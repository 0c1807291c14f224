"""How a kernel that has a reference is called: its arguments, with tensors left as numbers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Operand:
    """Stands for the call's operand of this number."""

    number: int


@dataclass(frozen=True)
class TorchDtype:
    """Stands for `torch.NAME`, in a process or a file that has no PyTorch."""

    name: str


@dataclass(frozen=True)
class Invocation:
    """The operands are the arguments' tensors, then a module's state, then the cotangents.

    `dtype` is the one that names the check. `init` builds a module, and `state` has the name of
    each parameter or buffer by its operand. The operands in `written` are changed in place by the
    reference, so they count as results. Those in `differentiated` have their gradients returned.
    """

    op: str
    dtype: str
    sizes: dict[str, int]
    names: tuple[str, ...]
    args: tuple[Any, ...]
    keywords: dict[str, Any] = field(default_factory=dict)
    init: tuple[tuple[Any, ...], dict[str, Any]] = ((), {})
    state: dict[str, int] = field(default_factory=dict)
    buffers: tuple[str, ...] = ()
    training: bool = True
    written: tuple[int, ...] = ()
    differentiated: tuple[int, ...] = ()
    cotangents: tuple[int, ...] = ()

    def apply(self, function: Callable[..., Any], operands: Sequence[Any], **more: Any) -> Any:
        args, keywords = filled((self.args, self.keywords), operands)
        return function(*args, **keywords, **more)


def mapped(tree: Any, change: Callable[[Any], Any]) -> Any:
    """Changes each leaf of nested tuples, lists and dicts."""
    if isinstance(tree, dict):
        return {key: mapped(value, change) for key, value in tree.items()}
    if isinstance(tree, list | tuple):
        parts = [mapped(part, change) for part in tree]
        return parts if isinstance(tree, list) else tuple(parts)
    return change(tree)


def filled(tree: Any, operands: Sequence[Any] = ()) -> Any:
    def real(leaf: Any) -> Any:
        if isinstance(leaf, TorchDtype):
            import torch

            return getattr(torch, leaf.name)
        return operands[leaf.number] if isinstance(leaf, Operand) else leaf

    return mapped(tree, real)


def results_in(returned: Any) -> list[Any]:
    """One result or several, in order. A None among several is no result."""
    if isinstance(returned, dict):
        returned = [returned[key] for key in sorted(returned)]
    if not isinstance(returned, list | tuple):
        return [returned]
    return [each for part in returned if part is not None for each in results_in(part)]

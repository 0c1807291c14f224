"""Arguments and results as trees: tuples, lists and dicts, with tensors and constants as leaves."""

import enum
import struct
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

_PLAIN = (type(None), int, float, str, bytes, range, enum.Enum, np.generic, np.dtype, type)


@dataclass(frozen=True)
class Constant:
    """A leaf that is no tensor. Its key tells 1 from 1.0 and True, and 0.0 from -0.0."""

    key: object
    value: Any = field(compare=False)


class Branch(NamedTuple):
    kind: type
    keys: tuple[Hashable, ...]
    children: tuple["Tree", ...]


class Slot(enum.Enum):
    TENSOR = "tensor"


Tree = Branch | Constant | Slot


def is_tensor(item: object) -> bool:
    """Tensors, traced or not, arrays and other DLPack exporters."""
    return hasattr(type(item), "__dlpack__")


def is_plain(item: object) -> bool:
    """Whether an object is certain to hold no tensor and never to change."""
    return isinstance(item, _PLAIN)


def flatten(item: Any, leaves: list[Any], admit: Callable[[Any], None]) -> Tree:
    """Append an item's tensors to `leaves`. `admit` raises for a constant that is not allowed."""
    if is_tensor(item):
        leaves.append(item)
        return Slot.TENSOR
    if type(item) is dict:
        children = tuple([flatten(child, leaves, admit) for child in item.values()])
        return Branch(dict, tuple(item), children)
    if type(item) in (tuple, list) or (isinstance(item, tuple) and hasattr(item, "_make")):
        return Branch(type(item), (), tuple([flatten(child, leaves, admit) for child in item]))
    admit(item)
    return Constant((type(item), _identity(item)), item)


def unflatten(tree: Tree, leaves: Iterator[Any]) -> Any:
    if tree is Slot.TENSOR:
        return next(leaves)
    if isinstance(tree, Constant):
        return tree.value
    children = [unflatten(child, leaves) for child in tree.children]
    if tree.kind is dict:
        return dict(zip(tree.keys, children, strict=True))
    return getattr(tree.kind, "_make", tree.kind)(children)


def tuple_of(count: int) -> Branch:
    return Branch(tuple, (), (Slot.TENSOR,) * count)


def _identity(item: Any) -> Any:
    if isinstance(item, np.generic):
        return item.tobytes()
    return struct.pack("d", item) if isinstance(item, float) else item

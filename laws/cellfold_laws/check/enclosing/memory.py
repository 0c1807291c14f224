"""The enclosure of every tensor. It is kept with the storage, so views share it as they should."""

import weakref
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from cellfold_laws.check.enclosing.enclosed import NoRule
from cellfold_spec.enclosures.intervals import Array, Enclosure, exactly, joined
from cellfold_spec.enclosures.ranking import Ranking

Tensor = Any


def values_of(tensor: Tensor) -> Array:
    """A copy, as float64 or int64."""
    if tensor.is_complex():
        raise NoRule("complex numbers")
    wide = torch.float64 if tensor.is_floating_point() else torch.int64
    return tensor.detach().to("cpu", wide, copy=True).numpy()


class Layout(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int

    @classmethod
    def of(cls, tensor: Tensor) -> "Layout":
        return cls(tuple(tensor.shape), tensor.stride(), tensor.storage_offset())

    def view(self, flat: Array) -> Array:
        strides = [stride * flat.strides[0] for stride in self.strides]
        return np.lib.stride_tricks.as_strided(flat[self.offset :], self.shape, strides)

    def put(self, flat: Array, values: Array) -> Array:
        result = np.array(flat, np.result_type(flat, values))
        self.view(result)[...] = values
        return result


class Choice(NamedTuple):
    """Indices that were chosen by rank. `slots` gives the flat place of each among the values."""

    ranking: Ranking
    slots: Enclosure


@dataclass
class _Contents:
    """An enclosure in the layout in which it was made, or of the whole storage if there is none."""

    dtype: Any
    layout: Layout | None
    enclosure: Enclosure
    _flat: Enclosure | None = None

    def flat(self, tensor: Tensor) -> Enclosure:
        if (layout := self.layout) is None:
            return self.enclosure
        if self._flat is None:
            size = tensor.untyped_storage().nbytes() // tensor.element_size()

            def spread(values: Array) -> Array:
                strides = tuple(stride // values.itemsize for stride in values.strides)
                if values.flags.c_contiguous and (values.size, strides) == (size, layout.strides):
                    return values.reshape(-1)
                return layout.put(np.zeros(size, values.dtype), values)

            self._flat = self.enclosure.moved(spread)
        return self._flat

    def seen_by(self, tensor: Tensor) -> Enclosure:
        layout = Layout.of(tensor)
        return self.enclosure if layout == self.layout else self.flat(tensor).moved(layout.view)


class Memory:
    """A tensor that was never given an enclosure holds exactly its own values."""

    def __init__(self) -> None:
        self._contents: weakref.WeakKeyDictionary[Any, _Contents] = weakref.WeakKeyDictionary()
        self._choices: weakref.WeakKeyDictionary[Any, tuple[Ranking, _Contents]] = (
            weakref.WeakKeyDictionary()
        )
        self._maxima: weakref.WeakKeyDictionary[Any, tuple[Any, Layout, tuple[int, ...]]] = (
            weakref.WeakKeyDictionary()
        )

    def read(self, tensor: Tensor) -> Enclosure:
        contents = self._contents.get(tensor.untyped_storage()) if tensor.numel() else None
        if contents is not None and contents.dtype == tensor.dtype:
            return contents.seen_by(tensor)
        if contents is not None and not contents.enclosure.decided:
            raise NoRule("a view of rounded values as another dtype")
        return exactly(values_of(tensor))

    def create(self, tensor: Tensor, enclosure: Enclosure) -> None:
        """For a tensor that has a storage to itself."""
        if enclosure.shape != tensor.shape:
            enclosure = enclosure.moved(lambda it: _fitted(it, tuple(tensor.shape)))
        self._contents[tensor.untyped_storage()] = _Contents(
            tensor.dtype, Layout.of(tensor), enclosure
        )

    def write(self, tensor: Tensor, enclosure: Enclosure) -> None:
        """For a tensor that may be a view."""
        storage = tensor.untyped_storage()
        self._choices.pop(storage, None)
        self._maxima.pop(storage, None)
        if tensor.numel() * tensor.element_size() == storage.nbytes():
            return self.create(tensor, enclosure)
        if (contents := self._contents.get(storage)) is None:
            whole = exactly(values_of(tensor.new_empty(0).set_(storage)))
        elif contents.dtype == tensor.dtype:
            whole = contents.flat(tensor)
        else:
            raise NoRule("a write through a view of another dtype")
        changed = joined(lambda pair: Layout.of(tensor).put(*pair), [whole, enclosure])
        self._contents[storage] = _Contents(tensor.dtype, None, changed)
        return None

    def note_maximum(self, top: Tensor, of: Tensor, axes: tuple[int, ...]) -> None:
        contents = self._contents.get(of.untyped_storage())
        if contents is not None and top.is_contiguous():
            self._maxima[top.untyped_storage()] = weakref.ref(contents), Layout.of(of), axes

    def axes_of_maximum(self, top: Tensor, of: Tensor) -> tuple[int, ...] | None:
        """If one tensor is the other's maximum over some axes, and lines up with it: those axes."""
        if (found := self._maxima.get(top.untyped_storage())) is None:
            return None
        contents, layout, axes = found
        kept = tuple(1 if axis in axes else extent for axis, extent in enumerate(of.shape))
        same = contents() is self._contents.get(of.untyped_storage(), False)
        lined_up = (1,) * (of.ndim - top.ndim) + tuple(top.shape) == kept and top.is_contiguous()
        return axes if same and lined_up and layout == Layout.of(of) else None

    def choice(self, tensor: Tensor) -> Choice | None:
        if (found := self._choices.get(tensor.untyped_storage())) is None or not tensor.numel():
            return None
        return Choice(found[0], found[1].seen_by(tensor))

    def choose(self, tensor: Tensor, choice: Choice) -> None:
        slots = choice.slots.moved(lambda it: it.reshape(tensor.shape))
        contents = _Contents(tensor.dtype, Layout.of(tensor), slots)
        self._choices[tensor.untyped_storage()] = choice.ranking, contents


def _fitted(values: Array, shape: tuple[int, ...]) -> Array:
    """Rules keep reduced axes, and may leave broadcasting to the end."""
    same_size = values.size == np.prod(shape, dtype=np.int64)
    return values.reshape(shape) if same_size else np.broadcast_to(values, shape)

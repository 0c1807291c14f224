"""NumPy, whose views are made straight from their strides."""

from typing import Any

import numpy as np

from cellfold_laws.check.formats import Array
from cellfold_laws.check.layouts import BufferView
from cellfold_laws.check.libraries.array_api import ArrayApi


class Adapter(ArrayApi):
    mutable = True
    takes_out = True

    def __init__(self) -> None:
        super().__init__(np)

    def use(self, device: str) -> None:
        super(ArrayApi, self).use(device)

    def adopt(self, buffer: Array) -> Any:
        return buffer.copy()

    def export(self, array: Any) -> Array:
        return np.asarray(array)

    def view(self, parent: Array, view: BufferView) -> Array:
        return view.of(parent)

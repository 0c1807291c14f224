"""DLPack in both directions. NumPy does the work, but knows no bfloat16, so that travels as uint16
and the capsule's type code is rewritten."""

import ctypes
from typing import Any

import numpy as np

from cellfold.base.dtypes import BFLOAT16

CPU = (1, 0)
_UNSIGNED, _BFLOAT = 1, 4
_CODE_OFFSETS = {b"dltensor": 20, b"dltensor_versioned": 52}
"""Where `dl_tensor.dtype.code` lies in each kind of capsule, on a 64-bit machine."""

_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def export(array: np.ndarray, **options: Any) -> Any:
    if array.dtype != BFLOAT16:
        return array.__dlpack__(**options)
    capsule = array.view(np.uint16).__dlpack__(**options)
    _type_code(capsule).value = _BFLOAT
    return capsule


def view_of(exporter: Any) -> np.ndarray:
    relay = _Relay(exporter)
    array = np.from_dlpack(relay)
    return array.view(BFLOAT16) if relay.was_bfloat else array


class _Relay:
    def __init__(self, exporter: Any) -> None:
        self.exporter, self.was_bfloat = exporter, False

    def __dlpack__(self, /, **options: Any) -> Any:
        capsule = self.exporter.__dlpack__(**options)
        code = _type_code(capsule)
        if code.value == _BFLOAT:
            code.value, self.was_bfloat = _UNSIGNED, True
        return capsule


def _type_code(capsule: Any) -> ctypes.c_uint8:
    name = _name_of(capsule)
    if name not in _CODE_OFFSETS:
        raise BufferError("the capsule is not an unused DLPack tensor")
    return ctypes.c_uint8.from_address(_pointer_of(capsule, name) + _CODE_OFFSETS[name])

"""A `cblas_sgemm` or `cblas_dgemm` symbol as a target. This runs in the child process."""

import ctypes
import ctypes.util
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cellfold_laws.check.cases import Call
from cellfold_laws.check.formats import Array
from cellfold_laws.check.options import CheckError

FAMILIES = ("contiguous", "offset", "transposed", "window")
_ROW_MAJOR, _COLUMN_MAJOR, _AS_IS, _TRANSPOSED = 101, 102, 111, 112


class Gemm:
    """Each operand's strides choose its transpose flag and leading dimension.

    The layout of `out` chooses between row-major and column-major. A plain product is asked for
    with beta = 0, on an `out` full of junk that must not be read.
    """

    def __init__(self, library: str, symbol: str, dtypes: Sequence[str]) -> None:
        path = str(Path(library).resolve()) if Path(library).is_file() else library
        try:
            handle = ctypes.CDLL(path)
        except OSError as error:
            # Without its development package, a system has only the versioned name.
            versioned = ctypes.util.find_library(library.removeprefix("lib").removesuffix(".so"))
            if versioned is None or "/" in library:
                raise CheckError(f"cannot load {library}: {error}") from None
            handle = ctypes.CDLL(versioned)
        if not hasattr(handle, symbol):
            raise CheckError(f"{library} has no symbol {symbol!r}")
        named = "float64" if "dgemm" in symbol else "float32" if "sgemm" in symbol else None
        self.dtype = named or (dtypes[0] if dtypes else "float32")
        if self.dtype not in ("float32", "float64") or set(dtypes) - {self.dtype}:
            raise CheckError(f"--dtype {','.join(dtypes)}: {symbol} cannot be called with it")
        real = ctypes.c_double if self.dtype == "float64" else ctypes.c_float
        size = ctypes.c_int64 if symbol.rstrip("_").endswith("64") else ctypes.c_int
        matrix = (ctypes.c_void_p, size)
        self.routine = getattr(handle, symbol)
        self.routine.restype = None
        self.routine.argtypes = [
            *[ctypes.c_int] * 3, *[size] * 3, real, *matrix, *matrix, real, *matrix,
        ]  # fmt: skip

    def __call__(self, call: Call, operands: Sequence[Any], out: Any) -> None:
        a, b, *bias = operands
        scaling = {"alpha": 1, "beta": len(bias)} | call.nodes[0].arguments
        if bias:
            out[...] = bias[0]
        assert call.out is not None
        stored = [
            _storage(view.geometry[0], view.geometry[1]) for view in (*call.operands[:2], call.out)
        ]
        by_columns = stored[2][0]
        flags = [_AS_IS if columns == by_columns else _TRANSPOSED for columns, _ in stored[:2]]
        self.routine(
            _COLUMN_MAJOR if by_columns else _ROW_MAJOR, *flags, *out.shape, a.shape[1],
            scaling["alpha"], _address(a), stored[0][1], _address(b), stored[1][1],
            scaling["beta"], _address(out), stored[2][1],
        )  # fmt: skip


def _storage(shape: Sequence[int], strides: Sequence[int]) -> tuple[bool, int]:
    """Whether a matrix is stored by columns, and its leading dimension."""
    if strides[1] == 1 and strides[0] >= max(shape[1], 1):
        return False, strides[0]
    return True, max(strides[1], shape[0], 1)


def _address(array: Array) -> int:
    return int(array.ctypes.data)

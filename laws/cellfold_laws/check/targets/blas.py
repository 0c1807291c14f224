"""A BLAS `sgemm` or `dgemm`, CBLAS or Fortran, as a target. This runs in the child process."""

import ctypes
import ctypes.util
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cellfold_laws.check.cases import KernelCall
from cellfold_laws.check.formats import Array
from cellfold_laws.check.options import CheckError

FAMILIES = ("contiguous", "offset", "transposed", "window")
_ROW_MAJOR, _COLUMN_MAJOR, _AS_IS, _TRANSPOSED = 101, 102, 111, 112
#: BLAS routines that take other numbers or other arguments.
_OTHER_ROUTINE = re.compile(
    r"(^|_)([czhb]|s[bhc]|dz)gemm|cblas_gemm_|gemm(t|tr|3m|_batch|_pack|_compute)(_|64|$)"
    r"|(^|_)[sdcz](gemv|symm|syrk|syr2k|hemm|trmm|trsm|dot|axpy|ger)(_|64|$)"
)
_FORTRAN = re.compile(r"(?!.*cblas).*gemm(_?64)?_$|[sd]gemm_64$|[SD]GEMM(_64)?$")


class Gemm:
    """Each operand's strides choose its transpose flag and leading dimension.

    The layout of `out` chooses between row-major and column-major. A plain product is asked for
    with beta = 0, on an `out` full of junk that must not be read.

    No name tells whether a BLAS has 32-bit or 64-bit integers. Each is passed as a whole word,
    which holds the same number for a routine that reads only its low half.
    """

    def __init__(self, library: str, symbol: str, dtypes: Sequence[str]) -> None:
        handle = _load(library)
        if not hasattr(handle, symbol):
            raise CheckError(f"{library} has no symbol {symbol!r}")
        name = symbol.lower()
        if _OTHER_ROUTINE.search(name):
            raise CheckError(f"of a BLAS, only sgemm and dgemm can be checked, not {symbol}")
        named = "float64" if "dgemm" in name else "float32" if "sgemm" in name else None
        self.dtype = named or (dtypes[0] if dtypes else "float32")
        if self.dtype not in ("float32", "float64") or set(dtypes) - {self.dtype}:
            raise CheckError(f"--dtype {','.join(dtypes)}: {symbol} cannot be called with it")
        self.real = ctypes.c_double if self.dtype == "float64" else ctypes.c_float
        self.fortran = bool(_FORTRAN.match(symbol)) or (
            symbol in ("sgemm", "dgemm") and hasattr(handle, symbol + "_")
        )
        self.routine = getattr(handle, symbol)
        self.routine.restype = None

    def __call__(self, call: KernelCall, operands: Sequence[Any], out: Any) -> None:
        a, b, *bias = operands
        scaling = {"alpha": 1, "beta": len(bias)} | call.nodes[0].arguments
        alpha, beta = self.real(scaling["alpha"]), self.real(scaling["beta"])
        if bias:
            out[...] = bias[0]
        assert call.out is not None
        stored = [_storage(*view.geometry[:2]) for view in (*call.operands[:2], call.out)]
        by_columns = stored[2][0]
        turned = [columns != by_columns for columns, _ in stored[:2]]
        word = ctypes.c_ssize_t
        m, n, k = map(word, (*out.shape, a.shape[1]))
        left, right, result = (
            (_address(x), word(leading))
            for x, (_, leading) in zip((a, b, out), stored, strict=True)
        )
        if not self.fortran:
            order = word(_COLUMN_MAJOR if by_columns else _ROW_MAJOR)
            flags = [word(_TRANSPOSED if turn else _AS_IS) for turn in turned]
            self.routine(order, *flags, m, n, k, alpha, *left, *right, beta, *result)
            return
        if not by_columns:  # Fortran has only columns, so it is asked for `b.T @ a.T`.
            m, n, left, right, turned = n, m, right, left, turned[::-1]
        given = (m, n, k, alpha, *left, *right, beta, *result)
        pointers = [x if isinstance(x, ctypes.c_void_p) else ctypes.byref(x) for x in given]
        self.routine(*(b"T" if turn else b"N" for turn in turned), *pointers, word(1), word(1))


def _load(library: str) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(str(Path(library).resolve()) if Path(library).is_file() else library)
    except OSError as error:
        # Without its development package, a system has only the versioned name.
        versioned = ctypes.util.find_library(library.removeprefix("lib").removesuffix(".so"))
        if versioned is None or "/" in library:
            raise CheckError(f"cannot load {library}: {error}") from None
        return ctypes.CDLL(versioned)


def _storage(shape: Sequence[int], strides: Sequence[int]) -> tuple[bool, int]:
    """Whether a matrix is stored by columns, and its leading dimension."""
    if strides[1] == 1 and strides[0] >= max(shape[1], 1):
        return False, strides[0]
    return True, max(strides[1], shape[0], 1)


def _address(array: Array) -> ctypes.c_void_p:
    return ctypes.c_void_p(array.ctypes.data)

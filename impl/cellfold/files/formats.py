"""The three file formats, each read by its makers' own code.

Opening a file reads only its headers. A caller can therefore see what a tensor claims to be,
and refuse it, before any memory is set aside for it.
"""

import io
import json
import math
import re
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any

from numpy.lib import format as npy
from numpy.typing import NDArray

from cellfold.base.bits import bits
from cellfold.base.errors import show_shape

Array = NDArray[Any]

UNNAMED = ""
"""The name under which a `.npy` file lists its one tensor."""

_HEADER_LIMIT = 2**14
"""More bytes than any `.npy` header that NumPy accepts."""

_KINDS = {"BF": "bfloat", "F": "float", "I": "int", "U": "uint", "C": "complex"}
"""safetensors writes a dtype as a kind and a width, such as BF16."""

_CODES = {
    "int64": "I64", "float64": "F64", "float32": "F32", "int32": "I32",
    "bfloat16": "BF16", "float16": "F16", "bool": "BOOL",
}  # fmt: skip
"""Our dtypes in safetensors, in the order in which it stores them, which aligns every tensor."""

_SAFETENSORS_HEADER_LIMIT = 10**8


class Unreadable(Exception):
    """A file is at fault. The message completes the sentence "file PATH ..."."""


@dataclass(frozen=True)
class Stored:
    """What a header says of one tensor, and how to read its values."""

    shape: tuple[int, ...]
    dtype: str
    read: Callable[[], Array]


Contents = Mapping[str, Callable[[], Stored]]
"""An open file. A tensor's header is read on demand, so a bad one does not spoil the rest."""


@dataclass(frozen=True)
class Format:
    open: Callable[[Path], AbstractContextManager[Contents]]
    write: Callable[[IO[bytes], Mapping[str, Array]], None]
    has_names: bool = True
    has_bfloat16: bool = False


def _npy_header(stream: IO[bytes], size: int) -> Stored:
    """Read the header of a `.npy` stream of `size` bytes, and hold it to that size."""
    head = io.BytesIO(stream.read(_HEADER_LIMIT))
    major, _ = npy.read_magic(head)
    # Version 3 differs from 2 only in how it encodes the field names of structured dtypes.
    read_header = npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0
    shape, _, dtype = read_header(head)
    if dtype.hasobject:
        raise Unreadable("holds pickled objects, which are never loaded")
    claimed, held = math.prod(shape) * dtype.itemsize, size - head.tell()
    if claimed > held:
        raise Unreadable(
            f"is truncated: shape {show_shape(shape)} needs {claimed} bytes, and it has {held}"
        )

    def read() -> Array:
        stream.seek(0)
        return npy.read_array(stream, allow_pickle=False)

    return Stored(shape, dtype.name, read)


@contextmanager
def _open_npy(path: Path) -> Iterator[Contents]:
    with path.open("rb") as stream:
        yield {UNNAMED: partial(_npy_header, stream, path.stat().st_size)}


def _write_npy(draft: IO[bytes], arrays: Mapping[str, Array]) -> None:
    # Given a real file, NumPy writes through a C stream, and ignores a failure of its last flush.
    npy.write_array(SimpleNamespace(write=draft.write), arrays[UNNAMED], allow_pickle=False)


@contextmanager
def _open_npz(path: Path) -> Iterator[Contents]:
    with zipfile.ZipFile(path) as archive:

        def header(member: zipfile.ZipInfo) -> Stored:
            return _npy_header(archive.open(member), member.file_size)

        yield {
            member.filename.removesuffix(".npy"): partial(header, member)
            for member in archive.infolist()
            if member.filename.endswith(".npy")
        }


def _write_npz(draft: IO[bytes], arrays: Mapping[str, Array]) -> None:
    # `np.savez` would take the names "file" and "allow_pickle" for its own arguments.
    with zipfile.ZipFile(draft, "w") as archive:
        for name, array in arrays.items():
            member = zipfile.ZipInfo(f"{name}.npy")  # undated: equal tensors, equal bytes
            if member.filename != f"{name}.npy":
                raise ValueError(f"a zip archive would change the name {name!r}")
            with archive.open(member, "w", force_zip64=True) as stream:
                npy.write_array(stream, array, allow_pickle=False)


@contextmanager
def _open_safetensors(path: Path) -> Iterator[Contents]:
    from safetensors import safe_open

    with safe_open(path, framework="numpy") as file:

        def header(name: str) -> Stored:
            entry = file.get_slice(name)
            dtype = re.sub("^[A-Z]+", lambda it: _KINDS.get(it[0], it[0]), entry.get_dtype())
            return Stored(tuple(entry.get_shape()), dtype.lower(), partial(file.get_tensor, name))

        names = file.keys()
        yield {name: partial(header, name) for name in names}


def _write_safetensors(draft: IO[bytes], arrays: Mapping[str, Array]) -> None:
    """The library's bytes. It would write them to a draft of its own, or copy them all first."""
    if "__metadata__" in arrays:
        raise ValueError("the format reserves the name '__metadata__'")
    names = sorted(arrays, key=lambda name: (list(_CODES).index(arrays[name].dtype.name), name))
    entries, end = {}, 0
    for name in names:
        array = arrays[name]
        span = end, (end := end + array.nbytes)
        code = _CODES[array.dtype.name]
        entries[name] = {"dtype": code, "shape": array.shape, "data_offsets": span}
    header = json.dumps(entries, ensure_ascii=False, separators=(",", ":")).encode()
    header += b" " * (-len(header) % 8)
    if len(header) > _SAFETENSORS_HEADER_LIMIT:
        raise ValueError(f"its names need more than {_SAFETENSORS_HEADER_LIMIT} bytes of header")
    draft.write(len(header).to_bytes(8, "little") + header)
    for name in names:
        draft.write(bits(arrays[name]).astype(f"<u{arrays[name].itemsize}", copy=False).data)


FORMATS = {
    ".npy": Format(_open_npy, _write_npy, has_names=False),
    ".npz": Format(_open_npz, _write_npz),
    ".safetensors": Format(_open_safetensors, _write_safetensors, has_bfloat16=True),
}

"""Tensors in `.npy`, `.npz` and `.safetensors` files. The path's suffix chooses the format."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from cellfold.base import dtypes
from cellfold.base.atomic import replacing
from cellfold.base.bits import canonical
from cellfold.base.errors import CellfoldError, FileFault, MissingName, show_shape
from cellfold.engine import memory, settings
from cellfold.files.formats import FORMATS, UNNAMED, Array, Contents, Format, Unreadable
from cellfold.ops.operation import operation
from cellfold.plan.shapes import fits
from cellfold.tensor.tensor import Tensor, borrow

__all__ = ["load", "save"]

DEFAULT_NAME = "tensor"
"""The name of a tensor that is saved alone in a format that has names."""


@operation
def load(path: str | os.PathLike[str], name: str | None = None) -> Tensor:
    """Read one tensor. `name` may be left out if the file holds only one.

    Column-major, big-endian and compressed files load to the same values. Pickles are never run.
    """
    file, form = _locate("load", path)
    with _faults("load", file, f"is not a valid {file.suffix} file", "cannot be read"):
        if not file.exists():
            raise Unreadable("does not exist")
        with form.open(file) as contents:
            values = _read(contents, _choose(contents, name, form))
    return Tensor(values, settings.default_workers())


def save(path: str | os.PathLike[str], tensor_or_mapping: Any) -> None:
    """Write a tensor, or a mapping from names to tensors. A failure leaves the old file whole.

    It returns no tensor to carry a problem, so it raises also when errors are sticky.
    """
    file, form = _locate("save", path)
    if not isinstance(tensor_or_mapping, Mapping):
        tensor_or_mapping = {DEFAULT_NAME if form.has_names else UNNAMED: tensor_or_mapping}
    elif not form.has_names:
        raise FileFault("save", file, "can hold one tensor and no names: use .npz or .safetensors")
    arrays = {}
    for name, data in tensor_or_mapping.items():
        if not isinstance(name, str):
            raise FileFault("save", file, f"cannot have the name {name!r}, which is not a string")
        arrays[name] = np.asarray(borrow("save", data), order="C")
        if arrays[name].dtype == dtypes.BFLOAT16 and not form.has_bfloat16:
            raise FileFault("save", file, "would lose the dtype bfloat16: use .safetensors")
    with _faults("save", file, "cannot be written", "cannot be written"), replacing(file) as draft:
        form.write(draft, arrays)


def _locate(action: str, path: Any) -> tuple[Path, Format]:
    if not isinstance(path, str | os.PathLike):
        raise FileFault(action, f"<{type(path).__name__}>", "is not a path")
    file = Path(os.fsdecode(path))
    if file.suffix.lower() not in FORMATS:
        raise FileFault(action, file, f"must end in one of {', '.join(FORMATS)}")
    if os.path.exists(file) and not os.path.isfile(file):
        raise FileFault(action, file, "is not a regular file")
    return file, FORMATS[file.suffix.lower()]


def _choose(contents: Contents, name: str | None, form: Format) -> str:
    if name is None and len(contents) == 1:
        return next(iter(contents))
    if isinstance(name, str) and name in contents:
        return name
    asked = None if name is None else str(name)
    raise MissingName("load", asked, sorted(contents) if form.has_names else [])


def _read(contents: Contents, name: str) -> Array:
    stored = contents[name]()
    dtype = dtypes.resolve("load", stored.dtype)
    if not fits(stored.shape, memory.capacity(dtype)):
        shape = show_shape(stored.shape)
        raise Unreadable(f"claims shape {shape}, which is invalid or exceeds the machine capacity")
    return np.asarray(canonical(stored.read()), dtype, order="C")


@contextmanager
def _faults(action: str, file: Path, malformed: str, denied: str) -> Iterator[None]:
    """Report a failure as the file's. The libraries raise a dozen types for a malformed one."""
    try:
        yield
    except CellfoldError:
        raise
    except Unreadable as error:
        raise FileFault(action, file, str(error)) from None
    except OSError as error:
        raise FileFault(action, file, f"{denied} ({error.strerror or error})") from error
    except Exception as error:
        raise FileFault(action, file, f"{malformed} ({error})") from error

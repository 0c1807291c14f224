"""The `vectors` format: calls as a manifest and raw buffers, and replies written beside them."""

import json
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from cellfold_laws.check.cases import KernelCall, Reply
from cellfold_laws.check.files import encoding
from cellfold_laws.check.formats import DTYPES, Array, numpy_dtype
from cellfold_laws.check.layouts import BufferView

FORMAT = 1
_MOST_REPLY_BYTES = 2**28


class Writer:
    """Writes each call's buffers as it comes, and the manifest at the end."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.entries: list[dict[str, Any]] = []
        self._count = 0
        self._recent: dict[int, tuple[Array, str]] = {}

    def store(self, buffer: Array) -> str:
        """The name of the buffer's file. Repeated calls share their files."""
        if id(buffer) not in self._recent:
            name = f"{self._count:05d}.in.bin"
            (self.folder / name).write_bytes(encoding.to_bytes(buffer))
            self._recent[id(buffer)] = buffer, name
            self._count += 1
        return self._recent[id(buffer)][1]

    def add(self, calls: Iterable[KernelCall]) -> list[str]:
        """Returns the calls' ids."""
        self._recent.clear()
        first = len(self.entries)
        for call in calls:
            (node,) = call.nodes
            self.entries.append({
                "id": f"{len(self.entries):05d}",
                "operation": node.op,
                "arguments": node.arguments,
                "inputs": [self._tensor(call, call.operands[i]) for i in node.inputs],
            })  # fmt: skip
        return [entry["id"] for entry in self.entries[first:]]

    def _tensor(self, call: KernelCall, view: BufferView) -> dict[str, Any]:
        place = dict(zip(("shape", "strides", "offset"), view.geometry, strict=True))
        return {"file": self.store(call.buffers[view.buffer]), "dtype": call.dtype, **place}

    def finish(self) -> None:
        cases = ",\n".join(map(json.dumps, self.entries))
        text = f'{{"format": {FORMAT}, "cases": [\n{cases}\n]}}\n'
        (self.folder / "manifest.json").write_text(text, encoding="utf-8")

    def discard(self) -> None:
        """Removes what it wrote, the file that it was writing included."""
        for name in ("manifest.json", *(f"{i:05d}.in.bin" for i in range(self._count + 1))):
            (self.folder / name).unlink(missing_ok=True)


def write(folder: Path, calls: Iterable[KernelCall]) -> list[str]:
    writer = Writer(folder)
    ids = writer.add(calls)
    writer.finish()
    return ids


def read_reply(folder: Path, id_: str) -> Reply:
    """A reply that is absent or cannot be read is `missing`, which never passes."""
    name = f"{id_}.reply.json"
    try:
        entry = json.loads((folder / name).read_bytes())
        if entry["status"] in ("refused", "unsupported"):
            return Reply(entry["status"], message=str(entry.get("message", name))[:300])
        if entry["status"] != "ok":
            raise ValueError(f"the status {entry['status']!r} is not ok, refused or unsupported")
        return Reply("ok", tuple(_output(folder, output) for output in entry["outputs"]))
    except OSError as error:
        return Reply("missing", message=f"{Path(error.filename or name).name}: {error.strerror}")
    except KeyError as error:
        return Reply("missing", message=f"{name} has no {error}")
    except encoding.MALFORMED as error:
        return Reply("missing", message=f"{name} cannot be read: {error}")


def inside(folder: Path, name: str) -> Path:
    if Path(name).name != name:
        raise ValueError(f"{name!r} is not the name of a file in the folder")
    return folder / name


def _output(folder: Path, entry: dict[str, Any]) -> Array:
    path, dtype, shape = inside(folder, entry["file"]), entry["dtype"], entry["shape"]
    if dtype not in DTYPES:
        raise ValueError(f"the dtype {dtype!r} is not one of {', '.join(DTYPES)}")
    if not isinstance(shape, list) or not all(
        isinstance(e, int | float) and e == int(e) >= 0 for e in shape
    ):
        raise ValueError(f"the shape {shape!r} is not a list of whole numbers")
    shape = [int(extent) for extent in shape]
    needed = math.prod(shape) * numpy_dtype(dtype).itemsize
    size = path.stat().st_size if needed or path.exists() else 0
    if size != needed or size > _MOST_REPLY_BYTES:
        raise ValueError(f"{path.name} has {size} bytes, but {dtype} {shape} takes {needed}")
    return encoding.from_bytes(path.read_bytes() if size else b"", dtype).reshape(shape)

"""The record of a run: a header, a line of JSON for each operation, and a last line to count them.

`cellfold.torch.record` writes one, and `cellfold diff` reads two. Neither holds more than a line.
"""

import json
import os
from collections.abc import Iterator
from typing import Any, NamedTuple, TextIO

from cellfold.base.errors import FileFault

FORMAT = 1
TRANSPOSED = " transposed"
"""Ends the description of a matrix that lay by columns, and was hashed in that order."""

_KIND = "cellfold record"
_LONGEST_HEADER, _LONGEST_LINE = 2**16, 2**26


class Step(NamedTuple):
    """One operation. A tensor is described as `dtype[shape] digest`, and a number by its `repr`."""

    op: str
    module: str
    backward: bool
    inputs: list[str]
    outputs: list[str]
    names: dict[str, str]
    """The inputs that are the model's parameters or buffers, by their places in `inputs`."""
    generator: str
    """The digest of the generator's state, if the operation may draw from it."""


_TYPES = dict(zip(Step._fields, (str, str, bool, list, list, dict, str), strict=True))


class Writer:
    def __init__(self, file: TextIO, **facts: str) -> None:
        self._file, self._count = file, 0
        print(json.dumps({"kind": _KIND, "format": FORMAT, **facts}), file=file, flush=True)

    def write(self, step: Step) -> None:
        self._file.write(json.dumps({k: v for k, v in step._asdict().items() if v}) + "\n")
        self._count += 1

    def finish(self) -> None:
        self._file.write(json.dumps({"end": self._count}) + "\n")


class Reader:
    """Iterating gives the steps. After the last, `whole` says whether the run's end was there."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path, self.whole, self.count = os.fspath(path), False, 0

    def __iter__(self) -> Iterator[Step]:
        try:
            with open(self.path, encoding="utf-8-sig") as file:
                self._require_header(_parsed(file.readline(_LONGEST_HEADER)))
                yield from self._steps(file)
        except OSError as error:
            raise self._fault(error.strerror or str(error)) from None
        except UnicodeDecodeError:
            raise self._fault("it is not text in UTF-8") from None

    def _require_header(self, header: dict[str, Any] | None) -> None:
        if not header or header.get("kind") != _KIND:
            raise self._fault("it does not begin as the files of cellfold.torch.record do")
        if header.get("format") != FORMAT:
            raise self._fault(f"its format is {header.get('format')!r}, and only {FORMAT} is known")

    def _steps(self, file: TextIO) -> Iterator[Step]:
        for number, line in enumerate(iter(lambda: file.readline(_LONGEST_LINE), ""), 2):
            if not line.strip():
                continue
            if self.whole:
                raise self._fault(f"line {number} follows the end of the run")
            fields = _parsed(line)
            if fields is None and not file.read(_LONGEST_HEADER).strip():
                return  # The writer was stopped within its last line.
            if fields and "end" in fields:
                if fields["end"] != self.count:
                    raise self._fault(f"it holds {self.count} of {fields['end']} operations")
                self.whole = True
            elif step := _step(fields or {}):
                self.count += 1
                yield step
            else:
                raise self._fault(f"line {number} is not an operation")

    def _fault(self, why: str) -> FileFault:
        return FileFault("record", self.path, f"cannot be read: {why}")


def _parsed(line: str) -> dict[str, Any] | None:
    try:
        fields = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return fields if isinstance(fields, dict) else {}


def _step(fields: dict[str, Any]) -> Step | None:
    step = Step(*(fields.get(name, kind()) for name, kind in _TYPES.items()))
    typed = step.op and all(map(isinstance, step, _TYPES.values()))
    return step if typed and all(isinstance(it, str) for it in step.inputs + step.outputs) else None

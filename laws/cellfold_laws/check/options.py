"""What the user says about a target. The same names serve the flags and `assert_conforms`."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any, NamedTuple

from cellfold_laws.check.formats import DTYPES, FLOATS
from cellfold_laws.check.layouts import FAMILIES
from cellfold_laws.check.operations_and_laws import LEVELS, OPERATIONS, REFERENCED
from cellfold_laws.usage import DEFAULT_SEED, EFFORTS, UsageError

ARRAYS = ("numpy", "torch", "jax")
HIGHEST_RANK = 5
_ALIASES = {"fp16": "float16", "bf16": "bfloat16", "fp32": "float32", "fp64": "float64"}


class CheckError(UsageError):
    """The check cannot start: a wrong option, or a target that cannot be loaded."""


class Size(NamedTuple):
    """What one size may be, or every size if it has no name. No `spans` allow any value."""

    name: str
    spans: tuple[tuple[int, int], ...] = ()
    step: int = 1


@dataclass(frozen=True, kw_only=True)
class Options:
    """Validated options. An empty tuple or None leaves the choice to the target.

    With a reference, `size` also holds what `--multiple-of` says, and a word of `layouts` may be
    for one operand, as `w=contiguous` is.
    """

    op: tuple[str, ...] = ()
    dtype: tuple[str, ...] = ()
    arrays: str = "numpy"
    device: str | None = None
    out_arg: bool = False
    timeout: float = 30.0
    input_precision: str | None = None
    accumulator: str | None = None
    ranks: tuple[int, ...] = ()
    axes: tuple[int, ...] = ()
    layouts: tuple[str, ...] = ()
    multiple_of: tuple[int, int, int] = (1, 1, 1)
    min_extent: int = 0
    max_extent: int | None = None
    no_refusals: bool = False
    no_broadcast: bool = False
    no_in_place: bool = False
    level: str = "correct"
    fail_fast: bool = False
    effort: str = "default"
    seed: int = DEFAULT_SEED
    budget: float | None = None
    reference: str | None = None
    inputs: str | None = None
    size: tuple[Size, ...] = ()
    max_shapes: int | None = None
    finite: bool = False
    range: tuple[tuple[str, float, float], ...] = ()
    intermediate: str | None = None
    ulps: int | None = None
    backward: bool = False

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> "Options":
        """Reads options as typed on a command line, or as the Python values that they stand for."""
        values: dict[str, Any] = {}
        readers = _READERS
        if given.get("reference") is not None:
            values["arrays"] = "torch"
            readers = _READERS | {"multiple_of": _steps, "layouts": _layouts_by_operand}
        for name, value in given.items():
            if name not in _READERS:
                raise CheckError(f"unknown option {name!r}; the options are {', '.join(NAMES)}")
            try:
                if value is not None:
                    values[name] = readers[name](value)
            except (TypeError, ValueError) as error:
                raise CheckError(f"{flag(name)} {value!r}: {error}") from None
        if "reference" in values:
            values["size"] = values.get("size", ()) + values.pop("multiple_of", ())
        options = cls(**values)
        options._require_one_kind_of_check()
        if any(options.fit(1, axis) > (options.max_extent or math.inf) for axis in "mkn"):
            raise CheckError(
                "--max-extent leaves nothing that --min-extent and --multiple-of allow"
            )
        rank = max(options.ranks, default=HIGHEST_RANK)
        if beyond := [axis for axis in options.axes if not -rank <= axis < rank]:
            raise CheckError(f"--axes {beyond[0]}: no operand that --ranks allows has that axis")
        if options.out_arg and options.arrays == "jax":
            raise CheckError("--out-arg cannot go with --arrays jax, whose arrays are immutable")
        return options

    def _require_one_kind_of_check(self) -> None:
        if self.reference is not None:
            if unused := [name for name in ("op", "ranks", "axes") if getattr(self, name)]:
                raise CheckError(
                    f"{flag(unused[0])} cannot go with --reference, which says what is computed"
                )
            if self.backward and (self.arrays == "numpy" or self.out_arg):
                raise CheckError("--backward needs --arrays torch or jax, and no --out-arg")
            return
        has_its_own = self.op and set(self.op) <= set(REFERENCED)
        for name in ("inputs", "backward") if has_its_own else _WITH_A_REFERENCE:
            if getattr(self, name):
                raise CheckError(f"{flag(name)} needs --reference")

    def to_json(self) -> dict[str, Any]:
        entry = asdict(self) | {"multiple_of": dict(zip("mkn", self.multiple_of, strict=True))}
        entry["size"] = {s.name: [f"{a}-{b}" for a, b in s.spans] for s in self.size if s.spans}
        entry["range"] = [f"{name}={low!r}:{high!r}" for name, low, high in self.range]
        if self.reference is None:
            return {k: v for k, v in entry.items() if v or k not in _WITH_A_REFERENCE}
        return entry | {"multiple_of": {s.name: s.step for s in self.size if not s.spans}}

    def fit(self, extent: int, axes: str) -> int:
        """The nearest extent that the target takes on each of `axes`, which are m, k and n."""
        step = math.lcm(*(self.multiple_of["mkn".index(axis)] for axis in axes))
        least = -(-max(self.min_extent, min(extent, 1)) // step) * step
        extent = -(-extent // step) * step
        if self.max_extent is not None:
            extent = min(extent, self.max_extent // step * step)
        return max(extent, least)

    def longest(self, axes: str) -> int:
        return self.fit(2**30, axes)

    def fit_batch(self, extent: int) -> int:
        return min(max(extent, min(self.min_extent, 1)), self.max_extent or extent + 1)


NAMES = tuple(field.name for field in fields(Options))
_WITH_A_REFERENCE = NAMES[NAMES.index("reference") :]


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _words(value: Any) -> list[str]:
    parts = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    return [word for part in parts for word in re.split(r"[,\s]+", _spelling(part)) if word]


def _spelling(value: Any) -> str:
    """Also spells `np.float32`, `np.dtype("float32")` and `torch.float32`."""
    return str(getattr(value, "__name__", value)).removeprefix("torch.")


def _one_of(choices: Iterable[str]) -> Any:
    def read(value: Any) -> str:
        word = _spelling(value).lower()
        word = _ALIASES.get(word, word)
        if word not in choices:
            raise ValueError(f"choose from {', '.join(choices)}")
        return word

    return read


def _some_of(choices: Iterable[str]) -> Any:
    return lambda value: tuple(dict.fromkeys(map(_one_of(choices), _words(value))))


def _whole(least: int, most: float = math.inf) -> Any:
    def read(value: Any) -> int:
        if not re.fullmatch(r"-?\d+", str(value)) or not least <= int(value) <= most:
            limit = f"from {least} to {most}" if most < math.inf else f"of at least {least}"
            raise ValueError(f"expected a whole number {limit}")
        return int(value)

    return read


def _seconds(value: Any) -> float:
    if not 0 < float(value) < math.inf:
        raise ValueError("expected a positive number of seconds")
    return float(value)


def _ranks(value: Any) -> tuple[int, ...]:
    ranks: set[int] = set()
    for word in _words(value):
        first, _, last = word.partition("-")
        start = _whole(1, HIGHEST_RANK)(first)
        ranks.update(range(start, _whole(start, HIGHEST_RANK)(last or first) + 1))
    return tuple(sorted(ranks))


def _axes(value: Any) -> tuple[int, ...]:
    words = ({"first": "0", "last": "-1"}.get(word.lower(), word) for word in _words(value))
    return tuple(dict.fromkeys(map(_whole(-HIGHEST_RANK, HIGHEST_RANK - 1), words)))


def _multiples(value: Any) -> tuple[int, ...]:
    if isinstance(value, Mapping):
        value = [f"{axis}={step}" for axis, step in value.items()]
    steps = dict.fromkeys("mkn", 1)
    for word in _words(value):
        axis, _, step = word.lower().rpartition("=")
        if axis and axis not in steps:
            raise ValueError("the axes are m, k and n, as in k=16")
        steps.update(dict.fromkeys(axis or "mkn", _whole(1, 1024)(step)))
    return tuple(steps.values())


def _by_name(value: Any) -> list[tuple[str, str]]:
    """Each word with its name. In `w=a,b x=c`, `b` is for `w`; a word before any name has none."""
    if isinstance(value, Mapping):
        return [(str(name), word) for name, each in value.items() for word in _spelt(each)]
    named = []
    for part in value if isinstance(value, list | tuple) else [value]:
        name = ""
        for word in _words(re.sub(r"\s*([=:-])\s*", r"\1", str(part))):
            if "=" in word:
                name, _, word = word.partition("=")
            named.append((name, word))
    return named


def _spelt(value: Any) -> list[str]:
    if isinstance(value, range) and value.step == 1:
        return [f"{value.start}-{value.stop - 1}"]
    return _words(value) or [""]


def _sizes(value: Any) -> tuple[Size, ...]:
    spans: dict[str, list[tuple[int, int]]] = {}
    for name, word in _by_name(value):
        if not name or not (ends := re.fullmatch(r"(-?\d+)(?:(?:-|:|\.\.)(\d+))?", word)):
            raise ValueError("expected such as width=64,128 or rows=1-4096")
        first = int(ends[1])
        spans.setdefault(name, []).append((first, _whole(first)(ends[2] or first)))
    return tuple(Size(name, tuple(sorted(each))) for name, each in spans.items())


def _steps(value: Any) -> tuple[Size, ...]:
    return tuple(Size(name, step=_whole(1, 2**16)(word)) for name, word in _by_name(value))


def _layouts_by_operand(value: Any) -> tuple[str, ...]:
    words = (f"{name}={_one_of(FAMILIES)(word)}" for name, word in _by_name(value))
    return tuple(dict.fromkeys(word.removeprefix("=") for word in words))


def _ranges(value: Any) -> tuple[tuple[str, float, float], ...]:
    if isinstance(value, Mapping):
        value = {name: ":".join(_words(ends)) for name, ends in value.items()}
    ranges = []
    for name, word in _by_name(value):
        low, colon, high = word.partition(":")
        if not colon or not float(low or "-inf") <= float(high or "inf"):
            raise ValueError("expected such as x=0:1, with the lower end first")
        ranges.append((name, float(low or "-inf"), float(high or "inf")))
    return tuple(ranges)


_READERS: dict[str, Any] = {
    "op": _some_of((*OPERATIONS, *REFERENCED)),
    "dtype": _some_of(DTYPES),
    "arrays": _one_of(ARRAYS),
    "device": str,
    "out_arg": bool,
    "timeout": _seconds,
    "input_precision": _one_of(FLOATS),
    "accumulator": _one_of(FLOATS),
    "ranks": _ranks,
    "axes": _axes,
    "layouts": _some_of(FAMILIES),
    "multiple_of": _multiples,
    "min_extent": _whole(0, 1024),
    "max_extent": _whole(1),
    "no_refusals": bool,
    "no_broadcast": bool,
    "no_in_place": bool,
    "level": _one_of(LEVELS),
    "fail_fast": bool,
    "effort": _one_of(EFFORTS),
    "seed": _whole(-(2**63), 2**64),
    "budget": _seconds,
    "reference": str,
    "inputs": str,
    "size": _sizes,
    "max_shapes": _whole(1),
    "finite": bool,
    "range": _ranges,
    "intermediate": _one_of(FLOATS),
    "ulps": _whole(1, 2**20),
    "backward": bool,
}

"""The errors. Each names its operation and carries the offending values."""

from collections.abc import Sequence
from typing import Any

__all__ = [
    "CannotBufferize", "CellfoldError", "DTypeMismatch", "FileFault", "InnerDimensionMismatch",
    "InvalidArgument", "InvalidShape", "MissingName", "RankMismatch", "ShapeMismatch",
]  # fmt: skip


def show_shape(shape: Sequence[int]) -> str:
    return f"[{', '.join(map(_show, shape))}]"


def _show(number: int) -> str:
    """Python refuses to print an integer of thousands of digits."""
    return "..." if isinstance(number, int) and abs(number) > 10**100 else str(number)


class CellfoldError(ValueError):
    """The root of every error that cellfold raises. It prints as `operation: reason (detail)`.

    Messages are put together only when they are read, so the provers can raise these with
    symbolic extents.
    """

    def __init__(self, operation: str, detail: str = "") -> None:
        self.operation, self.detail = operation, detail

    @property
    def reason(self) -> str:
        return ""

    def __str__(self) -> str:
        if self.reason and self.detail:
            return f"{self.operation}: {self.reason} ({self.detail})"
        return f"{self.operation}: {self.reason or self.detail}"

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).__new__, (type(self),), vars(self)


class _TwoShapes(CellfoldError):
    def __init__(
        self, operation: str, left: Sequence[int], right: Sequence[int], detail: str = ""
    ) -> None:
        super().__init__(operation, detail)
        self.left, self.right = tuple(left), tuple(right)

    @property
    def _shapes(self) -> str:
        return f"shapes {show_shape(self.left)} and {show_shape(self.right)}"


class _OneShape(CellfoldError):
    """`given` is the integer or the other shape that the detail speaks of."""

    given: int | Sequence[int] | None = None

    def __init__(
        self,
        operation: str,
        shape: Sequence[int],
        detail: str = "",
        given: int | Sequence[int] | None = None,
    ) -> None:
        super().__init__(operation, detail)
        self.shape, self.given = tuple(shape), given

    def __str__(self) -> str:
        if self.given is None:
            return super().__str__()
        shown = show_shape(self.given) if isinstance(self.given, Sequence) else _show(self.given)
        return f"{self.operation}: {self.reason} ({self.detail}: {shown})"


class RankMismatch(_TwoShapes):
    """An operand of a product has rank 0."""

    @property
    def reason(self) -> str:
        return f"{self._shapes} must both have at least one axis"


class InnerDimensionMismatch(_TwoShapes):
    """The extents that a product sums over differ."""

    @property
    def reason(self) -> str:
        return f"the inner extents of {self._shapes} differ"


class ShapeMismatch(_TwoShapes):
    """Two shapes do not fit together."""

    @property
    def reason(self) -> str:
        return f"{self._shapes} do not match"


class InvalidShape(_OneShape):
    """A shape has a negative extent, too many axes, or more cells than the machine can hold."""

    @property
    def reason(self) -> str:
        return f"shape {show_shape(self.shape)} is invalid or exceeds the machine capacity"


class InvalidArgument(_OneShape):
    """An argument makes no sense for a tensor of this shape."""

    @property
    def reason(self) -> str:
        return f"invalid argument for shape {show_shape(self.shape)}"


class DTypeMismatch(CellfoldError):
    """Dtypes differ, or the operation does not take this one. Nothing is ever cast silently."""

    def __init__(self, operation: str, dtypes: Sequence[object], detail: str = "") -> None:
        super().__init__(operation, detail)
        self.dtypes = tuple(map(str, dtypes))

    @property
    def reason(self) -> str:
        if len(self.dtypes) == 1:
            return f"dtype {self.dtypes[0]} is not supported"
        return f"dtypes {' and '.join(self.dtypes)} do not match"


class FileFault(CellfoldError):
    """A file cannot be read or written."""

    def __init__(self, operation: str, path: object, detail: str) -> None:
        super().__init__(operation, detail)
        self.path = str(path)

    def __str__(self) -> str:
        return f"{self.operation}: file {self.path} {self.detail}"


class MissingName(CellfoldError):
    """A file holds no tensor of this name, or holds several and `name` is None."""

    def __init__(self, operation: str, name: str | None, present: Sequence[str]) -> None:
        super().__init__(operation, f"the file holds {_nearest(name or '', present)}")
        self.name, self.present = name, tuple(present)

    @property
    def reason(self) -> str:
        if self.name is None:
            return "name one tensor, as load(FILE, NAME) or as FILE:NAME on the command line"
        return f"no tensor named {self.name}"


def _nearest(name: str, names: Sequence[str], most: int = 20) -> str:
    """All of a few names. Of many, those that share the most triples of letters with `name`."""
    if len(names) <= most:
        return ", ".join(names) or "none"

    def triples(text: str) -> set[str]:
        text = f"  {text.lower()} "
        return {text[place : place + 3] for place in range(len(text) - 2)}

    def distance(other: str) -> float:
        theirs = triples(other)
        return -len(wanted & theirs) / len(wanted | theirs)

    wanted = triples(name)
    return f"{', '.join(sorted(names, key=distance)[:most])} and {len(names) - most} more"


class CannotBufferize(CellfoldError):
    """A function cannot become a buffer program. `where` is the user's source line, if known."""

    def __init__(self, why: str, culprit: str, where: str = "") -> None:
        super().__init__("cannot bufferize", culprit)
        self.why, self.culprit, self.where = why, culprit, where

    def __str__(self) -> str:
        place = f"\n{self.where}" if self.where else ""
        return f"{self.operation}: {self.why} ({self.culprit}){place}"

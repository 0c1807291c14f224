"""What a trial is made of."""

from dataclasses import dataclass, field
from functools import cached_property

from cellfold_laws.check.problems.growth import Point
from cellfold_laws.check.problems.sizes import Shapes
from cellfold_laws.check.problems.subject import Subject


@dataclass(frozen=True)
class Features:
    """Operands go by name, and `out` counts as one in `layouts`."""

    subject: Subject
    sizes: tuple[int, ...]
    #: One of `values.STYLES`, or "given" for the maker's own.
    values: str = "grid"
    #: If set, only this operand has those values, and the others have the style `rest`.
    focus: str = ""
    rest: str = "grid"
    #: The size along whose axis the values have their structure; or else the last axis.
    along: str = ""
    #: One of `values.ARRANGEMENTS`.
    integers: str = "given"
    layouts: tuple[tuple[str, str], ...] = ()
    #: Operands that are one tensor. The first may be followed by "out".
    alias: tuple[str, ...] = ()
    #: "refill", "grow" or "many".
    sequence: str = ""
    #: What changes between calls that must give the same bits, or "spec".
    vary: str = ""
    backward: bool = False
    seed: int = field(default=0, compare=False)

    @cached_property
    def point(self) -> Point:
        return dict(zip(self.subject.space.names, self.sizes, strict=True))

    @cached_property
    def shapes(self) -> Shapes:
        shapes = self.subject.space.shapes(self.point)
        assert shapes is not None
        return shapes

    @cached_property
    def others(self) -> list[Point]:
        """The smaller sizes that a case with several shapes also has."""
        subject, point = self.subject, self.point
        if self.sequence == "grow":
            options = [subject.space.low, *(subject.points or ())]
        elif self.vary == "among_rows" and (rows := subject.rows):
            fewer = (subject.space.valid(point | {rows: n}) for n in (1, 2, point[rows] // 2))
            options = [p for p in fewer if p and p | {rows: 0} == point | {rows: 0}]
        else:
            return []
        less = (p for p in options if p != point and all(p[n] <= point[n] for n in point))
        return [p for p in less if subject.points is None or p in subject.points][:3]

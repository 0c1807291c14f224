"""A probe for a kernel that has a reference."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from typing import Any

from cellfold_laws.check.cases import Case
from cellfold_laws.check.layouts import row_major
from cellfold_laws.check.operations_and_laws import LAWS
from cellfold_laws.check.probes.probe import (
    ACCUMULATOR,
    DIGITS,
    FAR_RESULT,
    LARGE,
    Kind,
    Scope,
    lesser,
)
from cellfold_laws.check.problems import trial_calls
from cellfold_laws.check.problems.features import Features
from cellfold_laws.check.problems.growth import Point
from cellfold_laws.check.problems.subject import ANY, VIEWS
from cellfold_laws.check.problems.values import BLOCKS, FULL, OFFSETS, SCALES, SPECIAL, VARIED

_PLAIN: dict[str, Any] = {
    "vary": "", "sequence": "", "alias": (), "layouts": (), "backward": False, "integers": "given",
}  # fmt: skip
#: Values that a reader takes in at a glance, and then those that point to a cause.
_SIMPLE = ("zeros", "ones", "signs", "grid", "normal")
_TELLING = ("small", "offset 100", "offset -120", "offset 1000", "offset 10000", "huge")
_RANGE = Kind("lost precision", "at an offset or a scale")


@dataclass(frozen=True)
class Trial(Features):
    @property
    def scope(self) -> Scope:
        return self.subject.scope

    @property
    def op(self) -> str:
        return self.scope.op

    @cached_property
    def size(self) -> tuple[int, ...]:
        calls = trial_calls.CALLS.get(self.sequence or self.vary, 1) * (1 + 2 * self.backward)
        return calls, *self.subject.space.growth.loops(self.point)

    @cached_property
    def law(self) -> str:
        features = {
            "bits_match_the_spec": self.vary == "spec",
            f"same_bits_{self.vary}": self.vary,
            "out_may_be_an_operand": "out" in self.alias,
            "calls_are_independent": self.sequence,
            "empty_axes_are_accepted": any(0 in shape for shape in self.shapes.operands.values()),
            "operands_may_alias": self.alias,
            "special_values_propagate": self.values in SPECIAL,
            "out_is_written_by_strides": "out" in dict(self.layouts),
            "views_are_read_by_strides": self.layouts,
            "gradient_is_enclosed": self.backward,
        }
        return next((law for law, present in features.items() if present), "result_is_enclosed")

    @cached_property
    def tells(self) -> frozenset[Kind]:
        """A case tells those that need it only if its enclosures turn out narrow."""
        space, name = self.subject.space, LAWS[self.law].kind
        # With queries of 0, attention averages its values. Anything else would be trivial.
        averages = self.values == "zeros" and bool(self.focus) and self.rest in VARIED
        varied = self.values in VARIED or (averages and self.subject.attends)
        if LAWS[self.law].level != "correct":
            return self.scope.moved_bits(name, 2**16 * self._is_as_large_as(2**15))
        if name == "views":
            return frozenset(Kind(name, VIEWS[layout][-1]) for _, layout in self.layouts if varied)
        if name not in ("plain cases", "gradients"):
            return frozenset([Kind(name)] * bool(name))
        typical = self.subject.points or all(self.point[n] >= space.low[n] for n in self.point)
        kinds = {Kind(name)} if varied and typical else set()
        if self.backward:
            return frozenset(kinds)
        kinds.update([DIGITS] * (self.values in FULL), [_RANGE] * (self.values in OFFSETS + SCALES))
        for size, value in self.point.items():
            if varied and value > 256 and value % 16:
                kinds.add(Kind("remainder tiles", size))
            if varied and value > LARGE:
                kinds.add(Kind("size thresholds", size))
            if self.values == "cancelling" and value > 256:
                kinds.add(ACCUMULATOR)
        return frozenset(kinds | ({FAR_RESULT} if space.cells(self.point) > 2**16 else set()))

    def _is_as_large_as(self, cells: int) -> bool:
        """Or as large as it may be."""
        space = self.subject.space
        limited = self.subject.points or self.scope.options.size or not space.names
        return bool(limited) or space.cells(self.point) > cells

    def build(self) -> Case:
        return trial_calls.case(self, self.law)

    def but(self, point: Point | None = None, **changes: Any) -> "Trial | None":
        """The changed trial, if the flags allow it and each of its features makes a difference."""
        subject = self.subject
        if point is not None:
            if subject.points is not None and point not in subject.points:
                return None
            changes["sizes"] = tuple(point[name] for name in subject.space.names)
        trial = replace(self, **changes)
        trial = replace(trial, layouts=tuple(filter(trial._has_effect, trial.layouts)))
        return trial if trial._is_possible() else None

    def _has_effect(self, placed: tuple[str, str]) -> bool:
        name, layout = placed
        shape = self.shapes.results[0] if name == "out" else self.shapes.operands.get(name)
        if shape is None or layout not in self.subject.layouts(name) or name in self.alias[1:]:
            return False
        _, strides, offset = self.subject.view(layout, shape, 0).geometry
        repeats = "broadcast" in layout and (self.values in SPECIAL or "out" in self.alias)
        return (bool(offset) or strides != row_major(shape)) and not repeats

    def _is_possible(self) -> bool:
        subject, traits = self.subject, self.subject.survey.traits
        shapes = self.shapes.operands | {"out": next(iter(self.shapes.results), ())}
        objections = (
            self.values in SPECIAL and not self._takes_special(),
            len({shapes.get(name) for name in self.alias}) > 1,
            self.sequence == "refill" and ("view" in traits or subject.survey.written),
            (self.sequence == "grow" or self.vary == "among_rows") and not self.others,
            self.vary == "any_layout" and not self.layouts,
            self.vary == "any_threads" and not self.scope.threads,
            self.backward and not all(map(math.prod, self.shapes.operands.values())),
        )
        return not any(objections)

    def _takes_special(self) -> bool:
        """Only where all right kernels agree. One that skips a masked or padded term has no NaN."""
        subject, traits = self.subject, self.subject.survey.traits
        if subject.options.finite or subject.domain(self.focus) != ANY or self.backward:
            return False
        if self.focus not in subject.free or subject.given[self.focus].itemsize == 1:
            return False
        if self.values in BLOCKS:
            is_score = self.focus not in subject.survey.factors and self.focus not in subject.state
            return is_score and "maximum" in traits and "moments" not in traits
        skips = "product" in traits and traits & {"convolution", "exponential", "mask"}
        if skips and self.focus != subject.free[0]:
            return False
        return self.values == "nan" or "linear" in traits

    def plainer(self) -> Iterator["Trial"]:
        changes: list[dict[str, Any]] = [{name: plain} for name, plain in _PLAIN.items()]
        changes += [{"layouts": (one,)} for one in self.layouts]
        first = next(iter(self.subject.free), "")
        for style in takewhile(self.values.__ne__, (*_SIMPLE, *_TELLING)):
            changes.append({"values": style, "focus": first * (style in _TELLING), "rest": "grid"})
        changes += [{"focus": ""}] * (self.values in _SIMPLE)
        changes += [{"point": self.subject.space.valid({n: v or 2 for n, v in self.point.items()})}]
        return self._changed(changes)

    def smaller(self) -> Iterator["Trial"]:
        space, point = self.subject.space, self.point
        wishes = [
            {n: min(v, floor[n]) for n, v in point.items()} for floor in (space.least, space.low)
        ]
        for name in sorted(point, key=lambda name: point[name]):
            wishes += [point | {name: less} for less in (space.least[name], *lesser(point[name]))]
        points = (space.valid(wish, wish) for wish in self.subject.points or wishes)
        less = (
            p for p in points if p and all(p[n] <= point[n] and (p[n] or not point[n]) for n in p)
        )
        return (trial for p in less for trial in self._changed([{"point": p}]))

    def nearby(self) -> Iterator[Iterator[tuple[str, int, "Trial"]]]:
        """For each size, the longest first: lesser values and then greater ones."""
        for name, value in sorted(self.point.items(), key=lambda size: -size[1]):
            blocks = [2**power for power in range(3, max(value.bit_length(), 8) + 1)]
            lesser_values = (value - 1, *(value // block * block for block in blocks))
            yield self._with(name, [less for less in lesser_values if 0 < less < value])
            greater = [value + 1, *((value // block + 1) * block for block in blocks)]
            yield self._with(name, greater)

    def _with(self, name: str, values: list[int]) -> Iterator[tuple[str, int, "Trial"]]:
        for value in dict.fromkeys(values):
            wish = self.point | {name: value}
            if self.subject.space.valid(wish, wish) == wish:
                yield from ((name, value, trial) for trial in self._changed([{"point": wish}]))

    def _changed(self, changes: list[dict[str, Any]]) -> Iterator["Trial"]:
        trials = (self.but(**change) for change in changes)
        return (trial for trial in trials if trial is not None and trial != self)

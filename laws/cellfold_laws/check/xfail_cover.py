"""Which failures an xfail covers: those of its own cases, and no others.

A case is described by conditions such as `k%16!=0`. When an xfail is written, it records how its
cases fail, and the few conditions that they all meet and that passing cases do not.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from cellfold_laws.check.cases import Case, KernelCall
from cellfold_laws.check.formats import widen
from cellfold_laws.check.operations_and_laws import PRODUCTS

Conditions = frozenset[str]
#: For each symptom that an xfail accepts, the conditions that a case with it must meet.
Cover = dict[str, Conditions]

#: A condition is recorded only if the failures were this unlikely all to meet it by chance.
_CHANCE = 1e-4
_BLOCKS = tuple(2**power for power in range(1, 11))
_LIMIT = re.compile(r"(\w+)(>=|<)([0-9]{1,18})")
_THRESHOLDS = sorted({2**power + more for power in range(19) for more in (0, 1)})


@lru_cache(maxsize=4096)
def _of_extent(name: str, extent: int) -> Conditions:
    return frozenset([
        *(f"{name}%{block}{'!=' if extent % block else '=='}0" for block in _BLOCKS),
        *(f"{name}{'>=' if extent >= least else '<'}{least}" for least in _THRESHOLDS),
    ])  # fmt: skip


def conditions(call: KernelCall) -> Conditions:
    """`extent` stands for any one axis of any operand."""
    return frozenset(_conditions(call))


def _extents(call: KernelCall) -> list[tuple[str, int]]:
    shapes = [view.shape for view in call.operands]
    named = [("extent", extent) for shape in shapes for extent in shape]
    if call.invocation:
        sizes = call.invocation.sizes.items()
        return [*named, *((re.sub(r"\W", "", name).lower(), value) for name, value in sizes)]
    node = call.nodes[0]
    if node.op in (*PRODUCTS, "matmul_grads"):
        a, b = (shapes[i] for i in node.inputs[:2])
        named += [("m", math.prod(a[-2:-1])), ("k", math.prod(a[-1:]))]
        named += [
            ("n", b[-1] if len(b) > 1 else 1),
            ("batch", max(map(math.prod, (a[:-2], b[:-2])))),
        ]
    else:
        named.append(("size", math.prod(shapes[0])))
        if -len(shapes[0]) <= (axis := node.arguments.get("axis", -1)) < len(shapes[0]):
            named.append(("k", shapes[0][axis]))
    return named


def _greatest(call: KernelCall) -> dict[str, int]:
    return dict(sorted(_extents(call)))


def _meets(call: KernelCall, wanted: Conditions) -> bool:
    """A limit may be any number, not only one of the thresholds."""
    limits = [_LIMIT.fullmatch(condition) for condition in wanted - conditions(call)]
    return all(
        limit and any(
            name == limit[1] and (extent >= int(limit[3])) == (limit[2] == ">=")
            for name, extent in _extents(call)
        )
        for limit in limits
    )  # fmt: skip


def _conditions(call: KernelCall) -> Iterator[str]:
    shapes = [view.shape for view in call.operands if call.nodes]
    if call.nodes and call.nodes[0].op in (*PRODUCTS, "matmul_grads"):
        shapes = [shapes[i][:-2] for i in call.nodes[0].inputs[:2]]
    yield from ["broadcast"] * (len(set(shapes)) > 1)
    for name, extent in _extents(call):
        yield from _of_extent(name, extent)
    for name, view in zip(("a", "b", "out"), (*(*call.operands, None)[:2], call.out), strict=True):
        if view is not None:
            _, strides, offset = view.geometry
            facts = {
                "strided": view.strided, "offset": offset, "reversed": min(strides, default=0) < 0,
                f"ndim=={len(strides)}": True, "ndim>2": len(strides) > 2,
                "ndim!=2": len(strides) != 2 and name != "out",
            }  # fmt: skip
            yield from (each for f, met in facts.items() if met for each in (f, f"{name}.{f}"))
    buffers = [view.buffer for view in (*call.operands, call.out) if view]
    yield from ["aliased"] * (len(set(buffers)) < len(buffers))
    yield from ["backward"] * bool(call.invocation and call.invocation.cotangents)
    yield from ["invalid"] * (call.rule == "refused")
    yield from ["nonfinite"] * (not all(np.isfinite(widen(x)).all() for x in call.values()))


@dataclass
class _Failures:
    """`common` is what every one of them meets, and `least` the extents that all of them reach."""

    common: Conditions
    least: dict[str, int]
    count: int = 0


@dataclass
class Xfails:
    """`listed` has None for a line with an id alone. With `writing`, every finding is accepted."""

    listed: dict[str, Cover | None] = field(default_factory=dict)
    writing: bool = False
    failed: dict[str, dict[str, _Failures]] = field(default_factory=lambda: defaultdict(dict))
    passed: dict[str, list[Conditions]] = field(default_factory=lambda: defaultdict(list))

    def lists(self, id_: str) -> bool:
        return self.writing or id_ in self.listed

    def covers(self, id_: str, symptom: str, call: KernelCall) -> bool:
        """An id alone covers one symptom, the first that shows."""
        if self.writing or id_ not in self.listed:
            return self.writing
        if (cover := self.listed[id_]) is None:
            return symptom == next(iter(self.failed[id_]), symptom)
        return symptom in cover and _meets(call, cover[symptom])

    def note_failure(self, id_: str, symptom: str, call: KernelCall) -> None:
        met, reached = conditions(call), _greatest(call)
        failures = self.failed[id_].setdefault(symptom, _Failures(met, reached))
        failures.least = {n: min(e, reached.get(n, 0)) for n, e in failures.least.items()}
        failures.common &= met
        failures.count += 1

    def note_pass(self, case: Case) -> None:
        if (self.writing or self.listed) and case.calls[0].rule != "refused":
            self.passed[case.op].append(conditions(case.calls[0]))

    def is_typical(self, id_: str, symptom: str, call: KernelCall) -> bool:
        """Whether a call meets all that the failures so far have in common."""
        failures = self.failed[id_].get(symptom)
        return failures is not None and failures.common <= conditions(call)

    def foresees(self, id_: str, symptom: str, case: Case) -> bool:
        """Whether a case is like several that failed, and like none that passed."""
        failures = self.failed[id_].get(symptom)
        if failures is None or failures.count < 3:
            return False
        typical = any(failures.common <= conditions(call) for call in set(case.calls[:6]))
        return typical and not any(failures.common <= met for met in self.passed[case.op])

    def cover_of(self, id_: str) -> Cover | None:
        """As the file has it, or will."""
        if not self.writing:
            return self.listed.get(id_)
        passed = self.passed[id_.partition("/")[0]]
        return {symptom: _telling_apart(f, passed) for symptom, f in self.failed[id_].items()}


def _telling_apart(failures: _Failures, passed: list[Conditions]) -> Conditions:
    """Takes the condition that fewest passing cases meet, until none sets the failures apart."""
    chosen: set[str] = set()
    while passed and failures.common:
        met = Counter(condition for each in passed for condition in each & failures.common)
        best = min(failures.common, key=lambda c: (met[c], -_breadth(c), c))
        share = (met[best] + 1) / (len(passed) + 2)
        if share >= 0.5 or share**failures.count > _CHANCE:
            break
        chosen.add(best)
        passed = [each for each in passed if best in each]
    return frozenset(_tightened(condition, failures) for condition in chosen)


def _tightened(condition: str, failures: _Failures) -> str:
    """A lower limit is the least extent that failed, which shrinking has looked for."""
    name, is_lower, _ = condition.partition(">=")
    return f"{name}>={failures.least[name]}" if is_lower else condition


def _breadth(condition: str) -> int:
    """Of conditions that the cases seen cannot tell apart, the broadest is the safest."""
    digits = "".join(filter(str.isdigit, condition.removesuffix("=0")))
    return int(digits or 0) * (1 if "!=" in condition or "<" in condition else -1)


def describe(cover: Cover) -> str:
    return "; ".join(
        f"{symptom} where {' and '.join(sorted(met))}" if met else symptom
        for symptom, met in cover.items()
    )

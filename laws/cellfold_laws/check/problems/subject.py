"""One problem in one dtype, with what the flags and the target allow of it."""

import math
from dataclasses import replace
from functools import cached_property

import torch

from cellfold_laws.check.formats import Shape, is_float
from cellfold_laws.check.layouts import LAYOUTS, BufferView, sliced, view_in
from cellfold_laws.check.options import CheckError
from cellfold_laws.check.probes.probe import Scope
from cellfold_laws.check.problems import survey
from cellfold_laws.check.problems.growth import Point
from cellfold_laws.check.problems.problem import ARRAYS, Problem, Refused
from cellfold_laws.check.problems.sizes import SizeSpace
from cellfold_laws.check.problems.survey import Survey
from cellfold_laws.check.targets.target import Abilities

#: The stride of an axis of extent 1 is free. These are multiples of the usual one.
_UNIT_STRIDES = {"unit_zero": 0, "unit_odd": 7}
VIEWS = LAYOUTS | {"unit_zero": ("broadcast",), "unit_odd": ("stepped",)}
ANY = -math.inf, math.inf


class Subject:
    """`points` are the only sizes that may be sent, if `--max-shapes` has chosen some."""

    def __init__(self, problem: Problem, scope: Scope, abilities: Abilities) -> None:
        """A scope with no dtype takes the maker's."""
        self.options = options = scope.options
        self.space = SizeSpace(problem, options, scope.dtype or None)
        try:
            sample = self.space.sample(self.space.base)
            self.survey = Survey.of(sample)
        except Refused as refusal:
            raise CheckError(str(refusal)) from None
        invocation = sample.invocation
        self.scope = replace(scope, dtype=invocation.dtype)
        self.given = dict(zip(invocation.names, map(ARRAYS.export, sample.tensors), strict=True))
        self.state = set(invocation.names[len(self.given) - len(invocation.state) :])
        self.families = abilities.families if abilities.strided else ()
        self.points: list[Point] | None = None
        named = [word.partition("=")[0] for word in options.layouts if "=" in word]
        for name in (*named, *(name for name, *_ in options.range if name)):
            if name not in self.given:
                raise CheckError(f"there is no tensor {name!r}; they are {', '.join(self.given)}")
        self.floats = [name for name, given in self.given.items() if is_float(given.dtype)]
        # A buffer is a table or a mask, which a kernel may know. Running statistics are data.
        self.fixed = {f"self.{name}" for name in invocation.buffers if "running_" not in name}
        self.fixed |= set(self.floats) - self.survey.domains.keys()
        self.free = [name for name in self.floats if name not in self.fixed]
        self.attends = {"product", "exponential"} <= self.survey.traits
        self.integers = [n for n in self.given if n not in self.floats and n not in self.state]
        self.differentiated = [
            name for name in self.floats if name.removeprefix("self.") not in invocation.buffers
        ]
        dtypes = [*(given.dtype.name for given in self.given.values()), *self.survey.results]
        dtypes += [options.input_precision or "", options.intermediate or ""]
        self.cramped = any(name == "float16" or name.startswith("float8") for name in dtypes)
        if options.out_arg and (len(self.survey.results) != 1 or self.survey.written):
            raise CheckError("--out-arg needs a reference with one result")
        if options.backward and (self.survey.written or not self.floats):
            raise CheckError("--backward needs a reference that reads floats, and writes to none")

    def domain(self, name: str) -> tuple[float, float]:
        declared = [(low, high) for of, low, high in self.options.range if of == name]
        if name in self.floats and name not in self.state:
            declared += [(low, high) for of, low, high in self.options.range if not of]
        if name.endswith("running_var"):
            declared.append((2.0**-6, math.inf))
        return declared[0] if declared else self.survey.domains.get(name, ANY)

    def taken(self, name: str) -> set[str] | None:
        """The families of layouts that the flags name for an operand, if they name any."""
        words = [word.rpartition("=") for word in self.options.layouts]
        own = {family for of, _, family in words if of == name}
        return own or {family for of, _, family in words if not of} or None

    def layouts(self, name: str) -> list[str]:
        """Indices, masks and a module's state stay as the maker laid them out."""
        given = self.given.get(name)
        is_data = given is None or name in self.floats or given.dtype.name.endswith("int8")
        if name in self.state or not is_data:
            return []
        families = set(self.families) & (self.taken(name) or set(self.families))
        if name in self.survey.written or given is None:
            families.discard("broadcast")
        return [layout for layout, needs in VIEWS.items() if needs and set(needs) <= families]

    def view(self, layout: str, shape: Shape, buffer: int) -> BufferView:
        if layout not in _UNIT_STRIDES:
            return view_in(layout, shape, buffer)
        units = (axis for axis, extent in enumerate(shape) if extent == 1)
        steps = tuple(sliced(axis, 0, 1, _UNIT_STRIDES[layout]) for axis in units)
        return BufferView(buffer, shape, steps)

    def as_made(self, name: str, tensor: torch.Tensor, buffer: int) -> BufferView:
        """Dense, with the axes in the maker's order unless the flags rule that out."""
        shape, taken = tuple(tensor.shape), self.taken(name)
        may_turn = self.families and (taken is None or taken & {"transposed", "permuted"})
        if tensor.is_contiguous() or 0 in tensor.stride() or not may_turn:
            return BufferView(buffer, shape)
        order = sorted(range(len(shape)), key=lambda axis: -tensor.stride(axis))
        back = {"order": [order.index(axis) for axis in range(len(shape))]}
        return BufferView(buffer, tuple(shape[axis] for axis in order), (("transpose", back),))

    @cached_property
    def axes(self) -> dict[tuple[str, str], int]:
        """For a size and an operand, the last axis that grows with that size."""
        space = self.space
        axes: dict[tuple[str, str], int] = {}
        before = space.shapes(space.start)
        for size in space.names:
            more = {size: 2 * space.start[size]}
            if before and (after := space.shapes(space.start | more)):
                for name, shape in after.operands.items():
                    pairs = enumerate(zip(shape, before.operands.get(name, ()), strict=False))
                    axes.update(((size, name), axis) for axis, (a, b) in pairs if a != b)
        return axes

    @cached_property
    def rows(self) -> str | None:
        """The size that counts the rows of every result, if the reference keeps those apart."""
        space = self.space
        for size in space.names:
            many, few = (space.valid(space.low | {size: n}) for n in (5, 2))
            if not many or not few or many == few:
                continue
            whole, part = space.sample(many), space.sample(few)
            cut = [
                tensor[tuple(map(slice, smaller.shape))].clone()
                for tensor, smaller in zip(whole.tensors, part.tensors, strict=False)
            ]
            try:
                pairs = list(zip(survey.run(whole), survey.run(part, cut), strict=False))
            except Refused:
                continue
            if pairs and all(_begins_with(*pair) for pair in pairs):
                return size
        return None


def _begins_with(whole: torch.Tensor, part: torch.Tensor) -> bool:
    if whole.shape[1:] != part.shape[1:] or whole.shape[:1] <= part.shape[:1] or not part.numel():
        return False
    gap = (whole[: len(part)].double() - part.double()).abs().max()
    return bool(gap <= part.double().abs().max() * (2**-7 if part.itemsize <= 2 else 2**-16))

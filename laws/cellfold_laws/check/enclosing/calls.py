"""What a rule is given, and the table of rules."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import torch

from cellfold_laws.check import formats
from cellfold_laws.check.enclosing.enclosed import Allowances, NoRule
from cellfold_laws.check.enclosing.memory import Memory, Tensor
from cellfold_spec.arithmetic import Format
from cellfold_spec.enclosures import integers, rounding
from cellfold_spec.enclosures.intervals import Array, Enclosure, exactly
from cellfold_spec.enclosures.ranking import Axes
from cellfold_spec.enclosures.rounding import FLOAT32, FLOAT64, Arithmetic, narrowest

Rule = Callable[["Call"], Any]
"""Gives the enclosure of the result, or a tuple of them. `None` says that PyTorch's is exact."""

R = TypeVar("R", bound=Rule)
RULES: dict[str, Rule] = {}


def rule(names: str) -> Callable[[R], R]:
    """Registers a rule for every overload of some ATen operations."""

    def register(function: R) -> R:
        RULES.update(dict.fromkeys(names.split(), function))
        return function

    return register


def name_of(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


def format_of(name: str) -> Format:
    if name not in formats.FLOATS:
        raise NoRule(f"arithmetic in {name}")
    return Format(formats.FORMATS[name].digits, formats.FORMATS[name].high)


def limits_of(dtype: Any) -> tuple[int, int]:
    if dtype == torch.bool:
        return 0, 1
    return torch.iinfo(dtype).min, min(torch.iinfo(dtype).max, 2**63 - 1)


@dataclass(frozen=True)
class Kernel:
    """What is known of a kernel's arithmetic: what it declares, and its arguments' float dtypes."""

    allowances: Allowances
    dtypes: frozenset[str]

    @functools.cache  # noqa: B019 (there are few kernels, and they are small)
    def arithmetic(self, dtype: Any, within: Any = None) -> Arithmetic:
        """For an operation on `dtype`, which is perhaps a part of one on the dtype `within`.

        A reference may compute in float64 to be safe. That asks nothing of a float32 kernel.
        """
        if not dtype.is_floating_point:
            return Arithmetic(FLOAT64, FLOAT64, FLOAT64, FLOAT64, FLOAT64)
        declared = self.allowances
        wide = FLOAT64 if dtype == torch.float64 and "float64" in self.dtypes else FLOAT32
        inner = narrowest(wide, format_of(declared.intermediate or "float64"))
        bounded = narrowest(inner, format_of(name_of(dtype)))
        halves = [format_of(name) for name in self.dtypes & {"float16", "bfloat16"}]
        return Arithmetic(
            stored=narrowest(bounded, format_of(name_of(within or dtype))),
            inner=inner,
            wide=wide,
            accumulator=format_of(declared.accumulator) if declared.accumulator else wide,
            bounded=bounded,
            operands=format_of(declared.input_precision) if declared.input_precision else None,
            weights=narrowest(*halves) if halves else None,
            ulps=rounding.ULPS if declared.ulps is None else declared.ulps,
        )


@dataclass
class Call:
    """One ATen operation: its arguments by name, and PyTorch's own result, for dtype and shape."""

    operation: Any
    arguments: dict[str, Any]
    result: Any
    memory: Memory
    kernel: Kernel
    within: Any

    def __getitem__(self, name: str) -> Any:
        return self.arguments[name]

    def get(self, name: str, default: Any = None) -> Any:
        value = self.arguments.get(name)
        return default if value is None else value

    @property
    def name(self) -> str:
        return str(self.operation.overloadpacket.__name__)

    @property
    def first(self) -> Tensor:
        """The first result."""
        results = self.result if isinstance(self.result, tuple | list) else [self.result]
        return next(it for it in results if it is not None)

    @functools.cached_property
    def dtype(self) -> Any:
        """The dtype in which the operation computes. A rule may set another."""
        return self.first.dtype

    @property
    def how(self) -> Arithmetic:
        return self.kernel.arithmetic(self.dtype, self.within)

    def read(self, name: str) -> Enclosure:
        """A tensor argument as it is."""
        return self.memory.read(self[name])

    def real(self, name: str) -> Enclosure:
        """A tensor or number argument, converted for computing."""
        return self.converted(self[name])

    def converted(self, value: Any) -> Enclosure:
        if not isinstance(value, torch.Tensor):
            if isinstance(value, complex):
                raise NoRule("complex numbers")
            return rounding.constant(value, self.how)
        x = self.memory.read(value)
        if x.integral:
            x = integers.as_reals(x)
            return rounding.converted(x, self.how) if self.dtype.is_floating_point else x
        if value.dtype == self.dtype or not self.dtype.is_floating_point:
            return x
        if torch.float64 in (value.dtype, self.dtype) and "float64" in self.kernel.dtypes:
            x = replace(x, terms=None)
        widens = value.element_size() < self.dtype.itemsize
        return x if widens else rounding.converted(x, self.how)

    def copied(self, value: Any) -> Enclosure:
        """The same, for an operation that only moves or compares: integers stay integers."""
        if self.dtype.is_floating_point:
            return self.converted(value)
        return self.memory.read(value) if isinstance(value, torch.Tensor) else exactly(int(value))

    def known(self, tensor: Tensor) -> Array:
        """The values of an argument that steers the operation."""
        if not (x := self.memory.read(tensor)).decided:
            raise NoRule(f"{self.name} on values that rounding leaves undecided")
        return x.low

    def axes(self, name: str = "dim", of: str = "self") -> Axes:
        """No axis at all means every axis."""
        rank, given = self[of].ndim, self.get(name, [])
        listed = [given] if isinstance(given, int) else list(given) or range(rank)
        return tuple(axis % rank for axis in listed) if rank else ()


def positions(tensor: Tensor, start: int = 0) -> Tensor:
    """Numbers the elements in row-major order, to find out where an operation takes each."""
    return torch.arange(start, start + tensor.numel(), dtype=torch.float64).reshape(tensor.shape)


def as_indices(found: Tensor) -> Array:
    return found.numpy().astype(np.int64)

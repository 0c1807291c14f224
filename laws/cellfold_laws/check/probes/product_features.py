"""The extents and features that describe a matmul or addmm case."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

from cellfold_laws.check.formats import Shape
from cellfold_laws.check.probes.probe import Scope


@dataclass(frozen=True)
class Features(ABC):
    """`(*left_batch, m, k) @ (*right_batch, k, n)`, with any of the features below."""

    scope: Scope
    m: int
    k: int
    n: int
    left_batch: Shape = ()
    right_batch: Shape = ()
    #: Which operands are vectors: "a", "b" or "ab".
    vectors: str = ""
    left: str = "contiguous"
    right: str = "contiguous"
    out: str = "contiguous"
    bias: str = "row"
    bias_layout: str = "contiguous"
    values: str = "integers"
    scale: str = ""
    #: A kind of special value, its operand and its place, such as "nan a last".
    special: str = ""
    alias: str = ""
    #: The operand that is `out` too: "a", "b" or "bias", or "view of a".
    in_place: str = ""
    sequence: str = ""
    #: What changes between calls that must give the same bits.
    vary: str = ""
    #: What makes the input bad: "inner", "batch", "bias", or "scalar" and the operands.
    flaw: str = ""
    other_k: int = 0
    #: The alpha and beta of a CBLAS routine.
    scaling: tuple[int, int] | None = None
    seed: int = field(default=0, compare=False)

    @property
    def op(self) -> str:
        return self.scope.op

    @cached_property
    def shapes(self) -> tuple[Shape, Shape]:
        k = self.other_k if self.flaw == "inner" else self.k
        left = (self.k,) if "a" in self.vectors else (*self.left_batch, self.m, self.k)
        right = (k,) if "b" in self.vectors else (*self.right_batch, k, self.n)
        scalars = self.flaw.removeprefix("scalar ") if self.flaw.startswith("scalar") else ""
        return () if "a" in scalars else left, () if "b" in scalars else right

    @cached_property
    def batch(self) -> Shape:
        rank = max(len(self.left_batch), len(self.right_batch))
        left, right = ((1,) * (rank - len(b)) + b for b in (self.left_batch, self.right_batch))
        return tuple(b if a == 1 else a for a, b in zip(left, right, strict=True))

    @property
    def result_shape(self) -> Shape:
        rows = () if "a" in self.vectors else (self.m,)
        return (*self.batch, *rows, *(() if "b" in self.vectors else (self.n,)))

    @abstractmethod
    def but(self, **changes: Any) -> Self | None:
        """The nearest case to the changed one that the target takes, if there is one."""

"""What is sent to a target, and what comes back."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from cellfold_laws.check.formats import Array
from cellfold_laws.check.layouts import BufferView
from cellfold_laws.reports.terminal import printable

#: How a reply is judged.
#:
#: - exact: the true result, or either neighbour of it where the dtype cannot hold it.
#: - exact_or_refused: the same, but the target may refuse.
#: - bounded: within the error that the declared precision allows in any order.
#: - bits: the spec's bits.
#: - refused: the input is bad.
#: - free: any values, or a refusal; sound libraries disagree here.
Rule = Literal["exact", "exact_or_refused", "bounded", "bits", "refused", "free"]
Status = Literal["ok", "refused", "unsupported", "crashed", "hung", "missing"]


@dataclass(frozen=True)
class Node:
    """One operation. `inputs` number the call's operands first, then the nodes before this one."""

    op: str
    inputs: tuple[int, ...]
    arguments: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class KernelCall:
    """One call of the target. Its result is that of the last node.

    `refill` writes the buffers into those of the call before, and passes the same objects again.
    `span` is a range of the flattened result that every call of the case must give the same bits.
    `cells` is the size of the result, so that memory of that size can be dirtied first.
    """

    buffers: tuple[Array, ...]
    operands: tuple[BufferView, ...]
    nodes: tuple[Node, ...]
    rule: Rule
    cells: int = 0
    out: BufferView | None = None
    refill: bool = False
    threads: int | None = None
    span: tuple[int, int] | None = None

    @cached_property
    def dtype(self) -> str:
        return str(self.buffers[0].dtype.name)

    def values(self) -> list[Array]:
        return [view.of(self.buffers[view.buffer]) for view in self.operands]


@dataclass(frozen=True)
class Case:
    """Calls that are made in order, and the law that a wrong value would break.

    A case with a `trait` measures something about the target's arithmetic instead.
    """

    op: str
    law: str
    calls: tuple[KernelCall, ...]
    trait: str = ""

    @property
    def dtype(self) -> str:
        return self.calls[-1].dtype


@dataclass
class Reply:
    """`damage` names the laws that the call broke by a stray write, and says where."""

    status: Status
    results: tuple[Array, ...] = ()
    message: str = ""
    seconds: float = 0.0
    damage: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.message = one_line(self.message)


def one_line(message: str) -> str:
    """A target's words, unable to pass for a line of the report."""
    return printable(" ".join(message.split()))

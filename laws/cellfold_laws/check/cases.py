"""What is sent to a target, and what comes back."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from cellfold_laws.check.formats import Array
from cellfold_laws.check.invocation import Invocation
from cellfold_laws.check.layouts import BufferView
from cellfold_laws.reports.terminal import printable

if TYPE_CHECKING:
    from cellfold_laws.check.enclosing import Enclosed

#: How a reply is judged.
#:
#: - exact: the true result, or either neighbour of it where the dtype cannot hold it.
#: - exact_or_refused: the same, but the target may refuse.
#: - bounded: within the error that the declared precision allows in any order.
#: - bits: the spec's bits.
#: - refused: the input is bad.
#: - free: any values, or a refusal; sound libraries disagree here.
#: - enclosed: inside the enclosure of a reference's result.
#: - enclosed_or_refused: the same, but a refusal is as good an answer.
Rule = Literal[
    "exact", "exact_or_refused", "bounded", "bits", "refused", "free", "enclosed",
    "enclosed_or_refused",
]  # fmt: skip
#: A target is "misused" if its arguments or parameters do not fit the reference's.
Status = Literal["ok", "refused", "unsupported", "crashed", "hung", "missing", "misused"]
#: Of the calls that vary threads. None leaves the target its own.
THREAD_COUNTS = None, 1, 3


@dataclass(frozen=True)
class Node:
    """One operation. `inputs` number the call's operands first, then the nodes before this one."""

    op: str
    inputs: tuple[int, ...]
    arguments: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class KernelCall:
    """One call of the target. Its result is that of the last node, or of its `invocation`.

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
    invocation: Invocation | None = None

    @cached_property
    def dtype(self) -> str:
        return self.invocation.dtype if self.invocation else str(self.buffers[0].dtype.name)

    def values(self) -> list[Array]:
        return [view.of(self.buffers[view.buffer]) for view in self.operands]


@dataclass(frozen=True)
class Expected:
    """What a reference says of one call. It stays in the checker's process.

    `bits` has the results for each profile, where the bits matter. `traits` are facts about the
    reference and the values, from which a cause is guessed.
    """

    names: tuple[str, ...]
    results: tuple["Enclosed", ...]
    bits: dict[str, tuple[Array, ...]] = field(default_factory=dict)
    traits: frozenset[str] = frozenset()


class NoCase(Exception):
    """A probe that cannot be built. `how` is one of the reasons in `coverage`."""

    def __init__(self, how: str, why: str) -> None:
        super().__init__(why)
        self.how = how


@dataclass(frozen=True)
class Case:
    """Calls that are made in order, and the law that a wrong value would break.

    A case with a `trait` measures something about the target's arithmetic instead.
    """

    op: str
    law: str
    calls: tuple[KernelCall, ...]
    trait: str = ""
    expected: dict[KernelCall, Expected] = field(default_factory=dict, compare=False)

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

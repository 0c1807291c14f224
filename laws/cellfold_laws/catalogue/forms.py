"""A call of a row's operation that is settled in all but its sizes."""

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

import cellfold as cf
from cellfold_laws.catalogue.row import Row
from cellfold_laws.generators.calls import Call
from cellfold_laws.generators.sizes import Sizes


class Form(NamedTuple):
    row: Row
    dtype: np.dtype
    seed: int
    turn: int
    rank: int

    def drawn(self, size: Callable[[str], Any], kind: type[Sizes] = Sizes) -> tuple[Call, Sizes]:
        """The call, and what its drawer asked for."""
        pick = kind(size, self.dtype, self.seed, self.turn)
        return pick.call(self.row.sized_drawer, self.rank), pick

    def call(self, sizes: Mapping[str, int], others: int = 1) -> Call:
        return self.drawn(lambda name: sizes.get(name, others))[0]

    @property
    def names(self) -> list[str]:
        return list(self.drawn(lambda _: 1)[1].sizes)


def each_option(row: Row, dtype: np.dtype, seed: int, rank: int) -> Iterator[Form]:
    """Enough turns to try each option of the row's drawer."""
    turn, most = 0, 1
    while turn < most:
        yield (form := Form(row, dtype, seed, turn, rank))
        turn, most = turn + 1, max(most, form.drawn(lambda _: 1)[1].most_options)


def dtypes_of(call: Call, dtype: np.dtype) -> list[np.dtype]:
    return [call.fixed[n].dtype if n in call.fixed else dtype for n in range(len(call.operands))]


def traced(call: Call, dtype: np.dtype) -> Any:
    """The call's program, with no memory taken for its operands."""
    pairs = zip(dtypes_of(call, dtype), call.operands, strict=True)
    hollow = (np.broadcast_to(np.zeros((), it), shape) for it, shape in pairs)
    return cf.trace(functools.partial(call.run, cf), *hollow)

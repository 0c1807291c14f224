"""A row of the catalogue: all that `cellfold_laws` knows of one operation."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from hypothesis import strategies as st

import cellfold as cf
import cellfold_spec
from cellfold_laws.generators.calls import Call, Care, Drawer, calls
from cellfold_laws.mutants import Mutant
from cellfold_laws.obligations import Law
from cellfold_laws.provers.sampling import Draw
from cellfold_spec.cells import Array
from cellfold_spec.shapes import Shape


@dataclass(frozen=True)
class Row:
    name: str
    """The operation's name in `cellfold`, and its definition's in `cellfold_spec`."""
    drawer: Drawer
    """Draws a call, given the shape of its first operand."""
    dtypes: Sequence[np.dtype]
    """The dtypes that it takes. It must refuse the others as its definition does."""
    summary: str
    """One line of Markdown for the manual."""
    _: KW_ONLY
    shapes: st.SearchStrategy[Shape] | None = None
    """The shapes of the first operand, if the drawer cannot take just any."""
    sized: Drawer | None = None
    """Draws calls of any size from a `Sizes`, if the drawer keeps its own small."""
    bits_law: Law | None = None
    """A law of its own, `law(defined, result)`, to be tested on each result of generated calls."""
    laws: Sequence[str] = ()
    """Shell patterns for the other laws about it, whose obligations are written out."""
    exempt: Sequence[Law] = ()
    """The generic laws that say nothing of it."""
    command: bool = True
    """Whether `cellfold run` offers it."""
    mutants: Sequence[Mutant] = ()

    @property
    def implementation(self) -> Callable[..., Any]:
        return getattr(cf, self.name)  # type: ignore[no-any-return]

    @property
    def spec(self) -> Callable[..., Any] | None:
        return getattr(cellfold_spec, self.name, None)

    @property
    def sized_drawer(self) -> Drawer:
        return self.sized or self.drawer

    def case(
        self, draw: Draw, care: Care = Care.VALID, dtype: np.dtype | None = None
    ) -> tuple[Call, list[Array]]:
        """A call and its operands, in one of the row's dtypes unless one is given."""
        chosen = draw(st.sampled_from(self.dtypes), "dtype") if dtype is None else dtype
        shapes = st.none() if self.shapes is None else self.shapes
        call = draw(shapes.flatmap(lambda it: calls([self.drawer], care, it, chosen)), "call")
        return call, call.arrays(draw, chosen)

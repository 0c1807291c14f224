"""Fusion: rewrite a program's loops so that fewer values are stored, with the same bits.

nests.py     a map_reduce as strided loops, which is the form that is rewritten
inlining.py  an elementwise producer or a view becomes part of the loops that read it
grouping.py  nests that share their first loops run together, a block at a time
"""

from collections.abc import Sequence

from cellfold.ir.tensor_program import Definition, Value
from cellfold.program.fusion.grouping import grouped
from cellfold.program.fusion.inlining import inlined
from cellfold.program.fusion.nests import Fused

__all__ = ["Fused", "fuse"]


def fuse(definitions: Sequence[Definition], results: Sequence[Value]) -> list[Definition]:
    """Definitions of the same results. Each value that is left keeps its name."""
    return grouped(inlined(definitions, results), results)

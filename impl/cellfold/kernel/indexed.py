"""The loop kernel for offsets that are not strided: each is computed, division and all.

It takes one cell at a time, and is compiled for its extents. The strided kernels are much faster.
"""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from cellfold.kernel import native
from cellfold.kernel.elements import Elements
from cellfold.kernel.writer import ADJACENT, Writer
from cellfold.plan.affine import Index
from cellfold.plan.straighten import Straight
from cellfold.scalar.expression import WIDTHS, Fold


class IndexedRecipe(NamedTuple):
    """Words: the address of the output's cell 0 and of each input's, then a range of loop 0.

    The walk has at least one output loop. Its first offset is the output's.
    """

    walk: Straight
    fold: Fold
    initial: int

    def source(self) -> str:
        writer, (extents, outer, offsets), (step, finish) = Writer(), self.walk, self.fold
        elements = Elements(writer, 1)
        starts = writer.next_words(len(offsets))
        first, end = writer.next_words(2)
        ranges = [(first, end), *(("0", str(extent)) for extent in extents[1:])]

        def address(operand: int, dtype: str, point: Sequence[str]) -> str:
            offset = _evaluate(writer, offsets[operand], point, extents)
            return writer.moved(starts[operand], offset, WIDTHS[dtype] // 8)

        with _loops(writer, ranges[:outer]) as cell:
            total = elements.from_word(str(self.initial), step.dtype)
            running = writer.variable(total.type, total.name)
            with _loops(writer, ranges[outer:]) as term:
                values = [total._replace(name=writer.let(f"load {total.type}, ptr {running}"))]
                for operand, dtype in enumerate(step.inputs[1:], 1):
                    at = address(operand, dtype, cell + term)
                    values.append(writer.load(dtype, 1, ADJACENT, at, "0"))
                following = elements.canonical(elements.evaluate(step, values))
                writer.do(f"store {following}, ptr {running}")
            total = total._replace(name=writer.let(f"load {total.type}, ptr {running}"))
            result = elements.canonical(elements.evaluate(finish, [total]))
            writer.store(result, ADJACENT, address(0, finish.dtype, cell), "0")
        return str(writer)


def fold_indexed(out: np.ndarray, *arguments: Any) -> None:
    """`fold_indexed(out, *inputs, recipe, first, end, skipped)` runs loop 0 from `first` to `end`.

    The arrays are dense rows. `out` is the output from its cell number `skipped` on.
    """
    *inputs, recipe, first, end, skipped = arguments
    origin = native.address(out) - skipped * out.itemsize
    words = [origin, *map(native.address, inputs), first, end]
    native.kernel(recipe)(native.pack(words))


@contextlib.contextmanager
def _loops(writer: Writer, ranges: Sequence[tuple[str, str]]) -> Iterator[list[str]]:
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(writer.count(start, stop, 1)) for start, stop in ranges]


def _evaluate(writer: Writer, index: Index, point: Sequence[str], extents: tuple[int, ...]) -> str:
    """A dividend is raised by a multiple of its divisor, so that the division is unsigned."""
    total = str(_wrapped(index.constant))
    for atom, coefficient in index.terms:
        if isinstance(atom, int):
            part = point[atom]
        else:
            lowest = atom.dividend.bounds(extents)[0] // atom.divisor
            dividend = _evaluate(writer, atom.dividend - lowest * atom.divisor, point, extents)
            part = writer.let(
                f"{'urem' if atom.remainder else 'udiv'} i64 {dividend}, {atom.divisor}"
            )
            part = part if atom.remainder else writer.let(f"add i64 {part}, {lowest}")
        total = writer.moved(total, part, _wrapped(coefficient))
    return total


def _wrapped(number: int) -> int:
    """Sums and products may wrap on the way: an offset in bounds is right modulo 2^64."""
    return number % 2**64

"""Compute a value where it is read, in place of storing it: views, chains, producers of folds."""

import collections
import functools
from collections.abc import Callable, Sequence

from cellfold.ir.expression import Expression, Fold
from cellfold.ir.map_reduce import as_fold, single_step
from cellfold.ir.primitives import MOVES
from cellfold.ir.products import profile_of
from cellfold.ir.scalar import Scalar, inline, trace
from cellfold.ir.tensor_program import Definition, Value
from cellfold.plan.fusing import Loops, extents_of, through
from cellfold.plan.shapes import MAX_RANK, count_of
from cellfold.program.fusion.nests import Nest, nest_of

_MOST_NODES, _MOST_INPUTS = 128, 12
"""A longer expression is slow to compile, and runs out of registers."""

_MOST_IN_A_FOLD = 16
"""A fold may fill few lanes, so it takes in only producers of up to this many nodes."""

_FREE = (*MOVES, "convert", "shift_left")
"""A producer of one input and these primitives costs less to compute again than to read."""

Item = Nest | Definition
Elements = Callable[..., Sequence[Scalar]]


def inlined(definitions: Sequence[Definition], results: Sequence[Value]) -> list[Item]:
    """What is left of the definitions, in order."""
    readers = collections.Counter(value for it in definitions for value in set(it.inputs))
    readers.update(results)
    items = [nest_of(definition) or definition for definition in definitions]
    stored = {*results, *(x for it in items if not isinstance(it, Nest) for x in it.inputs)}
    nests: dict[Value, Nest] = {}
    for place, nest in enumerate(items):
        if not isinstance(nest, Nest):
            continue
        # A view that only nests read will vanish into them. They decide about what it shows.
        vanishes, nest, refused = nest.copies and nest.value not in stored, _read_once(nest), set()
        while value := next((it for it in nest.inputs if it in nests and it not in refused), None):
            producer = nests[value]
            wanted = producer.copies or (not vanishes and _pays(nest, producer, readers[value]))
            if taken := wanted and _taking_in(nest, producer):
                nest = _read_once(taken)
            else:
                refused.add(value)
        if vanishes or _is_free(nest):
            readers.update(dict.fromkeys(nest.inputs, readers[nest.value] - 1))
        items[place] = nests[nest.value] = nest
    return _needed(items, results)


def _is_free(producer: Nest) -> bool:
    if producer.loops.terms or len(producer.inputs) != 1:
        return False
    nodes = single_step(producer.fold).nodes
    return len(nodes) <= _MOST_IN_A_FOLD and all(node.primitive in _FREE for node in nodes)


def _pays(reader: Nest, producer: Nest, readers: int) -> bool:
    own = sum(len(step.nodes) for step in reader.fold.steps)
    if producer.loops.terms or own > _MOST_NODES:
        return False
    if _is_free(producer):
        return True
    nodes, folds = single_step(producer.fold).nodes, bool(reader.loops.terms)
    if reader.multiplies:
        return len(producer.inputs) == 1  # `_taking_in` lets only a conversion through.
    if not producer.inputs:
        return not folds
    points = count_of(extents_of(reader.loops.cells + reader.loops.terms))
    return (
        readers == reader.inputs.count(producer.value) == 1
        and points <= producer.value.count
        and len(nodes) <= (_MOST_IN_A_FOLD if folds else _MOST_NODES - own)
        and len(reader.inputs + producer.inputs) <= _MOST_INPUTS
    )


def _taking_in(reader: Nest, producer: Nest) -> Nest | None:
    """The producer's inputs go last, in place of the first read of its value."""
    place, count = reader.inputs.index(producer.value), len(reader.inputs)
    found = _composed(reader.loops, reader.fold, place, producer.loops, producer.fold)
    if found is None or (reader.multiplies and profile_of(found[1]) is None):
        return None
    inputs = reader.inputs[:place] + reader.inputs[place + 1 : count] + producer.inputs
    return Nest(reader.value, inputs, *found, None)


@functools.lru_cache(maxsize=4096)
def _composed(
    loops: Loops, fold: Fold, place: int, inner: Loops, cell: Fold
) -> tuple[Loops, Fold] | None:
    if (joined := through(loops, 1 + place, inner)) is None:
        return None
    joined = joined.keeping([n for n in range(len(joined.starts)) if n != 1 + place]).merged()
    if max(len(joined.cells), len(joined.terms)) > MAX_RANK:
        return None
    return joined, _with_producer(fold, bool(loops.terms), place, single_step(cell))


@functools.lru_cache(maxsize=4096)
def _with_producer(fold: Fold, folds: bool, place: int, cell: Expression) -> Fold:
    kept = len(fold.elements) - 1

    def elements(*given: Scalar) -> Sequence[Scalar]:
        return (*given[:place], inline(cell, *given[kept:]), *given[place:kept])

    others = fold.elements[:place] + fold.elements[place + 1 :]
    return _rewired(fold, folds, others + cell.inputs, elements)


def _read_once(nest: Nest) -> Nest:
    """The nest without a second read of the same elements. A product keeps both its factors."""
    if nest.multiplies or len(set(nest.inputs)) == len(nest.inputs):
        return nest
    reads = [(value, nest.loops.view(1 + n)) for n, value in enumerate(nest.inputs)]
    kept = [n for n, read in enumerate(reads) if reads.index(read) == n]
    places = tuple(kept.index(reads.index(read)) for read in reads)
    return nest._replace(
        inputs=tuple(nest.inputs[n] for n in kept),
        loops=nest.loops.keeping([0, *(1 + n for n in kept)]),
        fold=_sharing(nest.fold, bool(nest.loops.terms), places),
    )


@functools.lru_cache(maxsize=1024)
def _sharing(fold: Fold, folds: bool, places: tuple[int, ...]) -> Fold:
    dtypes = tuple(fold.elements[places.index(n)] for n in range(max(places) + 1))
    return _rewired(fold, folds, dtypes, lambda *given: [given[n] for n in places])


def _rewired(fold: Fold, folds: bool, dtypes: tuple[str, ...], elements: Elements) -> Fold:
    """The fold of new elements, of these dtypes, from which `elements` makes its old ones."""
    if not folds:
        return as_fold(trace(lambda *new: inline(single_step(fold), *elements(*new)), dtypes))
    count = len(fold.totals)

    def step(old: Expression, *given: Scalar) -> Scalar:
        return inline(old, *given[:count], *elements(*given[count:]))

    steps = (trace(functools.partial(step, old), fold.totals + dtypes) for old in fold.steps)
    return fold._replace(steps=tuple(steps))


def _needed(items: Sequence[Item], results: Sequence[Value]) -> list[Item]:
    """Only nests can have lost their readers."""
    needed, kept = set(results), []
    for item in reversed(items):
        if item.value in needed or not isinstance(item, Nest):
            needed.update(item.inputs)
            kept.append(item)
    return kept[::-1]

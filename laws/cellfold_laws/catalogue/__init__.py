"""The catalogue: one row for each public operation of cellfold.

The rows feed the obligations, `cellfold run`, the tests and the manual's tables. Each file in
`families/` has a list named `ROWS`, and is found without being listed. This would be the whole of
`families/spread.py`, for a `cf.spread` that `cellfold_spec.spread` defines:

    @from_rank(1)
    def _spread(pick: Pick, shape: Shape) -> Call:
        return plain("spread", shape, axis=pick.axis(shape), keepdims=pick.among([False, True]))

    ROWS = [
        Row(
            "spread",
            _spread,
            dtypes.FLOATS,
            "The largest element less the smallest",
            bits_law=spec.spread_is_max_less_min,
            mutants=[Mutant("spread_adds", FILE, "subtract(", "add(", ("spread_is_max_less_min",))],
        ),
    ]

The row alone puts the operation under the four laws of `cellfold_spec.operations`. Further:

- `pick` draws valid arguments. For the laws about refusals, it now and then strays past a limit.
- An operand is a shape, or an array such as `pick.indices(...)` or `pick.mask(...)`.
- The drawer is also called with a `Sizes`, for symbolic and large calls. If it bounds its own sizes
  or draws from Hypothesis itself, give the row a `sized` one, as in `generators/sized_calls.py`.
- Where `plain` does not fit, write `Call(name, operands, lambda on, x, i: on.name(x, 0, i))`.
- An operation with several results returns a tuple, and so does its definition.
- Any other law gets a `@property_test` in the same file, which may use `row.case(draw)`. Name it
  in the row's `laws`.
- The manual shows a family between the lines `<!-- operations: spread -->` and `<!-- end -->`.
  `python -m cellfold_laws.doc_tables docs` fills them in.
"""

import functools

from cellfold_laws.catalogue import generic_laws
from cellfold_laws.catalogue.row import Row
from cellfold_laws.discovery import modules_of


@functools.cache
def load() -> dict[str, list[Row]]:
    """Each family's rows. The first call registers their obligations."""
    files = modules_of(f"{__name__}.families")
    families = {file.__name__.rpartition(".")[2]: list(file.ROWS) for file in files}
    for family in families.values():
        generic_laws.register(family)
    generic_laws.register_seams([row for family in families.values() for row in family])
    return families


def rows() -> list[Row]:
    return [row for family in load().values() for row in family]

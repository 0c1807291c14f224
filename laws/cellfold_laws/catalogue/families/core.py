"""The core operations that are not layout operations too."""

from cellfold.base import dtypes
from cellfold_laws.catalogue.row import Row
from cellfold_laws.generators import program_calls, sized_calls
from cellfold_laws.generators.operands import shapes
from cellfold_spec import operations

_FILLED = shapes(range(4), 40).filter(all)

ROWS = [
    Row(
        "get",
        program_calls.get,
        dtypes.ALL,
        "One element, at rank 0. One index for each axis, none negative. "
        "In a trace an index may be an integer tensor of rank 0, checked on every call",
        shapes=_FILLED,
        laws=["get_and_set_touch_one_cell"],
        command=False,
    ),
    Row(
        "set",
        program_calls.set,
        dtypes.ALL,
        "A tensor that differs in one element. Eagerly this copies `t`",
        shapes=_FILLED,
        laws=["get_and_set_touch_one_cell"],
        command=False,
    ),
    Row(
        "map_reduce",
        program_calls.map_reduce,
        dtypes.NUMBERS,
        "A fold for each cell",
        shapes=_FILLED,
        sized=sized_calls.map_reduce,
        laws=["map_reduce_is_the_fold", "output_map_reaches_each_cell_once"],
        # Which dtypes go together is for the combiner to say.
        exempt=[operations.operation_refuses_as_defined],
        command=False,
    ),
]

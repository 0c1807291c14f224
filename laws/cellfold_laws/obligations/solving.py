"""The obligation for `cellfold_spec.solving`."""

import numpy as np

from cellfold.ops.solving import substituted
from cellfold_laws.generators.operands import among, arrays, engine
from cellfold_laws.obligations import property_test
from cellfold_laws.provers.sampling import Draw
from cellfold_spec import solving as spec


@property_test(
    spec.solution_is_forward_substitution,
    "float32 and float64; special values; to 9 unknowns; every engine",
    (10, 20, 400),
)
def _(draw: Draw) -> bool:
    *batch, rows, columns = among(draw, [(2, 5, 3), (9, 19), (1, 1), (2, 1, 3, 0)])
    dtype, unit = np.dtype(among(draw, ["float32", "float64"])), among(draw, [False, True])
    lower, right = (draw(arrays((*batch, rows, it), dtype), "operand") for it in (rows, columns))
    with engine(draw):
        solution = substituted(lower, right, unit).numpy()
    return spec.solution_is_forward_substitution(lower, right, unit, solution)

"""Functions of single elements, traced into expressions that the loop kernels compile.

    expression = trace(lambda x, y: where(x > y, x * 2, fma(x, y, 1)), ["float32", "float32"])

A traced function gets `Scalar`s. It may use Python's operators, the NumPy functions in `UFUNCS`,
`where`, `fma`, `x.astype(dtype)` and the bit cast `x.view(dtype)`. Python numbers take the dtype of
the scalar beside them.
"""

from cellfold.ir.expression import Expression, Fold, Node, identity
from cellfold.ir.scalar.functions import UFUNCS, fma, maximum, minimum, sqrt
from cellfold.ir.scalar.operands import constant, where
from cellfold.ir.scalar.tracing import INDEX, inline, trace, trace_fold
from cellfold.ir.scalar.value import Scalar

__all__ = [
    "INDEX", "UFUNCS", "Expression", "Fold", "Node", "Scalar", "constant", "fma", "identity",
    "inline", "maximum", "minimum", "sqrt", "trace", "trace_fold", "where",
]  # fmt: skip

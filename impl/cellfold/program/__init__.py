"""Programs: trace a function to core operations, lower those to buffers, and run that.

function --tracer--> Program --bufferize--> Lowered, and `compiling.py` joins the steps.
"""

from cellfold.program import eager  # noqa: F401  # It serves `ops/fusing.py`.
from cellfold.program.compiling import Compiled
from cellfold.program.lowered import Lowered
from cellfold.program.program import Program

__all__ = ["Compiled", "Lowered", "Program"]

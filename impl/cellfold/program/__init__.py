"""Programs: trace a function to six core operations, lower it to buffers, and run that.

function --tracing, rewrites--> Program (tensors.py) --gate, lowering--> Lowered (buffers.py)
Lowered --running, steps, jobs--> calls of the loop and matmul kernels, on an engine
"""

from cellfold.program.buffers import Lowered
from cellfold.program.compiling import Compiled
from cellfold.program.tensors import Program

__all__ = ["Compiled", "Lowered", "Program"]

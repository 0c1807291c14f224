"""Programs: trace a function to six core operations, lower it to buffers, and run that.

    function --tracing/--> Program --lowering/--> Lowered --running/--> kernel calls

`forms/` has the two forms. `core.py` and `windows.py` have the public operations that are made of
a map_reduce, and `compiling.py` joins the steps.
"""

from cellfold.program.compiling import Compiled
from cellfold.program.forms.buffers import Lowered
from cellfold.program.forms.tensors import Program

__all__ = ["Compiled", "Lowered", "Program"]

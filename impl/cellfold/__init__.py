"""Tensor operations that give the same bits for every split, worker count and machine."""

# ruff: noqa: F403

import sys as _sys

from cellfold import bands
from cellfold.base.errors import *
from cellfold.engine.settings import context
from cellfold.files import load, save
from cellfold.ops.assembly import *
from cellfold.ops.attention import *
from cellfold.ops.constructors import *
from cellfold.ops.convolution import *
from cellfold.ops.elementwise import *
from cellfold.ops.indexed import *
from cellfold.ops.layout import *
from cellfold.ops.layout import index as _index
from cellfold.ops.losses import *
from cellfold.ops.map_reduce import *
from cellfold.ops.matmul import *
from cellfold.ops.normalize import *
from cellfold.ops.reductions import *
from cellfold.ops.scans import *
from cellfold.ops.searching import *
from cellfold.ops.sorting import *
from cellfold.ops.transcendental import *
from cellfold.ops.user_functions import *
from cellfold.ops.windows import *
from cellfold.program.bufferize import bufferize
from cellfold.program.compiling import compile
from cellfold.program.tracer import trace
from cellfold.tensor import Tensor
from cellfold.tensor.operators import OPERATIONS as _OPERATIONS

__all__ = ["Tensor", "bands", "bufferize", "compile", "context", "load", "save", "trace"]

# The errors, and each file of `ops/`, list their own public names.
for _name, _module in list(_sys.modules.items()):
    if _name.startswith(("cellfold.ops.", "cellfold.base.errors")):
        __all__ += getattr(_module, "__all__", [])

_OPERATIONS.update({name: globals()[name] for name in __all__}, index=_index)

__version__ = "0.1.0"

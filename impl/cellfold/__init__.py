"""Tensor operations that give the same bits for every split, worker count and machine."""

from cellfold import bands
from cellfold.engine.settings import context
from cellfold.errors import (
    CannotBufferize,
    CellfoldError,
    DTypeMismatch,
    FileFault,
    InnerDimensionMismatch,
    InvalidArgument,
    InvalidShape,
    MissingName,
    RankMismatch,
    ShapeMismatch,
)
from cellfold.files import load, save
from cellfold.ops.constructors import from_list, from_storage, full, tensor
from cellfold.ops.elementwise import (
    abs,
    add,
    apply,
    apply_indexed,
    astype,
    bitwise_and,
    bitwise_or,
    bitwise_xor,
    combine,
    divide,
    equal,
    fma,
    greater,
    greater_equal,
    invert,
    less,
    less_equal,
    maximum,
    minimum,
    multiply,
    negative,
    not_equal,
    sqrt,
    subtract,
    where,
)
from cellfold.ops.layout import (
    broadcast_to,
    concat,
    copy,
    flip,
    gather,
    pad,
    reshape,
    set_slice,
    slice,
    transpose,
    upsample_nearest,
)
from cellfold.ops.matmul import matmul, matmul_grads
from cellfold.ops.normalize import layer_norm, mean, softmax
from cellfold.ops.reductions import max, min, reduce_axis, sum
from cellfold.ops.transcendental import erf, exp, gelu, sigmoid, silu, tanh
from cellfold.program.compiling import compile
from cellfold.program.core import get, map_reduce, set
from cellfold.program.lowering.bufferize import bufferize
from cellfold.program.tracing.tracer import trace
from cellfold.program.windows import conv2d, max_pool2d
from cellfold.tensor import Tensor

__all__ = [
    "CannotBufferize", "CellfoldError", "DTypeMismatch", "FileFault", "InnerDimensionMismatch",
    "InvalidArgument", "InvalidShape", "MissingName", "RankMismatch", "ShapeMismatch", "Tensor",
    "abs", "add", "apply", "apply_indexed", "astype", "bands", "bitwise_and", "bitwise_or",
    "bitwise_xor", "broadcast_to", "bufferize", "combine", "compile", "concat", "context",
    "conv2d", "copy", "divide", "equal", "erf", "exp", "flip", "fma", "from_list", "from_storage",
    "full", "gather", "gelu", "get", "greater", "greater_equal", "invert", "layer_norm", "less",
    "less_equal", "load", "map_reduce", "matmul", "matmul_grads", "max", "max_pool2d", "maximum",
    "mean", "min", "minimum", "multiply", "negative", "not_equal", "pad", "reduce_axis",
    "reshape", "save", "set", "set_slice", "sigmoid", "silu", "slice", "softmax", "sqrt",
    "subtract", "sum", "tanh", "tensor", "trace", "transpose", "upsample_nearest", "where",
]  # fmt: skip

__version__ = "0.1.0"

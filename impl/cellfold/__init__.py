"""Tensor operations that give the same bits for every split, worker count and machine."""

from cellfold.engine.settings import context as context
from cellfold.errors import CannotBufferize as CannotBufferize
from cellfold.errors import CellfoldError as CellfoldError
from cellfold.errors import DTypeMismatch as DTypeMismatch
from cellfold.errors import FileFault as FileFault
from cellfold.errors import InnerDimensionMismatch as InnerDimensionMismatch
from cellfold.errors import InvalidArgument as InvalidArgument
from cellfold.errors import InvalidShape as InvalidShape
from cellfold.errors import MissingName as MissingName
from cellfold.errors import RankMismatch as RankMismatch
from cellfold.errors import ShapeMismatch as ShapeMismatch
from cellfold.files import load as load
from cellfold.files import save as save
from cellfold.ops.matmul import matmul as matmul
from cellfold.ops.matmul import matmul_grads as matmul_grads
from cellfold.tensor import Tensor as Tensor
from cellfold.tensor import tensor as tensor

__version__ = "0.1.0"

"""The tensor and its storage, the stand-in for one in a trace, and the reading of foreign data."""

from cellfold.tensor.tensor import Tensor, _unpickle

__all__ = ["Tensor", "_unpickle"]

_unpickle.__module__ = __name__  # The name that stored tensors give it.

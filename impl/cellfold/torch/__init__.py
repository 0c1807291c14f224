"""PyTorch on cellfold's arithmetic: one product with autograd, or a whole unchanged model."""

try:
    import torch as _torch  # noqa: F401
except ModuleNotFoundError as missing:
    raise ModuleNotFoundError(
        "cellfold.torch needs PyTorch: install cellfold with its `torch` extra, cellfold[torch]",
        name=missing.name,
    ) from missing

from cellfold.torch.autograd import matmul
from cellfold.torch.mode import NotReproducible, NotReproducibleWarning, reproducible

__all__ = ["NotReproducible", "NotReproducibleWarning", "matmul", "reproducible"]

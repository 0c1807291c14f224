"""PyTorch on cellfold's arithmetic: one product or a whole model; and records of its runs."""

try:
    import torch as _torch  # noqa: F401
except ModuleNotFoundError as missing:
    raise ModuleNotFoundError(
        "cellfold.torch needs PyTorch: install cellfold with its `torch` extra, cellfold[torch]",
        name=missing.name,
    ) from missing

from cellfold.torch.autograd import matmul
from cellfold.torch.mode import NotReproducible, NotReproducibleWarning, reproducible
from cellfold.torch.recording import record

__all__ = ["NotReproducible", "NotReproducibleWarning", "matmul", "record", "reproducible"]

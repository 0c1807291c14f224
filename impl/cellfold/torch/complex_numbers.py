"""As much of complex numbers as rotary positions need: making them, moving them, and products."""

from typing import Any

import torch

from cellfold.torch.rules import require, rewrite


@rewrite("polar")
def polar(length: torch.Tensor, angle: torch.Tensor) -> torch.Tensor:
    require(length.dtype == angle.dtype)
    return torch.complex(length * angle.cos(), length * angle.sin())


@rewrite("complex mul")
def product(z: Any, w: Any) -> torch.Tensor:
    """Of two complex tensors, or of one and a real number. Each of the four products rounds."""
    is_real = isinstance(w, int | float)
    alike = is_real or getattr(z, "dtype", None) == getattr(w, "dtype", None)
    require(alike, "on torch.complex64 and another type")
    if is_real:
        return torch.complex(z.real * w, z.imag * w)
    return torch.complex(z.real * w.real - z.imag * w.imag, z.real * w.imag + z.imag * w.real)

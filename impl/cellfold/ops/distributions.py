"""Samples of distributions, for `torch/`, from numbers that are uniform from 0 up to 1.

The uniform numbers are float64, and the samples float32.
"""

import math
from typing import Any

from cellfold.ir.scalar import Scalar, sqrt, where
from cellfold.ir.scalar.rounded import correctly_rounded
from cellfold.ops.mapping import elementwise
from cellfold.tensor import Tensor


def exponential(uniform: Any) -> Tensor:
    """`-log(1 - uniform)`, whose mean is 1."""
    return elementwise("exponential", _exponential, uniform)


def normal(uniform: Any, turns: Any) -> tuple[Tensor, Tensor]:
    """Two independent samples of mean 0 and variance 1, by Box and Muller's method."""
    radius = elementwise("normal", _radius, uniform)
    angle = elementwise("normal", _angle, turns)
    return elementwise("normal", _along, radius, angle), elementwise("normal", _up, radius, angle)


def _exponential(uniform: Scalar) -> Scalar:
    """Whichever of `uniform` and `1 - uniform` is smaller loses less on its way to float32."""
    near = correctly_rounded("log1p", -uniform.astype("float32"))
    return -where(uniform < 0.5, near, correctly_rounded("log", (1 - uniform).astype("float32")))


def _radius(uniform: Scalar) -> Scalar:
    return sqrt(_exponential(uniform) * 2)


def _angle(turns: Scalar) -> Scalar:
    return (turns * math.tau).astype("float32")


def _along(radius: Scalar, angle: Scalar) -> Scalar:
    return radius * correctly_rounded("cos", angle)


def _up(radius: Scalar, angle: Scalar) -> Scalar:
    return radius * correctly_rounded("sin", angle)

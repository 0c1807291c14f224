"""Every operation that the block accepts has the same bits compiled, and so has its gradient."""

import inspect

import pytest

torch = pytest.importorskip("torch")

from cellfold.torch.compiler.elements import TRANSLATIONS  # noqa: E402
from impl import torch_cases  # noqa: E402
from impl.compiled_cases import bits, compiled, in_the_block, with_gradients  # noqa: E402
from impl.torch_cases import DTYPES, MIXING  # noqa: E402
from impl.torch_rows import CASES, operands  # noqa: E402

torch.compiler.assume_constant_result(torch_cases.random)


def functions_of(name):
    """A case that takes gradients itself is taken apart, as Dynamo would not capture it."""
    case = CASES[name]
    inner = inspect.isfunction(case) and inspect.getclosurevars(case).nonlocals.get("functions")
    return [lambda x, y, f=f: f(x) for f in inner] if inner else [lambda x, y: case(x, y)]

"""PyTorch's own samples of its operations, in float32: each agrees with PyTorch, or is refused.

The manual's table of what is covered comes from here. To write it afresh:

    PYTHONPATH=tests python -m impl.test_torch_opinfo
"""

import collections
import contextlib
import copy
import functools
import re
import textwrap
import warnings
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")

from torch.utils._pytree import tree_leaves, tree_map_only  # noqa: E402

from cellfold.torch import NotReproducible, reproducible  # noqa: E402

PAGE = Path(__file__).parents[2] / "docs" / "pytorch-operations.md"
TABLE = re.compile(r"(?<=<!-- opinfo -->\n).*(?=<!-- end -->)", re.S)
COVERED, FORWARD, PARTLY, REFUSED = VERDICTS = (
    "Covered",
    "Covered, but not every gradient",
    "Covered for some arguments",
    "Refused",
)


def operations():
    from torch.testing._internal.common_methods_invocations import op_db

    return [op for op in op_db if torch.float32 in op.supported_dtypes("cpu")]


def run(op, sample, setting, changed=lambda x: x):
    """The results, and then the gradients, or None if only those are refused."""
    given = sample.input, sample.args, sample.kwargs
    first, args, options = given = tree_map_only(torch.Tensor, lambda x: changed(as_leaf(x)), given)
    inputs = [x for x in tree_leaves(given) if torch.is_tensor(x) and x.requires_grad]
    torch.manual_seed(0)
    with setting:
        results = op(first, *args, **options)
        outputs = [x for x in tree_leaves(results) if torch.is_tensor(x) and x.requires_grad]
        if not (outputs and inputs):
            return results, ()
        try:
            grads = [(torch.arange(x.numel()) % 5 + 1).view(x.shape) / 4 for x in outputs]
            grads = [grad.to(x.dtype) for grad, x in zip(grads, outputs, strict=True)]
            return results, torch.autograd.grad(outputs, inputs, grads, allow_unused=True)
        except NotReproducible:
            return results, None


def as_leaf(x):
    """A copy with the same strides, as some operations overwrite an operand."""
    leaf = copy.deepcopy(x.detach()) if x.layout is torch.strided else x.detach().clone()
    return leaf.requires_grad_(x.requires_grad)


def is_close(x, y):
    """Within rounding of the largest element, since a sum may cancel."""
    if not torch.is_tensor(y):
        return x == y or (x != x and y != y)
    if (x.shape, x.dtype, x.layout) != (y.shape, y.dtype, y.layout):
        return False
    x, y = x.detach().to_dense(), y.detach().to_dense()
    if y.is_complex():
        x, y = (torch.view_as_real(z.resolve_conj()) for z in (x, y))
    if not (y.is_floating_point() and y.numel()):
        return torch.equal(x, y)
    unit = max(torch.finfo(y.dtype).eps * 2, 2e-5)
    largest = max(y.nan_to_num(0, 0, 0).abs().max().item(), 1)
    return torch.allclose(x, y, 0, unit * largest, equal_nan=True)


def require_close(ours, theirs, in_float64):
    """Where the two disagree, ours must be close to the truth, or no further than PyTorch's."""
    for n, (x, y) in enumerate(zip(tree_leaves(ours), tree_leaves(theirs), strict=True)):
        if not is_close(x, y):
            true = tree_leaves(in_float64())[n].to(y.dtype)
            assert is_close(x, true) or (x - true).abs().max() <= (y - true).abs().max(), (x, y)


def widened(x):
    if x.dtype == torch.float32:
        return x.detach().double().requires_grad_(x.requires_grad)
    return x


def verdict(op):
    """Raises if a sample that is not refused is wrong."""
    if op.name.startswith("jiterator"):  # These are listed for the CPU, but need CUDA.
        return REFUSED
    found = set()
    torch.manual_seed(0)
    for sample in op.sample_inputs("cpu", torch.float32, requires_grad=op.supports_autograd):
        try:
            theirs = run(op, sample, contextlib.nullcontext())
        except RuntimeError:  # PyTorch has no gradient here
            sample = sample.transform(lambda x: x.detach() if torch.is_tensor(x) else x)
            theirs = run(op, sample, contextlib.nullcontext())
        try:
            results, grads = run(op, sample, reproducible(strict=True))
        except NotReproducible:
            found.add(REFUSED)
            continue
        found.add(FORWARD if grads is None else COVERED)
        if "empty" not in op.name:  # whose values are arbitrary
            wide = functools.partial(run, op, sample, contextlib.nullcontext(), widened)
            require_close((results, grads or ()), (theirs[0], theirs[1] if grads else ()), wide)
    if REFUSED in found or not found:
        return PARTLY if len(found) > 1 else REFUSED
    return FORWARD if FORWARD in found else COVERED


def survey():
    found, wrong = collections.defaultdict(list), {}
    for op in operations():
        try:
            with warnings.catch_warnings(action="ignore"):
                found[verdict(op)].append(op.full_name)
        except Exception as error:
            wrong[op.full_name] = repr(error)
    return found, wrong


def table(found):
    parts = []
    for heading in VERDICTS:
        names = (name.replace("nn.functional.", "F.") for name in found[heading])
        listed = ", ".join(f"`{name}`" for name in sorted(names, key=str.lower))
        parts.append(f"## {heading}: {len(found[heading])}\n\n{textwrap.fill(listed, 100)}\n")
    return "\n" + "\n".join(parts) + "\n"


@pytest.mark.slow
def test_most_operations_are_covered_and_none_is_wrong():
    pytest.importorskip("expecttest")  # PyTorch's samples import it
    found, wrong = survey()
    assert wrong == {}
    assert len(found[COVERED]) >= 470
    assert TABLE.search(PAGE.read_text("utf-8"))[0] == table(found)


if __name__ == "__main__":
    verdicts, faults = survey()
    assert not faults, faults
    PAGE.write_text(TABLE.sub(table(verdicts), PAGE.read_text("utf-8")), "utf-8")

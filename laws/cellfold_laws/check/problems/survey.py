"""What one traced run says of a reference. It steers the choice of values, and judges nothing."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from cellfold_laws.check.options import CheckError
from cellfold_laws.check.problems.problem import Refused, Sample, blamed_on, dtype_of

#: A trait of a reference, and the ATen operations that give it.
_TRAITS = {
    "product": r"_?(add|badd|int_|scaled_)?b?m[mv]|v?dot|.*convolution|.*attention.*|_trilinear",
    "convolution": r".*convolution",
    "exponential": r".*softmax|exp2?|logsumexp|logcumsumexp|logaddexp|.*attention.*",
    "moments": r".*norm.*|(var|std).*|r?sqrt",
    "maximum": r".*softmax|logsumexp|.*max_pool.*|(a|arg|cum)?max|topk|sort",
    "selection": r".*max_pool.*|(a|arg|cum|f)?m(ax|in).*|clamp.*|relu|hard.*|threshold|topk|sort",
    "mask": r"where|masked_fill|tri[lu]|.*attention.*",
}
#: With these and views alone, an infinity gives one answer however the sums are grouped.
_LINEAR = (
    r"(add|badd)?b?m[mv]|dot|convolution|add|sub|neg|mul|sum|cumsum|clone|_to_copy|copy|cat|stack|"
    r"flip|_unsafe_view|index|index_select|gather|embedding|(scatter|index)_add|.*zeros.*"
)
_MOVES = r"clone|_to_copy|_unsafe_view|cat|add|sub|mul|div|neg|repeat.*|constant_pad_nd|im2col"
#: Values for an operand that the reference takes only some of: positive ones, and probabilities.
_DOMAINS = ((-math.inf, math.inf), (2.0**-6, math.inf), (2.0**-6, 1 - 2.0**-6))


class Trace(TorchDispatchMode):  # type: ignore[misc]
    """`cells` has the size of each tensor. `factors` are the operands that go into a product."""

    def __init__(self, operands: Sequence[torch.Tensor]) -> None:
        super().__init__()
        self.ops: set[str] = set()
        self.cells = [operand.numel() for operand in operands]
        self.factors: set[int] = set()
        self.sources = {id(tensor): ({i}, tensor) for i, tensor in enumerate(operands)}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Or else PyTorch spends seconds on importing its compiler."""
        return False

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **kwargs or {})
        name = op.overloadpacket.__name__.removesuffix("_")
        known = (self.sources[id(a)][0] for a in tree_leaves(args) if id(a) in self.sources)
        sources = set[int]().union(*known)
        if not op.is_view:
            self.ops.add(name)
        if re.fullmatch(_TRAITS["product"], name):
            self.factors |= sources
        for tensor in (t for t in tree_leaves(result) if isinstance(t, torch.Tensor)):
            self.cells.append(tensor.numel())
            if op.is_view or re.fullmatch(_MOVES, name):
                self.sources[id(tensor)] = sources, tensor
        return result


def run(sample: Sample, tensors: Sequence[torch.Tensor] | None = None) -> list[torch.Tensor]:
    """The reference's results, by plain PyTorch."""
    with blamed_on("reference"):
        results = sample.returns(*tensors or [t.clone() for t in sample.tensors])
    for result in results:
        if not isinstance(result, torch.Tensor):
            raise CheckError(f"the reference returns a {type(result).__name__}, not a tensor")
        dtype_of(result)
    return [result.detach() for result in results]


def traced(sample: Sample) -> Trace:
    """Attention is taken apart, so that its scores are counted."""
    tensors = [tensor.clone() for tensor in sample.tensors]
    with sdpa_kernel(SDPBackend.MATH), Trace(tensors) as trace:
        run(sample, tensors)
    return trace  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Survey:
    """Operands go by name. `domains` has no entry for one that must keep the maker's values."""

    traits: frozenset[str]
    factors: frozenset[str]
    written: frozenset[str]
    domains: dict[str, tuple[float, float]]
    results: tuple[str, ...]

    @classmethod
    def of(cls, sample: Sample) -> "Survey":
        names, trace = sample.invocation.names, traced(sample)
        traits = {t for t, ops in _TRAITS.items() if any(re.fullmatch(ops, o) for o in trace.ops)}
        traits.update(["linear"] * all(re.fullmatch(_LINEAR, op) for op in trace.ops))
        tensors = [tensor.clone() for tensor in sample.tensors]
        results = run(sample, tensors)
        arguments = tensors[: len(names) - len(sample.invocation.state)]
        written = {name for name, tensor in zip(names, arguments, strict=False) if tensor._version}
        if not results and not written:
            raise CheckError("the reference returns no tensor, and writes to none")
        memory = {tensor.untyped_storage().data_ptr() for tensor in tensors}
        traits.update("view" for r in results if r.untyped_storage().data_ptr() in memory)
        domains = {
            name: domain
            for i, name in enumerate(names)
            if tensors[i].is_floating_point()
            and (domain := _domain(sample, i, _undefined(results)))
        }
        factors = frozenset(names[i] for i in trace.factors)
        dtypes = tuple(map(dtype_of, results))
        return cls(frozenset(traits), factors, frozenset(written), domains, dtypes)


def _undefined(results: Sequence[torch.Tensor]) -> int:
    return sum(int(result.float().isnan().sum()) for result in results)


def _domain(sample: Sample, number: int, usual: int) -> tuple[float, float] | None:
    """The widest range on which the reference neither raises nor gives more NaN than usual."""
    given = sample.tensors[number]
    for low, high in _DOMAINS:
        tensors = [tensor.clone() for tensor in sample.tensors]
        spread = torch.linspace(-3, 3, given.numel()).reshape(given.shape)
        tensors[number] = spread.clamp(low, high).to(given.dtype)
        try:
            if _undefined(run(sample, tensors)) <= usual:
                return low, high
        except Refused:
            continue
    return None

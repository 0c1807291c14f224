"""Operations that PyTorch itself spells out in others, in one order whatever the shapes.

Each part is intercepted in its turn, so these add no arithmetic, and a part that is not covered is
reported. This is a list of what is allowed: some decompositions branch on sizes or lose accuracy.
"""

from typing import Any

import torch
from torch._decomp import decomposition_table

from cellfold.torch.bridge import wide
from cellfold.torch.dispatch import has_kernel
from cellfold.torch.rules import Declined, rewrite

aten = torch.ops.aten

_ACTIVATIONS = """
    _prelu_kernel _prelu_kernel_backward celu elu elu_backward glu glu_backward hardshrink
    hardsigmoid hardsigmoid_backward hardswish hardswish_backward log_sigmoid_backward
    log_sigmoid_forward logit logit_backward mish softplus softplus_backward softshrink
"""
_OTHERS = """
    addr affine_grid_generator col2im dist grid_sampler_2d linalg_cross logaddexp logaddexp2
    max_unpool2d max_unpool3d nansum native_dropout_backward sinc special_entr
    special_xlog1py trace unfold_backward xlogy
"""
_IN_CPP = """
    _euclidean_dist _grouped_mm _native_batch_norm_legit_no_training _trilinear
    _unsafe_masked_index_put_accumulate allclose deg2rad rad2deg
"""
_EXPLICIT = ("CompositeExplicitAutograd", "CompositeExplicitAutogradNonFunctional")


def in_python(name: str) -> Any:
    """All the overloads of these operations have one decomposition."""
    packet = getattr(aten, name)
    return decomposition_table[packet.default if "default" in packet.overloads() else packet.Tensor]


for _name in (_ACTIVATIONS + _OTHERS).split():
    rewrite(_name)(in_python(_name))


@rewrite("renorm")
def renorm(x: torch.Tensor, *args: Any) -> Any:
    """The decomposition would round to half precision at each step."""
    return in_python("renorm")(wide(x), *args).to(x.dtype)


@rewrite("rand", "rand_like", "randn", "randn_like", makes_floats=True, stores=True)
@rewrite(*_IN_CPP.split(), stores=True)
def in_cpp(op: Any, *args: Any, **options: Any) -> Any:
    """The CPU kernel itself, which does nothing but call other operations."""
    for key in _EXPLICIT:
        if has_kernel(op, key):
            return op._op_dk(getattr(torch._C.DispatchKey, key), *args, **options)
    raise Declined("in this form")


rewrite("_foreach", stores=True)(in_cpp)  # On the CPU, each is a loop over its tensors.

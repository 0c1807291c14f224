"""Operations that take functions: `torch.cond`, the loops, and `flex_attention`.

Each runs as plain Python inside the block, so whatever its functions do is intercepted as usual.
"""

import functools
import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._higher_order_ops.flex_attention import _math_attention_inner
from torch._higher_order_ops.scan import generic_scan
from torch.utils._pytree import tree_map

from cellfold.torch.bridge import laid_out_as, wide


def _cond(op: Any, test: Any, if_true: Any, if_false: Any, operands: Sequence[Any]) -> Any:
    if torch._C._functorch.is_batchedtensor(torch.as_tensor(test)):  # under `vmap`
        return tree_map(
            functools.partial(torch.where, test.reshape(())),
            if_true(*operands),
            if_false(*operands),
        )
    return (if_true if test else if_false)(*operands)


def _loop(op: Any, *args: Any, **options: Any) -> Any:
    return op.py_kernels[torch._C.DispatchKey.CompositeExplicitAutograd](*args, **options)


def _scan(op: Any, step: Any, initial: Any, inputs: Any, additional_inputs: Any) -> Any:
    return generic_scan(step, initial, inputs, additional_inputs=additional_inputs)


def _flex_attention(
    op: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    score_mod: Any,
    block_mask: Any,
    scale: float,
    options: dict[str, Any],
    *buffers: Any,
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """PyTorch's formula. The logarithm of the totals is found only for a caller that asks."""
    if torch.is_autocast_enabled("cpu"):
        dtype = torch.float64 if query.dtype == torch.float64 else torch.get_autocast_dtype("cpu")
        query, key, value = (x.to(dtype) for x in (query, key, value))
        with torch.autocast("cpu", enabled=False):
            return _flex_attention(
                op, query, key, value, score_mod, block_mask, scale, options, *buffers
            )
    key, value = (_for_each_head(x, query) for x in (key, value))
    _, scores = _math_attention_inner(
        query, key, value, score_mod, block_mask, scale, options, *buffers
    )
    result = torch._safe_softmax(scores, -1) @ wide(value)
    nothing = scores.new_empty(0)
    log_totals = scores.logsumexp(-1) / math.log(2) if options["OUTPUT_LOGSUMEXP"] else nothing
    return laid_out_as(query, result), log_totals, nothing


def _for_each_head(x: torch.Tensor, query: torch.Tensor) -> torch.Tensor:
    """Several heads or samples of the query may use one of the key and the value."""
    group = query.shape[1] // x.shape[1]
    return (x if group == 1 else x.repeat_interleave(group, 1)).expand(len(query), -1, -1, -1)


COVERED: dict[str, Callable[..., Any]] = {
    "cond": _cond,
    "while_loop": _loop,
    "map_impl": _loop,
    "associative_scan": _loop,
    "scan": _scan,
    "flex_attention": _flex_attention,
}
"""By the operation's name. Each takes the operation, then its arguments."""


def run(op: Any, *args: Any, **options: Any) -> Any:
    _settle_with_the_compiler()
    return COVERED[op.name()](op, *args, **options)


def _settle_with_the_compiler() -> None:
    """These operations call themselves through `torch.compile`, which skips them in a block.

    It would raise for having compiled nothing, and go on skipping them after the block, where
    they work only compiled.
    """
    compiler = torch._C._dynamo.eval_frame
    if compiler.set_fullgraph_compiled_frame_count(-1) >= 0:
        compiler.set_fullgraph_compiled_frame_count(1)
    frame = inspect.currentframe()
    while frame and frame.f_back:
        if frame.f_back.f_code.co_name == "compile_wrapper":
            compiler.reset_code(frame.f_code)
            return
        frame = frame.f_back

"""The operations that PyTorch may run itself, because they round at most once.

They move, compare or select values, or round one IEEE operation. This is a list of what is allowed,
so an operation that nobody has looked at is reported. `sqrt` is absent on purpose: PyTorch takes it
from MKL, which does not always round it correctly. Where PyTorch still has a choice, as in a tie,
`choices` makes it.
"""

from collections.abc import Callable
from typing import Any

_MOVING = """
    _chunk_cat _conj _local_scalar_dense _neg_view _pack_padded_sequence _reshape_alias _to_copy
    _unsafe_index _unsafe_masked_index _unsafe_view _upsample_nearest_exact1d
    _upsample_nearest_exact2d _upsample_nearest_exact3d alias as_strided as_strided_scatter
    block_diag cat channel_shuffle clone complex constant_pad_nd contiguous copy detach diag_embed
    diagonal diagonal_backward diagonal_scatter embedding expand flatten flip gather im2col index
    index_copy index_fill index_select item lift_fresh lift_fresh_copy masked_fill masked_scatter
    masked_scatter_backward masked_select narrow permute pixel_shuffle pixel_unshuffle
    reflection_pad1d reflection_pad2d reflection_pad3d repeat replication_pad1d replication_pad2d
    replication_pad3d reshape resize resize_as roll rot90 select select_backward select_scatter set
    slice slice_backward slice_scatter split split_with_sizes squeeze stack t take transpose tril
    triu unbind unfold unsafe_split unsafe_split_with_sizes unsqueeze upsample_nearest1d
    upsample_nearest2d upsample_nearest3d view view_as_complex view_as_real
"""
_COPIED_VIEWS = """
    alias_copy as_strided_copy diagonal_copy expand_copy narrow_copy permute_copy
    split_with_sizes_copy squeeze_copy t_copy transpose_copy unbind_copy unfold_copy unsqueeze_copy
    view_copy
"""
_FILLING = """
    _efficientzerotensor empty empty_like empty_permuted empty_strided eye fill full full_like
    new_empty new_empty_strided new_full new_ones new_zeros ones ones_like randint randint_like
    random scalar_tensor zero zeros zeros_like
"""
_SELECTING = """
    _assert_async _assert_tensor_metadata _nested_tensor_from_mask_left_aligned adaptive_max_pool2d
    adaptive_max_pool3d all amax amin aminmax angle any argmax argmin bucketize clamp clamp_max
    clamp_min count_nonzero cummax cummin eq equal ge gt hardtanh hardtanh_backward heaviside
    is_nonzero is_same_size isin isinf isnan isneginf isposinf kthvalue le logical_and logical_not
    logical_or logical_xor lt max max_pool2d_with_indices max_pool3d_with_indices maximum median min
    minimum nan_to_num nanmedian ne nonzero nonzero_static relu searchsorted sgn sign signbit sort
    threshold threshold_backward topk unique_consecutive where
"""
_ROUNDING_ONCE = """
    _amp_foreach_non_finite_check_and_unscale _amp_update_scale abs ceil copysign floor frac
    leaky_relu leaky_relu_backward mul neg nextafter reciprocal trunc
"""

ALWAYS = frozenset((_MOVING + _COPIED_VIEWS + _FILLING + _SELECTING + _ROUNDING_ONCE).split())
ON_COMPLEX = frozenset((_MOVING + _FILLING).split())


def _unscaled(left: Any, right: Any, alpha: Any = 1, **_: Any) -> bool:
    """With a factor, PyTorch fuses the multiplication on some processors and not on others."""
    return bool(alpha == 1)


def _true_division(*_: Any, rounding_mode: str | None = None, **__: Any) -> bool:
    return rounding_mode is None


def _to_integers(*_: Any, decimals: int = 0, **__: Any) -> bool:
    return decimals == 0


def _small_integers(*bounds: Any, **_: Any) -> bool:
    return all(abs(bound) <= 2**23 and bound == int(bound) for bound in bounds)


def _overwriting(
    into: Any, at: Any, values: Any, accumulate: bool = False, *_: Any, **__: Any
) -> bool:
    return not accumulate


def _not_reducing(*_: Any, reduce: str | None = None, **__: Any) -> bool:
    return reduce is None


SOMETIMES: dict[str, Callable[..., bool]] = {
    "add": _unscaled,
    "sub": _unscaled,
    "rsub": _unscaled,
    "div": _true_division,
    "round": _to_integers,
    "arange": _small_integers,
    "index_put": _overwriting,
    "_index_put_impl": _overwriting,
    "_unsafe_index_put": _overwriting,
    "put": _overwriting,
    "scatter": _not_reducing,
}
"""Exact when the predicate holds of the call's arguments."""

INEXACT_ON_INTEGERS = frozenset(["_convert_weight_to_int4pack_for_cpu"])
"""Any other operation passes if it takes and gives integers alone. This packs by the processor."""

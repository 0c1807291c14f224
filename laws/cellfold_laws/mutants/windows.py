"""Mutants of convolution and pooling."""

from cellfold_laws.mutants import Mutant

_MAPS = "cellfold/plan/index_maps.py"
_WINDOWS = "cellfold/ops/windows.py"

MUTANTS = [
    Mutant(
        "image_padded_on_one_side",
        _MAPS,
        "image[axis] + 2 * padding[axis]",
        "image[axis] + padding[axis]",
        ("conv2d_shape", "max_pool2d_shape"),
    ),
    Mutant(
        "stride_acts_as_dilation",
        _MAPS,
        "row * stride[0] + down",
        "row + down * stride[0]",
        ("window_cell",),
    ),
    Mutant(
        "channels_taken_backwards",
        _WINDOWS,
        "return (*batch, channel, *in_window(",
        "return (*batch, image.shape[-3] - 1 - channel, *in_window(",
        ("conv2d_is_the_fold",),
    ),
    Mutant(
        "pooling_pads_with_zero",
        _WINDOWS,
        "_framed(image, border, lowest)",
        "_framed(image, border, 0)",
        ("max_pool2d_is_the_maximum",),
    ),
]

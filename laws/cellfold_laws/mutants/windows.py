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
        "row * stride[0] + down * dilation[0]",
        "row * dilation[0] + down * stride[0]",
        ("window_cell",),
    ),
    Mutant(
        "channels_taken_backwards",
        _WINDOWS,
        "(w, (out, channel, down, across))",
        "(w, (out, channel * -1 + (w.shape[1] - 1), down, across))",
        ("conv2d_is_the_fold",),
    ),
    Mutant(
        "every_filter_reads_the_first_group",
        _WINDOWS,
        "in_group(w.shape, groups, out, channel)",
        "channel",
        ("conv2d_is_the_fold",),
    ),
    Mutant(
        "dilation_follows_the_last_element",
        _MAPS,
        "(weight[2] - 1) * dilation[0] + 1",
        "weight[2] * dilation[0]",
        ("conv2d_shape",),
    ),
    Mutant(
        "pooling_pads_with_zero",
        _WINDOWS,
        "framed(image, border, lowest)",
        "framed(image, border, 0)",
        ("max_pool2d_is_the_maximum",),
    ),
]

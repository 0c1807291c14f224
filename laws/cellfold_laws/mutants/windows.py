"""Mutants of convolution and pooling."""

from cellfold_laws.mutants import Mutant

_MAPS = "cellfold/plan/index_maps.py"
_WINDOWS = "cellfold/ops/windows.py"
_CONVOLUTION = "cellfold/ops/convolution.py"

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
        "place * step + within * gap",
        "place * gap + within * step",
        ("window_cell",),
    ),
    Mutant(
        "channels_taken_backwards",
        _CONVOLUTION,
        "(w, (out, channel, *within))",
        "(w, (out, channel * -1 + (w.shape[1] - 1), *within))",
        ("conv2d_is_the_fold",),
    ),
    Mutant(
        "every_filter_reads_the_first_group",
        _CONVOLUTION,
        "in_group(w.shape, how.groups, out, channel)",
        "channel",
        ("conv2d_is_the_fold",),
    ),
    Mutant(
        "dilation_follows_the_last_element",
        _MAPS,
        "(size - 1) * gap + 1",
        "size * gap",
        ("conv2d_shape", "conv_transpose_shape"),
    ),
    Mutant(
        "pooling_pads_with_zero",
        _WINDOWS,
        "padding, initial_of(fold, image.dtype))",
        "padding, 0)",
        ("max_pool2d_is_the_maximum",),
    ),
    Mutant(
        "average_multiplies_by_a_reciprocal",
        _WINDOWS,
        "divide(totals, count_of(window))",
        "totals * (1 / count_of(window))",
        ("avg_pool_is_the_mean",),
    ),
    Mutant(
        "windows_spread_from_the_padding",
        _CONVOLUTION,
        "phase + self.padding - tap",
        "phase - tap",
        ("conv_transpose_sums_its_windows",),
    ),
]

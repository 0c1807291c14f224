"""Mutants of the gradients of softmax, layer norm, attention and convolution."""

from cellfold_laws.mutants import Mutant

_FILE = "cellfold/ops/gradients.py"
_CONVOLUTION = "cellfold/ops/convolution.py"

MUTANTS = [
    Mutant(
        "log_softmax_grad_has_a_narrow_total",
        _FILE,
        'accumulator="float64"',
        "accumulator=None",
        ("log_softmax_grad_is_its_formula",),
    ),
    Mutant(
        "difference_multiplied_out",
        _FILE,
        "(x - origin) * factor",
        "x * factor - origin * factor",
        ("softmax_grad_is_its_formula", "layer_norm_grads_are_their_formulas"),
    ),
    Mutant(
        "layer_norm_grad_joins_its_corrections",
        _FILE,
        "y - level - x * slope",
        "y - (level + x * slope)",
        ("layer_norm_grads_are_their_formulas",),
    ),
    Mutant(
        "key_grad_takes_the_query_factor",
        _FILE,
        "q), of_key)",
        "q), of_query)",
        ("attention_grads_are_the_chain_rule",),
    ),
    Mutant(
        "pixel_grad_misses_its_last_window",
        _CONVOLUTION,
        "return len(taps),",
        "return max(len(taps) - 1, min(len(taps), 1)),",
        ("conv2d_grads_are_their_folds",),
    ),
    Mutant(
        "weight_grad_ignores_groups",
        _CONVOLUTION,
        "in_group(weight, how.groups, out, channel)",
        "channel",
        ("conv2d_grads_are_their_folds",),
    ),
]

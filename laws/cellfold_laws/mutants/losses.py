"""Mutants of the losses that have no row, of the activations' gradients, and of batch norm."""

from cellfold_laws.mutants import Mutant

_TERMS, _SLOPE = "loss_terms_are_their_formulas", "gradient_is_the_slope"
_ACTIVATION, _BY_CHANNEL = "activation_grad_is_its_formula", "channel_norm_grads_are_layer_norms"
_STATISTICS = "batch_norm_keeps_its_statistics"

_EDITS: dict[str, list[tuple[str, ...]]] = {
    "cellfold/ops/losses.py": [
        ("huber_is_not_continuous", "(gap - 0.5 * delta)", "gap", _TERMS),
        ("smooth_l1_grad_forgets_beta", "own * gap / beta", "own * gap", _TERMS, _SLOPE),
        ("entropy_of_certainty_is_infinite", "maximum(it, _LEAST_LOGARITHM)", "it", _TERMS),
        ("positives_are_not_weighted", "(of_positives - 1) * y", "of_positives * y", _TERMS),
        (
            "nll_grad_has_no_weight",
            "grad if weight is None",
            "grad if True",
            "nll_grad_goes_to_the_targets",
        ),
        (
            "log_sum_exp_adds_no_maximum",
            "return add(log(total)",
            "return subtract(log(total)",
            "log_sum_exp_is_its_formula",
        ),
    ],
    "cellfold/ops/gradients.py": [
        ("tanh_grad_is_factored", "(1 - y * y)", "((1 - y) * (1 + y))", _ACTIVATION),
        ("gelu_grad_forgets_the_cube", "3 * _CUBIC", "_CUBIC", _ACTIVATION, _SLOPE),
    ],
    "cellfold/ops/channels.py": [
        ("running_variance_is_biased", "count / (count - 1) if", "1 if", _STATISTICS),
        (
            "momentum_is_the_share_kept",
            "(running, 1 - momentum)",
            "(running, momentum)",
            _STATISTICS,
        ),
        ("channels_take_groups_in_turn", "* groups // max(channels, 1)", "% groups", _BY_CHANNEL),
        ("batch_statistics_have_no_gradient", "if not training:", "if True:", _BY_CHANNEL),
    ],
}

MUTANTS = [
    Mutant(name, file, old, new, tuple(laws))
    for file, edits in _EDITS.items()
    for name, old, new, *laws in edits
]

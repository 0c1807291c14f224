"""Mutants of random samples, of resampling and of running products."""

from cellfold_laws.mutants import Mutant

_SAMPLING, _RESAMPLING = "cellfold/ops/distributions.py", "cellfold/ops/resampling.py"
_EXPONENTIAL, _NORMAL = "exponential_sample_is_its_formula", "normal_samples_are_box_and_mullers"
_TAPS, _WEIGHTS = ("resampling_folds_its_taps",), ("interpolation_weights_are_exact",)

MUTANTS = [
    Mutant(
        "tail_rounded_early", _SAMPLING, "uniform < 0.5", "uniform < 1", (_EXPONENTIAL, _NORMAL)
    ),
    Mutant("normals_share_a_cosine", _SAMPLING, '"sin"', '"cos"', (_NORMAL,)),
    Mutant("weights_lose_their_signs", _RESAMPLING, "taps.weights.", "abs(taps.weights).", _TAPS),
    Mutant("one_cubic_for_both", _RESAMPLING, "-2 if antialias else -3", "-3", _WEIGHTS),
    Mutant("antialiasing_never_widens", _RESAMPLING, "max(step, _ONE) if", "_ONE if", _WEIGHTS),
    Mutant("taps_wrap_round", _RESAMPLING, "max(source, 0)", "source % before", _WEIGHTS),
    Mutant(
        "running_product_starts_at_zero",
        "cellfold/ops/scans.py",
        '"cumprod", x, 1)',
        '"cumprod", x, 0)',
        ("running_product_is_each_product",),
    ),
]

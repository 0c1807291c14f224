"""Mutants of exp, tanh and erf, and of what is made of them."""

from cellfold_laws.mutants import Mutant

_ELEMENTS = "cellfold/ir/scalar/transcendental.py"
_NORMALIZE = "cellfold/ops/normalize.py"
_DOUBLES, _ROUNDED = "cellfold/ir/scalar/doubles.py", "cellfold/ir/scalar/rounded.py"
_CORRECT = ("function_is_correctly_rounded",)
_INVERSES = "cellfold/ir/scalar/inverses.py"
_ANGLE = "atan2_is_its_sequence", "atan2_error_is_bounded"

MUTANTS = [
    Mutant("erfinv_of_one_is_nan", _INVERSES, "x == 1, math.inf", "x == 1, math.nan", _CORRECT),
    Mutant("atan2_ignores_a_zeros_sign", _INVERSES, 'x.view("int32") < 0', "x < 0", _ANGLE),
    Mutant("atan2_has_a_short_pi", _INVERSES, "math.pi - acute", "3.14159274 - acute", _ANGLE),
    Mutant("hard_cases_ignored", _ROUNDED, "x, HARD_CASES[name]", "x, {}", _CORRECT),
    Mutant(
        "huge_angles_lose_their_place",
        _DOUBLES,
        "in _TURNS_PER_RADIAN)",
        "in _TURNS_PER_RADIAN[:5])",
        _CORRECT,
    ),
    Mutant("log1p_adds_one_first", _DOUBLES, "where(n == 0, x, m - 1)", "m - 1", _CORRECT),
    Mutant(
        "odd_powers_lose_their_sign",
        _ROUNDED,
        "with_sign(size, x), size",
        "size, size",
        ("pow_is_its_sequence",),
    ),
    Mutant(
        "pow_takes_its_logarithm_in_float32",
        _ROUNDED,
        'doubles.log2(abs(x).astype("float64"))',
        'correctly_rounded("log2", abs(x)).astype("float64")',
        ("pow_is_its_sequence", "pow_error_is_bounded"),
    ),
    Mutant(
        "exp_adds_its_terms_in_another_order",
        _ELEMENTS,
        "1 + (rest + rest * rest * horner(_EXP, rest))",
        "(1 + rest) + rest * rest * horner(_EXP, rest)",
        ("function_is_its_sequence", "activation_is_its_formula"),
    ),
    Mutant(
        "ln_2_in_one_part",
        _ELEMENTS,
        "(x - n * 0.693359375) - n * -0.00021219444",
        "x - n * 0.6931472",
        ("function_error_is_bounded",),
    ),
    Mutant(
        "exp_stops_at_the_least_subnormal",
        _ELEMENTS,
        "where(vanishes, 0, (n - half",
        "where(vanishes, 1, (n - half",
        ("exp_saturates", "silu_and_gelu_are_gates", "softmax_ignores_padding"),
    ),
    Mutant(
        "exp_is_an_ulp_high",
        _ELEMENTS,
        "return 1 + (rest",
        "return 1.0000001 + (rest",
        ("exp_of_zero_is_one",),
    ),
    Mutant(
        "tanh_clamped_too_early",
        _ELEMENTS,
        "where(size < 10, size, 10)",
        "where(size < 8, size, 8)",
        ("tanh_and_erf_saturate",),
    ),
    Mutant(
        "negative_zero_loses_its_sign",
        _ELEMENTS,
        'size * ((x.view("uint32") & _SIGN) | _ONE).view("float32")',
        "where(x < 0, -size, size)",
        ("tanh_and_erf_are_odd",),
    ),
    Mutant(
        "sigmoid_overflows",
        _ELEMENTS,
        "where(x < 0, decay, 1) / (1 + decay)",
        "exp(x) / (1 + exp(x))",
        ("sigmoid_is_a_probability",),
    ),
    Mutant(
        "mean_multiplies_by_a_reciprocal",
        _NORMALIZE,
        "divide(total, terms)",
        "multiply(total, divide(total * 0 + 1, terms))",
        ("mean_is_sum_over_count",),
    ),
    Mutant(
        "softmax_keeps_its_maximum",
        _NORMALIZE,
        "exp(x - largest)",
        "exp(x)",
        ("softmax_is_its_formula", "softmax_is_a_distribution"),
    ),
    Mutant(
        "softmax_shifts_by_the_whole_batch",
        _NORMALIZE,
        "largest = reductions.max(x, axis, keepdims=True)",
        "largest = reductions.max(x)",
        ("normalization_ignores_the_batch",),
    ),
    Mutant(
        "eps_outside_the_root",
        _NORMALIZE,
        "return sqrt(add(variance, eps))",
        "return add(sqrt(variance), eps)",
        ("layer_norm_is_its_formula",),
    ),
    Mutant(
        "statistics_ignore_the_accumulator",
        _NORMALIZE,
        "unrounded_mean(x, -1, True, accumulator)",
        "unrounded_mean(x, -1, True, None)",
        ("norm_keeps_its_statistics",),
    ),
    Mutant(
        "batch_norm_multiplies_by_a_reciprocal",
        _NORMALIZE,
        "(x - centre) / deviation",
        "(x - centre) * (1 / deviation)",
        ("batch_norm_is_its_formula",),
    ),
]

"""Mutants of the scalar primitives, and of the conversions to and from half precision."""

from cellfold_laws.mutants import Mutant

_TABLE = "cellfold/ir/primitives.py"
_LOWERING = "cellfold/backend/elements.py"
_HALVES = "cellfold/ir/scalar/halves.py"
_FUNCTIONS = "cellfold/ir/scalar/functions.py"
_MEANING = ("primitive_gives_its_meaning",)
_CONVERSION = ("conversion_rounds_once",)

MUTANTS = [
    Mutant("rint_takes_ties_away_from_zero", _TABLE, '"llvm.roundeven"', '"llvm.round"', _MEANING),
    Mutant("nan_is_not_unequal", _TABLE, '"fcmp une"', '"fcmp one"', _MEANING),
    Mutant("signed_integers_divide_as_unsigned", _TABLE, '"?div"', '"udiv"', _MEANING),
    Mutant("xor_is_or", _TABLE, '"", "xor")', '"", "or")', (*_MEANING, "elementwise_bits")),
    Mutant(
        "arithmetic_keeps_a_nan_payload",
        _LOWERING,
        "raw=is_float(result.dtype) and is_float(operands[0].dtype)",
        "raw=False",
        _MEANING,
    ),
    Mutant(
        "leftover_lanes_keep_a_nan_payload",
        _LOWERING,
        "if not x.raw:",
        "if not x.raw or self.lanes == 1:",
        _MEANING,
    ),
    Mutant(
        "a_long_shift_leaves_one_bit",
        _LOWERING,
        "return self._select(within, shifted, self._literal(0, x.dtype))",
        "return shifted",
        _MEANING,
    ),
    Mutant(
        "a_quotient_by_zero_is_the_dividend",
        _LOWERING,
        'special, self._binary("multiply", x, y), usual',
        'self._binary("less", y, zero), self._select(special, self._binary("multiply", x, y), '
        "usual), usual",
        _MEANING,
    ),
    Mutant(
        "nan_converts_to_the_lowest_integer",
        _LOWERING,
        "(self._is_nan(x), 0)",
        "(self._is_nan(x), lowest)",
        (*_MEANING, *_CONVERSION),
    ),
    Mutant(
        "one_float_converts_wrongly",
        _LOWERING,
        "(self._is_nan(x), 0),",
        '(self._is_nan(x), 0), (self._binary("equal", x, self._literal("77.5", x.dtype)), 78),',
        _MEANING,
    ),
    Mutant(
        "one_sum_is_wrong",
        _FUNCTIONS,
        'add = _primitive("add")',
        'add = _function("add", "numbers", lambda x, y: where(x == 99, x, _node("add", x, y)))',
        ("elementwise_bits",),
    ),
    Mutant(
        "fma_rounds_its_product",
        _FUNCTIONS,
        'fma = _primitive("fma")',
        'fma = _function("fma", "floats", lambda x, y, z: x * y + z)',
        ("elementwise_bits",),
    ),
    Mutant(
        "bfloat16_is_cut_not_rounded", _HALVES, "shift_to_even(bits, 16)", "bits >> 16", _CONVERSION
    ),
    Mutant("float16_has_no_infinity", _HALVES, "size >= 0x7C00", "size > 0x7C00", _CONVERSION),
    Mutant("float64_rounds_twice_to_a_half", _HALVES, "toward_zero | 1", "bits", _CONVERSION),
    Mutant("int64_forgets_its_low_bits", _HALVES, "| 0x800, x)", "| 0, x)", _CONVERSION),
]

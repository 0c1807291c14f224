"""The functions of elements whose every bit is defined, under NumPy's names.

Each takes scalars and Python numbers. On float16 and bfloat16, each one widens, computes in
float32 and rounds, as NumPy does.
"""

import math
from collections.abc import Callable
from typing import Any

from cellfold.base.arguments import is_number
from cellfold.base.errors import CellfoldError, DTypeMismatch
from cellfold.ir.expression import HALVES, WIDTHS, is_float, is_integer, is_signed
from cellfold.ir.primitives import COMPARISONS, KINDS, PRIMITIVES
from cellfold.ir.scalar import halves
from cellfold.ir.scalar.operands import bitcast, constant, dtype_name, unify, weakened, where
from cellfold.ir.scalar.value import METHODS, Scalar

Function = Callable[..., Scalar]


def convert(x: Scalar, dtype: Any) -> Scalar:
    """The value in another dtype, rounded once."""
    name = dtype_name(dtype)
    if x.dtype == name:
        return weakened(x, False)
    if x.dtype in HALVES:
        wide = halves.widen(x)
        return where(wide != wide, math.nan, wide) if name == "float32" else convert(wide, name)
    if name not in HALVES:
        return Scalar("convert", name, (x,))
    x = weakened(x, False)
    if is_integer(x.dtype) and WIDTHS[x.dtype] == 64:
        x = halves.sticky_float64(x)
    wide = x if x.dtype == "float32" else halves.round_to_odd(convert(x, "float64"))
    return halves.narrow(wide, name)


def _function(name: str, takes: str, body: Function) -> Function:
    """Give `body` operands of one dtype, of the right kind and never of half precision."""

    def function(*values: Any) -> Scalar:
        operands = unify(name, *values)
        dtype, weak = operands[0].dtype, operands[0].weak
        if weak and takes == "floats":
            dtype, operands = "float64", tuple(convert(x, "float64") for x in operands)
        if not KINDS[takes](dtype):
            raise DTypeMismatch(name, [dtype], f"{name} takes {takes}; convert with astype")
        if dtype in HALVES:
            result = body(*map(halves.widen, operands))
            return result if result.dtype == "bool" else halves.narrow(result, dtype)
        result = body(*(weakened(x, False) if weak else x for x in operands))
        return weakened(result) if weak and result.dtype != "bool" else result

    function.__name__ = name
    return function


def _node(primitive: str, *operands: Scalar) -> Scalar:
    return Scalar(primitive, "bool" if primitive in COMPARISONS else operands[0].dtype, operands)


def _primitive(name: str, primitive: str = "", takes: str = "") -> Function:
    row = PRIMITIVES[primitive or name]
    return _function(name, takes or row.takes, lambda *operands: _node(row.name, *operands))


def _rounding(name: str) -> Function:
    return _function(name, "numbers", lambda x: _node(name, x) if is_float(x.dtype) else x)


def _inverted(x: Scalar) -> Scalar:
    return x ^ (
        True if x.dtype == "bool" else -1 if is_signed(x.dtype) else 2 ** WIDTHS[x.dtype] - 1
    )


def _sign_bit(x: Scalar) -> Scalar:
    return x.view(f"int{WIDTHS[x.dtype]}") < 0


def _copy_sign(x: Scalar, sign: Scalar) -> Scalar:
    return where(_sign_bit(sign), -abs(x), abs(x))


def _sign(x: Scalar) -> Scalar:
    one = constant(1, x.dtype)
    return where(x > 0, one, where(x < 0, -one, abs(x)))


def _divide_to_floor(x: Scalar, y: Scalar) -> tuple[Scalar, Scalar]:
    """Python's `divmod`, with NumPy's answers for a divisor of zero."""
    rest = fmod(x, y)
    overshot = (rest != 0) & ((y < 0) != (rest < 0))
    modulus = where(overshot, rest + y, rest)
    if is_integer(x.dtype):
        return _node("quotient", x, y) - overshot.astype(x.dtype), modulus
    zero = constant(0, x.dtype)
    rough = (x - rest) / y - overshot.astype(x.dtype)
    whole = where(rough - floor(rough) > 0.5, floor(rough) + 1, floor(rough))
    quotient = where(y == 0, x / y, where(rough == 0, _copy_sign(zero, x / y), whole))
    return quotient, where(rest == 0, _copy_sign(zero, y), modulus)


def clip(x: Scalar, low: Any, high: Any) -> Scalar:
    raised = x if low is None else maximum(x, low)
    return raised if high is None else minimum(raised, high)


def power(x: Any, exponent: Any) -> Scalar:
    """Only the powers that take one rounding, or none."""
    if isinstance(x, Scalar) and is_number(exponent):
        if is_integer(x.dtype) and isinstance(exponent, int) and exponent >= 0:
            result = x * 0 + 1
            for digit in f"{exponent:b}":
                result = result * result * x if digit == "1" else result * result
            return result
        if exponent in (2, 1, 0.5, -1):
            return {2: square, 1: positive, 0.5: sqrt, -1: reciprocal}[exponent](x)
    raise CellfoldError(
        "trace",
        "** is exact only for 2, 1, 0.5 and -1, and on integers for a constant that is not "
        "negative; write out the products, or use cf.apply with opaque=True",
    )


add = _primitive("add")
subtract = _primitive("subtract")
multiply = _primitive("multiply")
divide = _primitive("divide")
negative = _primitive("negative")
absolute = _primitive("absolute")
sqrt = _primitive("sqrt")
fma = _primitive("fma")
fmod = _primitive("fmod")
maximum = _primitive("maximum")
minimum = _primitive("minimum")
equal = _primitive("equal")
not_equal = _primitive("not_equal")
less = _primitive("less")
less_equal = _primitive("less_equal")
greater = _function("greater", "anything", lambda x, y: less(y, x))
greater_equal = _function("greater_equal", "anything", lambda x, y: less_equal(y, x))
bitwise_and = _primitive("bitwise_and", "and")
bitwise_or = _primitive("bitwise_or", "or")
bitwise_xor = _primitive("bitwise_xor", "xor")
invert = _function("invert", "integers and bools", _inverted)
floor, ceil, trunc, rint = map(_rounding, ("floor", "ceil", "trunc", "rint"))
positive = _function("positive", "numbers", lambda x: x)
square = _function("square", "numbers", lambda x: x * x)
reciprocal = _function("reciprocal", "floats", lambda x: 1 / x)

UFUNCS: dict[str, Function] = {
    function.__name__: function
    for function in (
        *(add, subtract, multiply, divide, negative, positive, absolute, sqrt, square, reciprocal),
        *(power, fmod, maximum, minimum, floor, ceil, trunc, rint, where, clip),
        *(equal, not_equal, less, less_equal, greater, greater_equal),
        *(bitwise_and, bitwise_or, bitwise_xor, invert),
        _primitive("left_shift", "shift_left"),
        _primitive("right_shift", "shift_right"),
        _primitive("logical_and", "and", "bools"),
        _primitive("logical_or", "or", "bools"),
        _primitive("logical_xor", "xor", "bools"),
        _primitive("fabs", "absolute", "floats"),
        _function("logical_not", "bools", _inverted),
        _function("floor_divide", "numbers", lambda x, y: _divide_to_floor(x, y)[0]),
        _function("remainder", "numbers", lambda x, y: _divide_to_floor(x, y)[1]),
        _function("sign", "numbers", _sign),
        _function("signbit", "floats", _sign_bit),
        _function("copysign", "floats", _copy_sign),
        _function("isnan", "anything", lambda x: x != x),
        _function("isinf", "floats", lambda x: abs(x) == math.inf),
        _function("isfinite", "floats", lambda x: abs(x) < math.inf),
    )
}
"""What a traced function may call from NumPy."""

METHODS.update(UFUNCS, astype=convert, view=bitcast)

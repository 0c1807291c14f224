"""The elementary functions, and the activations that are made of them."""

from cellfold.base import dtypes
from cellfold_laws.catalogue.row import Row
from cellfold_laws.generators.calls import Call, Pick, plain
from cellfold_spec.shapes import Shape

_SINGLES = (dtypes.FLOAT32, *dtypes.HALVES)
_FUNCTION = ("function_is_its_sequence", "function_error_is_bounded")
_ROUNDED = "function_is_correctly_rounded"
_ACTIVATION = "activation_is_its_formula"


def _unary(name: str, summary: str, *laws: str) -> Row:
    return Row(name, lambda _, shape: plain(name, shape), _SINGLES, summary, laws=laws)


def _gelu(pick: Pick, shape: Shape) -> Call:
    return plain(
        "gelu", shape, approximate="sigmoid" if pick.strays() else pick.among(["none", "tanh"])
    )


def _pow(pick: Pick, shape: Shape) -> Call:
    return plain("pow", shape, pick.operand(shape[pick.among([0, 1]) :]))


ROWS = [
    _unary("exp", "The exponential", *_FUNCTION, "exp_*"),
    _unary("tanh", "The hyperbolic tangent", *_FUNCTION, "tanh_and_erf_*"),
    _unary("erf", "The error function", *_FUNCTION, "tanh_and_erf_*"),
    _unary("log", "The natural logarithm, correctly rounded", _ROUNDED),
    _unary("log2", "The logarithm to base 2, correctly rounded", _ROUNDED),
    _unary("log1p", "`log(1 + t)`, correctly rounded", _ROUNDED),
    _unary("exp2", "`2 ** t`, correctly rounded", _ROUNDED),
    _unary("expm1", "`exp(t) - 1`, correctly rounded", _ROUNDED),
    _unary("sin", "The sine of radians, correctly rounded", _ROUNDED),
    _unary("cos", "The cosine of radians, correctly rounded", _ROUNDED),
    Row("pow", _pow, _SINGLES, "`a ** b`, with the special values of C's `pow`", laws=["pow_*"]),
    _unary(
        "sigmoid",
        "With `e = exp(-abs(t))`: `e / (1 + e)` below 0, else `1 / (1 + e)`",
        _ACTIVATION,
        "sigmoid_*",
    ),
    _unary("silu", "`t * sigmoid(t)`", _ACTIVATION, "silu_and_gelu_*"),
    Row(
        "gelu",
        _gelu,
        _SINGLES,
        '`(t * 0.5) * (1 + erf(t * 0.70710677))`. With `approximate="tanh"`: '
        "`(t * 0.5) * (1 + tanh((t + t * t * t * 0.044715) * 0.7978846))`",
        laws=[_ACTIVATION, "silu_and_gelu_*"],
    ),
]

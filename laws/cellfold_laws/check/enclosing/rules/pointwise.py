"""Arithmetic, functions, comparisons, selection and conversions, element by element."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from cellfold_laws.check.enclosing.calls import Call, limits_of, rule
from cellfold_laws.check.enclosing.enclosed import NoRule
from cellfold_laws.check.enclosing.memory import values_of
from cellfold_spec.enclosures import choices, elementwise, functions, integers, rounding, softmax
from cellfold_spec.enclosures.intervals import Enclosure, anything, exactly, hull, widened

#: Up to this, a whole power may be repeated multiplication. It may always be `exp(y * log(x))`.
_SMALL_POWER = 16


def times(call: Call, x: Enclosure, name: str) -> Enclosure:
    """Multiplied by a number argument, such as `alpha`."""
    return x if call.get(name, 1) == 1 else elementwise.multiply(x, call.real(name), call.how)


@rule("add sub rsub")
def _add(call: Call) -> Enclosure:
    plain = call.name == "sub" and call["alpha"] == 1 and isinstance(call["other"], torch.Tensor)
    if plain and (axes := call.memory.axes_of_maximum(call["other"], call["self"])):
        return softmax.below_maximum(call.real("self"), axes, call.how)
    first, second = ("other", "self") if call.name == "rsub" else ("self", "other")
    combine = elementwise.add if call.name == "add" else elementwise.subtract
    return combine(call.real(first), times(call, call.real(second), "alpha"), call.how)


def _factors(call: Call) -> tuple[Enclosure, Enclosure]:
    """An expanded operand is given without its repeats, so that it shows as a scale."""

    def once(value: Any) -> Any:
        if not isinstance(value, torch.Tensor) or 0 not in value.stride():
            return value
        return value[tuple(slice(None) if stride else slice(1) for stride in value.stride())]

    return call.converted(once(call["self"])), call.converted(once(call["other"]))


@rule("mul")
def _multiply(call: Call) -> Enclosure:
    if call["self"] is call["other"]:
        return elementwise.square(call.real("self"), call.how)
    return elementwise.multiply(*_factors(call), call.how)


@rule("div floor_divide")
def _divide(call: Call) -> Enclosure:
    result = elementwise.divide(*_factors(call), call.how)
    mode = call.get("rounding_mode", "floor" if call.name == "floor_divide" else None)
    return functions.stepped(result, getattr(np, mode)) if mode else result


@rule("remainder fmod")
def _remainder(call: Call) -> Enclosure:
    a, b, how = call.real("self"), call.real("other"), call.how
    whole = np.floor if call.name == "remainder" else np.trunc
    quotient = functions.stepped(elementwise.divide(a, b, how), whole)
    result = elementwise.subtract(a, elementwise.multiply(quotient, b, how), how)
    return anything(result, np.isinf(b.low) | np.isinf(b.high))


rule("neg")(lambda call: elementwise.negative(call.real("self")))
rule("abs")(lambda call: elementwise.absolute(call.real("self")))
rule("reciprocal")(lambda call: elementwise.reciprocal(call.real("self"), call.how))
rule("exp")(lambda call: functions.exp(call.real("self"), call.how))
rule("exp2")(lambda call: functions.exp(call.real("self"), call.how, np.exp2))
rule("cosh")(lambda call: functions.cosh(call.real("self"), call.how))
rule("sigmoid")(lambda call: functions.sigmoid(call.real("self"), call.how))
rule("sin cos")(lambda call: functions.wave(call.real("self"), call.how, getattr(np, call.name)))
rule("floor ceil trunc")(lambda call: functions.stepped(call.real("self"), getattr(np, call.name)))


@rule(" ".join(functions.MONOTONE))
def _monotone(call: Call) -> Enclosure:
    return functions.monotone(call.name, call.real("self"), call.how)


@rule("tan")
def _tan(call: Call) -> Enclosure:
    sine, cosine = (functions.wave(call.real("self"), call.how, it) for it in (np.sin, np.cos))
    return elementwise.divide(sine, cosine, call.how)


@rule("round")
def _round(call: Call) -> Enclosure:
    if not call.get("decimals"):
        return functions.stepped(call.real("self"), np.rint)
    scale = call.converted(10.0 ** call["decimals"])
    whole = functions.stepped(elementwise.multiply(call.real("self"), scale, call.how), np.rint)
    return elementwise.divide(whole, scale, call.how)


@rule("sign sgn")
def _sign(call: Call) -> Enclosure:
    """Libraries differ on whether the sign of NaN is 0."""
    x = call.real("self")
    result = functions.stepped(x, np.sign)
    return choices.where(choices.is_nan(x), hull(result, exactly(0.0)), result)


@rule("pow")
def _power(call: Call) -> Enclosure:
    x, exponent, how = call.real("self"), call["exponent"], call.how
    if not isinstance(exponent, torch.Tensor):
        if abs(exponent) == 0.5:
            root = functions.monotone("sqrt" if exponent > 0 else "rsqrt", x, how)
            return anything(root, x.low == -np.inf)
        if abs(exponent) <= _SMALL_POWER and exponent == int(exponent):
            product = functions.whole_power(x, int(exponent), how)
            if -1 <= exponent <= 2:
                return product
            return hull(product, functions.evaluated(product, how))
    return functions.power(x, call.real("exponent"), how)


_COMPARISONS: dict[str, Callable[[Enclosure, Enclosure], Enclosure]] = {
    "lt": choices.less,
    "le": choices.less_or_equal,
    "gt": lambda a, b: choices.less(b, a),
    "ge": lambda a, b: choices.less_or_equal(b, a),
    "eq": choices.equal,
    "ne": lambda a, b: choices.opposite(choices.equal(a, b)),
}


@rule(" ".join(_COMPARISONS))
def _compare(call: Call) -> Any:
    call.dtype = torch.result_type(call["self"], call["other"])
    if call["self"] is call["other"] and call.name in ("eq", "ne"):
        nan = choices.is_nan(call.read("self"))
        return nan if call.name == "ne" else choices.opposite(nan)
    return _COMPARISONS[call.name](call.copied(call["self"]), call.copied(call["other"]))


@rule(
    "logical_and logical_or logical_xor logical_not bitwise_and bitwise_or bitwise_xor bitwise_not"
)
def _logic(call: Call) -> Enclosure:
    if call.dtype != torch.bool:
        least, most = limits_of(call.dtype)
        doubt = functools.reduce(
            operator.or_, (~call.copied(it).known for it in call.arguments.values())
        )
        own = values_of(call.result)
        return Enclosure(np.where(doubt, least, own), np.where(doubt, most, own))
    a, *rest = (choices.is_nonzero(call.copied(it)) for it in call.arguments.values())
    if call.name.endswith("not"):
        return choices.opposite(a)
    if call.name.endswith("xor"):
        return choices.opposite(choices.equal(a, *rest))
    return (choices.both if call.name.endswith("and") else choices.either)(a, *rest)


rule("isnan")(lambda call: choices.is_nan(call.read("self")))


@rule("signbit")
def _sign_bit(call: Call) -> Enclosure:
    x = call.read("self")
    return choices.truth((x.high < 0) & ~x.nan, (x.low <= 0) | x.nan)


@rule("where")
def _where(call: Call) -> Enclosure:
    return choices.where(
        call.read("condition"), call.copied(call["self"]), call.copied(call["other"])
    )


@rule("masked_fill")
def _masked_fill(call: Call) -> Enclosure:
    return choices.where(call.read("mask"), call.copied(call["value"]), call.read("self"))


@rule("hardshrink_backward softshrink_backward")
def _shrink_gradient(call: Call) -> Enclosure:
    shrunk = choices.less_or_equal(elementwise.absolute(call.real("self")), call.real("lambd"))
    gradient = call.converted(next(iter(call.arguments.values())))
    return choices.where(shrunk, exactly(0.0), gradient)


@rule("maximum minimum fmax fmin")
def extreme_of_two(call: Call) -> Enclosure:
    extreme = choices.extreme_number if call.name.startswith("f") else choices.extreme
    pick = np.maximum if "max" in call.name else np.minimum
    return extreme(call.copied(call["self"]), call.copied(call["other"]), pick)


@rule("clamp clamp_min clamp_max hardtanh relu")
def _clamp(call: Call) -> Enclosure:
    result = call.copied(call["self"])
    least = 0 if call.name == "relu" else call.get("min", call.get("min_val"))
    for bound, pick in ((least, np.maximum), (call.get("max", call.get("max_val")), np.minimum)):
        if bound is not None:
            result = choices.extreme(result, call.copied(bound), pick)
    return result


@rule("_to_copy clone copy lift_fresh_copy")
def _convert(call: Call) -> Enclosure:
    source = call.get("src", call["self"])
    x = call.memory.read(source)
    if call.dtype.is_floating_point:
        if call.dtype.itemsize == 1:
            return _to_eight_bits(integers.as_reals(x), call.dtype)
        if call.within == call.dtype and not x.integral:  # Each step has rounded already.
            return rounding.perturbed(x, 0.0, call.how)
        return call.converted(source)
    if call.dtype == torch.bool:
        return choices.is_nonzero(x)
    if call.name != "copy" and (choice := call.memory.choice(source)):
        call.memory.choose(call.result, choice)
    return x if x.integral else integers.from_reals(x, *limits_of(call.dtype))


def _to_eight_bits(x: Enclosure, dtype: Any) -> Enclosure:
    """Rounded to nearest. These formats differ on what becomes of a number that is too large."""
    low, high = (values_of(torch.tensor(np.array(end)).float().to(dtype)) for end in x.ends)
    too_large = np.maximum(-x.low, x.high) > torch.finfo(dtype).max
    return anything(Enclosure(low, high, x.nan), too_large)


@rule("full full_like new_full scalar_tensor fill")
def _fill(call: Call) -> Enclosure | None:
    value = call.get("fill_value", call.get("s", call.get("value")))
    if call.dtype.is_floating_point or (
        isinstance(value, torch.Tensor) and not value.is_floating_point()
    ):
        return call.copied(value)
    if isinstance(value, torch.Tensor):
        call.known(value)
    return None


@rule("zeros zeros_like new_zeros zero ones ones_like new_ones eye _efficientzerotensor")
def _exact(call: Call) -> None:
    return None


@rule("empty empty_like new_empty empty_strided new_empty_strided empty_permuted")
def _empty(call: Call) -> None:
    call.result.zero_()


@rule("arange linspace")
def _steps(call: Call) -> Enclosure | None:
    """`start + index * step`, from either end."""
    if not call.dtype.is_floating_point:
        return None
    start, end, count = call.get("start", 0), call["end"], call.result.numel()
    if isinstance(start, torch.Tensor) or isinstance(end, torch.Tensor):
        raise NoRule("aten.linspace between tensors")
    step = call.get("step", 1) if call.name == "arange" else (end - start) / max(count - 1, 1)
    values = exactly(start + step * np.arange(count, dtype=np.float64))
    whole = start == int(start) and step == int(step)
    radius = 0.0 if whole else 2 * call.how.step_error * (abs(start) + abs(end))
    return rounding.rounded(widened(values, radius), call.how)


@rule("_local_scalar_dense equal allclose nonzero searchsorted _unique2 unique_consecutive")
def _decide(call: Call) -> None:
    """These steer what happens next, so their operands must have only one value."""
    for value in call.arguments.values():
        if isinstance(value, torch.Tensor):
            x = call.memory.read(value)
            if not (choices.is_nonzero(x) if call.name == "nonzero" else x).decided:
                what = "item()" if call.name == "_local_scalar_dense" else call.name
                raise NoRule(f"{what} of a value that rounding leaves undecided")


rule("_assert_async _assert_tensor_metadata _assert_scalar")(lambda call: None)

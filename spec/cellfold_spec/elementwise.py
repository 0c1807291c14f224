"""Elementwise operations: one function of single elements, applied at every index.

An element is a NumPy scalar, so each operator rounds once, in the element's own dtype, and
integers wrap. Whatever NaN arithmetic gives is written as the positive quiet one. `where` only
chooses, and so keeps every bit. What NumPy lacks or leaves undefined comes from `primitives`.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cellfold_spec import primitives
from cellfold_spec.arithmetic import same_bits
from cellfold_spec.cells import Array, common_dtype, require, tabulate
from cellfold_spec.constructors import full
from cellfold_spec.law import Refusal, assume, law
from cellfold_spec.layout import broadcast_to
from cellfold_spec.problems import Outcome, invalid_shape, shape_mismatch
from cellfold_spec.shapes import (
    Index,
    Shape,
    broadcast_index,
    broadcast_shape,
    compatible,
    is_valid,
    position,
)

__all__ = [
    "abs", "add", "apply", "apply_indexed", "astype", "bitwise_and", "bitwise_or", "bitwise_xor",
    "combine", "divide", "equal", "fma", "greater", "greater_equal", "invert", "less", "less_equal",
    "maximum", "minimum", "multiply", "negative", "not_equal", "sqrt", "subtract", "where",
]  # fmt: skip

Element = Any
Operand = Array | float
"""A Python number stands for a tensor of rank 0, with the dtype of the tensor beside it."""


def settled(element: Element) -> Element:
    """The element, or the positive quiet NaN in place of any other."""
    return type(element)(np.nan) if element != element else element


def _tensors(*operands: Operand) -> list[Array]:
    dtype = common_dtype(*(it for it in operands if isinstance(it, np.ndarray)))
    return [it if isinstance(it, np.ndarray) else full((), it, dtype=dtype) for it in operands]


def _broadcast(tensors: Sequence[Array]) -> list[Array]:
    shape: Shape = ()
    for tensor in tensors:
        require(compatible(shape, tensor.shape), Refusal.SHAPE_MISMATCH)
        shape = broadcast_shape(shape, tensor.shape)
    return [broadcast_to(tensor, shape) for tensor in tensors]


def called(function: Callable[..., Element], *arguments: Any) -> Element:
    """A user's function that hands an element back has done no arithmetic, so its bits stay."""
    result = function(*arguments)
    return result if any(result is argument for argument in arguments) else settled(result)


def _each(function: Callable[..., Element], *operands: Operand, users: bool = False) -> Array:
    tensors = _broadcast(_tensors(*operands))

    def cell(index: Index) -> Element:
        elements = [tensor[index] for tensor in tensors]
        return called(function, *elements) if users else settled(function(*elements))

    with np.errstate(all="ignore"):
        dtype = np.asarray(function(*(tensor.dtype.type(1) for tensor in tensors))).dtype
        return tabulate(tensors[0].shape, dtype, cell)


def apply(tensor: Array, function: Callable[[Element], Element]) -> Array:
    """`function(x)` for each element."""
    return _each(function, tensor, users=True)


def apply_indexed(tensor: Array, function: Callable[[int, Element], Element]) -> Array:
    """`function(position, x)` for each element and its row-major position. It keeps the dtype."""
    shape = tensor.shape
    with np.errstate(all="ignore"):
        dtype = np.asarray(function(0, tensor.dtype.type(1))).dtype
        require(tensor.size == 0 or dtype == tensor.dtype, Refusal.DTYPE_MISMATCH)
        return tabulate(
            shape, tensor.dtype, lambda at: called(function, position(shape, at), tensor[at])
        )


def combine(
    left: Operand, right: Operand, function: Callable[[Element, Element], Element]
) -> Array:
    """`function(x, y)` for each pair of elements, after both sides are broadcast."""
    return _each(function, left, right, users=True)


def where(condition: Array, chosen: Operand, otherwise: Operand) -> Array:
    """The element of `chosen` where the condition holds, and of `otherwise` where it does not."""
    require(condition.dtype == np.bool_, Refusal.DTYPE_MISMATCH)
    test, yes, no = _broadcast([condition, *_tensors(chosen, otherwise)])
    return tabulate(test.shape, yes.dtype, lambda index: yes[index] if test[index] else no[index])


def larger(x: Element, y: Element) -> Element:
    """NaN wins, and +0.0 is larger than -0.0."""
    if x != x or y != y:
        return x + y
    return x if x > y or (x == y and np.signbit(y)) else y


def smaller(x: Element, y: Element) -> Element:
    """NaN wins, and -0.0 is smaller than +0.0."""
    if x != x or y != y:
        return x + y
    return x if x < y or (x == y and np.signbit(x)) else y


def _word(element: Element) -> primitives.Word:
    return int(np.asarray(element).view(f"u{element.itemsize}"))


def _element(word: primitives.Word, dtype: np.dtype[Any]) -> Element:
    return np.array(word, f"u{dtype.itemsize}").view(dtype)[()]


def _converted(x: Element, dtype: np.dtype[Any]) -> Element:
    return _element(primitives.convert(_word(x), x.dtype.name, dtype.name), dtype)


def astype(tensor: Array, dtype: Any) -> Array:
    """Each element as `primitives.convert` gives it. Into its own dtype, it keeps its bits."""
    target = np.dtype(dtype)
    if tensor.dtype.name == target.name:
        return tabulate(tensor.shape, target, lambda index: tensor[index])
    return tabulate(tensor.shape, target, lambda index: _converted(tensor[index], target))


def _fused(x: Element, y: Element, z: Element) -> Element:
    """`x * y + z`, rounded once. Halves round twice: to float32, and then to their own dtype."""
    wide = np.dtype(np.float32) if x.dtype.name in primitives.HALVES else x.dtype
    words = [_word(_converted(it, wide)) for it in (x, y, z)]
    result = primitives.meaning("fma", wide.name, wide.name, words)
    return _converted(_element(result, wide), x.dtype)


def _on_bits(function: Callable[..., Element], *operands: Operand) -> Array:
    require(_tensors(*operands)[0].dtype.kind in "bi", Refusal.DTYPE_MISMATCH)
    return _each(function, *operands)


def _on_numbers(function: Callable[..., Element], *operands: Operand) -> Array:
    require(_tensors(*operands)[0].dtype.kind != "b", Refusal.DTYPE_MISMATCH)
    return _each(function, *operands)


def _on_floats(function: Callable[..., Element], *operands: Operand) -> Array:
    require(_tensors(*operands)[0].dtype.kind not in "bi", Refusal.DTYPE_MISMATCH)
    return _each(function, *operands)


add = functools.partial(_on_numbers, operator.add)
subtract = functools.partial(_on_numbers, operator.sub)
multiply = functools.partial(_on_numbers, operator.mul)
negative = functools.partial(_on_numbers, operator.neg)
abs = functools.partial(_on_numbers, operator.abs)
divide = functools.partial(_on_floats, operator.truediv)
sqrt = functools.partial(_on_floats, np.sqrt)
fma = functools.partial(_on_floats, _fused)
bitwise_and = functools.partial(_on_bits, operator.and_)
bitwise_or = functools.partial(_on_bits, operator.or_)
bitwise_xor = functools.partial(_on_bits, operator.xor)
invert = functools.partial(_on_bits, operator.invert)
maximum = functools.partial(_each, larger)
minimum = functools.partial(_each, smaller)
equal = functools.partial(_each, operator.eq)
not_equal = functools.partial(_each, operator.ne)
less = functools.partial(_each, operator.lt)
less_equal = functools.partial(_each, operator.le)
greater = functools.partial(_each, operator.gt)
greater_equal = functools.partial(_each, operator.ge)


@law
def elementwise_shape(left: Shape, right: Shape, capacity: int, outcome: Outcome) -> bool:
    """Both operands broadcast, as in NumPy."""
    assume(compatible(left, right) and is_valid(broadcast_shape(left, right), capacity))
    return outcome == broadcast_shape(left, right)


@law
def elementwise_error(left: Shape, right: Shape, capacity: int, outcome: Outcome) -> bool:
    """Shapes with no common one are a mismatch; a common one over capacity is an invalid shape."""
    if not compatible(left, right):
        return outcome == shape_mismatch("combine", left, right)
    common = broadcast_shape(left, right)
    assume(not is_valid(common, capacity))
    return outcome == invalid_shape("combine", common)


@law
def elementwise_cell(left: Shape, right: Shape, index: Index, reads: Sequence[int]) -> bool:
    """A cell takes the left operand's element, then the right's, each stretched to its index."""
    return list(reads) == [position(it, broadcast_index(it, index)) for it in (left, right)]


@law
def elementwise_bits(defined: Array, result: Array) -> bool:
    """Each operator and each function of elements gives its definition's bits."""
    return same_bits(result, defined)


@law
def elementwise_never_casts(defined: Refusal | None, refused: Refusal | None) -> bool:
    """Two dtypes, arithmetic on bools, and `/` or `sqrt` on integers are a dtype mismatch."""
    return refused == defined


@law
def indexed_map_sees_position(shape: Shape, index: Index, given: int) -> bool:
    """An indexed map is given each element's row-major position, whatever the bands."""
    return given == position(shape, index)

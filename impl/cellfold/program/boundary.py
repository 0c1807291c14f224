"""What may cross a program's boundary: tensors, constants, and tuples, lists and dicts of them."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from cellfold.base.errors import CellfoldError, DTypeMismatch, ShapeMismatch
from cellfold.engine import settings
from cellfold.ir.operations import Type
from cellfold.ir.tensor_program import TensorProgram
from cellfold.program.trees import Branch, Tree, flatten, is_plain, tuple_of, unflatten
from cellfold.tensor.tensor import Tensor, borrow, with_problem
from cellfold.tensor.traced import CompiledFunction, Traced, refusal


class Arguments(NamedTuple):
    """A call's tensors, and the tree that they sit in."""

    tree: Tree
    leaves: list[Any]

    @staticmethod
    def of(args: Sequence[Any], kwargs: Mapping[str, Any]) -> "Arguments":
        leaves: list[Any] = []
        call = tuple(args), dict(sorted(kwargs.items()))
        return Arguments(flatten(call, leaves, admit_argument), leaves)

    def types(self) -> tuple[Type, ...]:
        return tuple(map(_type_of, self.leaves))


def admit_argument(item: Any) -> None:
    if not is_plain(item):
        _refuse_function(item)
        try:
            hash(item)
        except TypeError:
            raise refusal("an argument is neither a tensor nor hashable", _kind(item)) from None


def admit_result(item: Any) -> None:
    if not is_plain(item):
        _refuse_function(item)
        raise refusal("a result is neither a tensor nor a plain constant", _kind(item))


def _refuse_function(item: Any) -> None:
    if isinstance(item, CompiledFunction):
        raise refusal("compiled function used as a value", repr(item))
    if callable(item):
        raise refusal("higher-order signature", getattr(item, "__qualname__", _kind(item)))


def _kind(item: Hashable) -> str:
    return type(item).__name__


def _type_of(leaf: Any) -> Type:
    if not isinstance(leaf, Tensor | Traced):
        if isinstance(leaf, np.ndarray) and (leaf.dtype.hasobject or leaf.dtype.names):
            raise refusal("tensor with array element type", leaf.dtype)
        leaf = borrow("trace", leaf)
    return Type(leaf.shape, leaf.dtype)


def require_match(program: TensorProgram, takes: Tree | None, given: Arguments) -> None:
    """A program holds for the shapes, dtypes and constants that it was traced with."""
    plain = Branch(tuple, (), (tuple_of(len(program.parameters)), Branch(dict, (), ())))
    if given.tree != (takes or plain):
        why = "these arguments differ from the traced ones in number, nesting or a constant"
        raise CellfoldError(program.name, why)
    for parameter, (shape, dtype) in zip(program.parameters, given.types(), strict=True):
        if shape != parameter.shape:
            raise ShapeMismatch(program.name, parameter.shape, shape, "it was traced for the first")
        if dtype != parameter.dtype:
            raise DTypeMismatch(
                program.name, [parameter.dtype, dtype], "it was traced for the first"
            )


def deliver(
    program: TensorProgram,
    gives: Tree | None,
    leaves: list[Any],
    run: Callable[[list[Any]], list[Any]],
) -> Any:
    """The results in their tree. Under sticky errors a problem fails every one of them."""
    try:
        results = run(leaves)
    except CellfoldError as problem:
        if settings.current().errors != "sticky" or not program.results:
            raise
        first = next((it for it in leaves if isinstance(it, Tensor)), None)
        cleared = Tensor(np.empty(0, np.float32), 1) if first is None else first
        results = [with_problem(cleared, problem.with_traceback(None))] * len(program.results)
    return unflatten(gives or tuple_of(len(results)), iter(results))

"""What format 2 of a case adds to a call: how the kernel is called, and what it may return."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from cellfold_laws.check.cases import Expected, KernelCall
from cellfold_laws.check.enclosing import Enclosed
from cellfold_laws.check.formats import TENSOR_DTYPES, Array
from cellfold_laws.check.invocation import Invocation, Operand, TorchDtype, mapped
from cellfold_laws.check.options import CheckError


def encode(
    call: KernelCall, expected: Expected | None, store: Callable[[Array], str]
) -> dict[str, Any]:
    if call.invocation is None:
        return {}

    def kept(array: Array) -> list[Any]:
        return [store(np.ravel(array)), array.dtype.name, array.shape]

    return {
        "dtypes": [buffer.dtype.name for buffer in call.buffers],
        "invocation": {name: _plain(value) for name, value in vars(call.invocation).items()},
        "expected": expected and {
            "names": expected.names,
            "results": [
                [each.dtype, {name: kept(np.asarray(a)) for name, a in each.arrays().items()}]
                for each in expected.results
            ],
            "bits": {profile: list(map(kept, bits)) for profile, bits in expected.bits.items()},
            "traits": sorted(expected.traits),
        },
    }  # fmt: skip


def invocation(entry: dict[str, Any], operands: int) -> Invocation | None:
    if "invocation" not in entry:
        return None
    read = Invocation(**{name: _real(value) for name, value in entry["invocation"].items()})
    numbers = [*read.state.values(), *read.written, *read.differentiated, *read.cotangents]
    mapped((read.args, read.keywords), lambda leaf: numbers.append(getattr(leaf, "number", 0)))
    named = re.fullmatch(r"\w+", read.op) and read.dtype in TENSOR_DTYPES
    if not named or len(read.names) != operands or not set(numbers) <= set(range(operands)):
        raise ValueError("a call's arguments do not fit its operands")
    return read


def expected(entry: dict[str, Any], fetch: Callable[[str, str], Array]) -> Expected:
    def array(name: str, dtype: str, shape: list[int]) -> Array:
        return fetch(name, dtype).reshape(shape)

    results = tuple(
        Enclosed.from_arrays(dtype, {name: array(*kept) for name, kept in arrays.items()})
        for dtype, arrays in entry["results"]
    )
    if len(results) != len(entry["names"]):
        raise ValueError("a result has no name")
    bits = {
        profile: tuple(array(*kept) for kept in each) for profile, each in entry["bits"].items()
    }
    return Expected(tuple(entry["names"]), results, bits, frozenset(entry["traits"]))


def _plain(value: Any) -> Any:
    """As JSON, in which an object has one key, which says what it stands for."""
    if isinstance(value, dict):
        return {"dict": [[_plain(key), _plain(part)] for key, part in value.items()]}
    if isinstance(value, list | tuple):
        parts = list(map(_plain, value))
        return parts if isinstance(value, tuple) else {"list": parts}
    if isinstance(value, Operand):
        return {"operand": value.number}
    if isinstance(value, TorchDtype):
        return {"dtype": value.name}
    if value is None or type(value) in (bool, int, float, str):
        return value
    raise CheckError(f"an argument is a {type(value).__name__}, which a case file cannot hold")


def _real(value: Any) -> Any:
    if not isinstance(value, dict):
        return tuple(map(_real, value)) if isinstance(value, list) else value
    ((kind, inner),) = value.items()
    if kind == "dtype" and inner in TENSOR_DTYPES:
        return TorchDtype(inner)
    if kind == "operand":
        return Operand(inner)
    readers: dict[str, Any] = {"dict": dict, "list": list}
    return readers[kind](_real(inner))

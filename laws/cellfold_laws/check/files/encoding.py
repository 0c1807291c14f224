"""Cases as JSON, with their buffers kept elsewhere. Case files and vectors both use this."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any, get_args

import numpy as np

from cellfold_laws.check.cases import Case, KernelCall, Node, Rule
from cellfold_laws.check.files import invocations
from cellfold_laws.check.formats import DTYPES, TENSOR_DTYPES, Array, bits_of, numpy_dtype
from cellfold_laws.check.layouts import BufferView
from cellfold_laws.check.operations_and_laws import LAWS, OPERATIONS
from cellfold_laws.check.probes.arithmetic_traits import EXPERIMENTS

#: What reading a damaged description can raise.
MALFORMED = (
    AttributeError,
    IndexError,
    KeyError,
    OverflowError,
    RecursionError,
    TypeError,
    ValueError,
)
_STEPS = ("transpose", "broadcast_to", "flip", "slice")
_MOST_CELLS = 2**26


def to_bytes(buffer: Array) -> bytes:
    return bits_of(buffer).astype(f"<u{buffer.itemsize}", copy=False).tobytes()


def from_bytes(data: bytes, dtype: str) -> Array:
    size = numpy_dtype(dtype).itemsize
    return np.frombuffer(data, f"<u{size}").astype(f"u{size}").view(numpy_dtype(dtype))


def encode(case: Case, store: Callable[[Array], str]) -> dict[str, Any]:
    """`store` keeps a buffer and returns its name. A repeated call is written once."""
    distinct = {call: i for i, call in enumerate(dict.fromkeys(case.calls))}
    calls = [
        {
            "dtype": call.dtype,
            "buffers": [store(buffer) for buffer in call.buffers],
            "operands": [asdict(view) for view in call.operands],
            "nodes": [asdict(node) for node in call.nodes],
            "out": call.out and asdict(call.out),
            **{
                name: getattr(call, name) for name in ("rule", "cells", "refill", "threads", "span")
            },
            **invocations.encode(call, case.expected.get(call), store),
        }
        for call in distinct
    ]
    order = [distinct[call] for call in case.calls]
    return {"op": case.op, "law": case.law, "trait": case.trait, "calls": calls, "order": order}


def decode(entry: dict[str, Any], fetch: Callable[[str], bytes]) -> Case:
    calls = [_call(call, fetch) for call in entry["calls"]]
    _require(bool(entry["order"]), "it has no calls")
    expected = {
        call: invocations.expected(each["expected"], lambda n, dtype: from_bytes(fetch(n), dtype))
        for call, each in zip(calls, entry["calls"], strict=True)
        if call.invocation and call.rule != "free"
    }
    op = calls[-1].invocation.op if calls[-1].invocation else _among(entry["op"], OPERATIONS)
    return Case(
        op, _among(entry["law"], LAWS), tuple(calls[i] for i in entry["order"]),
        _among(entry["trait"], ("", *EXPERIMENTS)), expected,
    )  # fmt: skip


def _call(entry: dict[str, Any], fetch: Callable[[str], bytes]) -> KernelCall:
    dtypes = entry.get("dtypes") or [_among(entry["dtype"], DTYPES)] * len(entry["buffers"])
    stored = zip(entry["buffers"], dtypes, strict=True)
    buffers = tuple(from_bytes(fetch(name), _among(kind, TENSOR_DTYPES)) for name, kind in stored)
    invocation = invocations.invocation(entry, len(entry["operands"]))
    operands = tuple(_view(view, buffers) for view in entry["operands"])
    nodes = tuple(
        Node(_among(node["op"], OPERATIONS[:-1]), tuple(node["inputs"]), dict(node["arguments"]))
        for node in entry["nodes"]
    )
    earlier = all(0 <= i < len(operands) + n for n, node in enumerate(nodes) for i in node.inputs)
    _require(bool((nodes or invocation) and operands and earlier), "an operation has no inputs")
    return KernelCall(
        buffers, operands, nodes, _among(entry["rule"], get_args(Rule)), int(entry["cells"]),
        entry["out"] and _view(entry["out"], buffers), bool(entry["refill"]),
        entry["threads"] and int(entry["threads"]), entry["span"] and tuple(entry["span"]),
        invocation,
    )  # fmt: skip


def _view(entry: dict[str, Any], buffers: tuple[Array, ...]) -> BufferView:
    steps = tuple((_among(name, _STEPS), given) for name, given in entry["steps"])
    view = BufferView(entry["buffer"], tuple(entry["parent"]), steps)
    _require(view.of(buffers[view.buffer]).size <= _MOST_CELLS, "a view is too large")
    return view


def _among(value: Any, choices: Any) -> Any:
    _require(value in choices, f"{value!r} is unknown")
    return value


def _require(condition: bool, otherwise: str) -> None:
    if not condition:
        raise ValueError(otherwise)

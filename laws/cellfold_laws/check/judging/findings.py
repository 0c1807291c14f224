"""A broken law, put into words."""

import sys
from dataclasses import dataclass

import numpy as np

from cellfold_laws.check.cases import Case, KernelCall
from cellfold_laws.check.formats import widen
from cellfold_laws.check.judging.enclosed_causes import Passing
from cellfold_laws.check.judging.faults import Fault
from cellfold_laws.check.judging.likely_causes import likely_cause
from cellfold_laws.check.judging.oracle import Oracle
from cellfold_laws.check.layouts import BufferView, row_major
from cellfold_laws.check.operations_and_laws import LAWS, PRODUCTS

_SHOWN_CELLS = 16


@dataclass
class Finding:
    """`path` and `replay` are set when the case is saved, and `expected` by an xfail."""

    op: str
    dtype: str
    law: str
    message: str
    case: Case
    profiles: tuple[str, ...]
    fault: Fault
    path: str | None = None
    replay: str | None = None
    expected: bool = False

    @property
    def id(self) -> str:
        return finding_id(self.op, self.dtype, self.law)

    @property
    def level(self) -> str:
        return LAWS[self.law].level

    @property
    def call(self) -> KernelCall:
        return self.case.calls[min(self.fault.call, len(self.case.calls) - 1)]


def finding_id(op: str, dtype: str, law: str) -> str:
    return f"{op}/{dtype}/{law}"


def finding(
    case: Case, fault: Fault, oracle: Oracle, note: str = "", passing: Passing = ()
) -> Finding:
    call = case.calls[fault.call]
    lines = _inputs(call)
    if len(case.calls) > 1:
        first = " and ".join(str(view.shape) for view in case.calls[0].operands)
        threads = f" with {call.threads} thread(s)" if call.threads else ""
        reused = ", in the arrays of the call before" if call.refill else ""
        opening = f"; the first had shapes {first}" if fault.call else ""
        lines.insert(0, f"call {fault.call + 1} of {len(case.calls)}{threads}{reused}{opening}")
    lines.append(fault.text)
    if nearest := [f"{name}={value}" for name, value in passing]:
        listed = " and ".join(filter(None, [", ".join(nearest[:-1]), nearest[-1]]))
        lines.append(f"Passes with {listed}.")
    if cause := likely_cause(case, fault, passing):
        lines.append(f"Likely cause: {cause}.")
    message = "\n".join(filter(None, [*lines, note]))
    return Finding(case.op, case.dtype, fault.law, message, case, tuple(oracle.profiles), fault)


def _inputs(call: KernelCall) -> list[str]:
    product = len(call.nodes) == 1 and call.nodes[0].op in PRODUCTS
    count = len(call.operands)
    names = ["a", "b", "bias"][:count] if product else [f"x{i}" for i in range(count)]
    lines = []
    if call.invocation:
        names = list(call.invocation.names)
        sizes = ", ".join(f"{name}={value}" for name, value in call.invocation.sizes.items())
        lines += [sizes] * bool(sizes)
    for name, view, values in zip(names, call.operands, call.values(), strict=True):
        line = f"{name}: {values.dtype.name} {_placed(view)}"
        if call.invocation and values.size > 1 and (values == values.flat[0]).all():
            line += f", all {values.flat[0]}"
        elif call.invocation and values.size > _SHOWN_CELLS:
            line += f", from {np.nanmin(widen(values)):.6g} to {np.nanmax(widen(values)):.6g}"
            line += " and NaN" * bool(np.isnan(widen(values)).any())
        elif 0 < values.size <= _SHOWN_CELLS:
            shown = values if values.dtype.kind != "V" else widen(values)
            text = np.array2string(shown, sys.maxsize, separator=", ", formatter={"all": str})
            line += f" = {' '.join(text.split())}"
        lines.append(line)
    buffers = [view.buffer for view in call.operands]
    if together := [n for n, b in zip(names, buffers, strict=True) if buffers.count(b) > 1]:
        lines.append(f"{together[0]} and {together[1]} are views of one buffer")
    if call.out is not None:
        shared = [
            n for n, v in zip(names, call.operands, strict=True) if v.buffer == call.out.buffer
        ]
        place = "".join(f", in the memory of {name}" for name in shared[:1])
        lines.append(f"out: {call.dtype} {_placed(call.out)}{place}")
    for node in call.nodes if not product or call.nodes[0].arguments else ():
        given = [names[i] for i in node.inputs] + [f"{k}={v!r}" for k, v in node.arguments.items()]
        names.append(f"y{len(names) - count}")
        lines.append(f"{names[-1]} = {node.op}({', '.join(given)})")
    return lines


def _placed(view: BufferView) -> str:
    shape, strides, offset = view.geometry
    unusual = f", strides {strides}" if strides != row_major(shape) else ""
    return f"{shape}{unusual}" + (f", offset {offset}" if offset else "")

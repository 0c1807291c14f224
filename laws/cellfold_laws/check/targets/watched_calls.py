"""Makes calls of a target and watches what they touch. This runs in the child process.

No expected value is ever in this process, so a target cannot find one.
"""

import os
import re
import sys
import sysconfig
import time
import traceback
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from cellfold_laws.check import libraries
from cellfold_laws.check.cases import KernelCall, Reply, Status, one_line
from cellfold_laws.check.formats import Array, differing_bits, narrow
from cellfold_laws.check.layouts import BufferView, poison
from cellfold_laws.check.operations_and_laws import (
    ARITHMETIC,
    OPERATIONS,
    PRODUCTS,
    REDUCTIONS,
    REFERENCED,
)
from cellfold_laws.check.options import CheckError, Options
from cellfold_laws.check.targets import blas, function, invoked
from cellfold_laws.check.targets.function_state import Shipment
from cellfold_laws.check.targets.target import Abilities

#: A target's name, one sent from Python, or after a fork the function itself.
Source = str | Shipment | Callable[..., Any]

_INSTALLED = (sysconfig.get_path("purelib"), sysconfig.get_path("stdlib"))


class Host:
    def __init__(self, source: Source, options: Options) -> None:
        self.switched = False
        if isinstance(source, Shipment):
            source = source.unpack()
        place, _, name = source.rpartition(":") if isinstance(source, str) else ("", "", "")
        self.operands: Callable[..., list[Any]]
        self.compute: Callable[..., Any]
        #: Makes the calls that have a reference.
        self.invoke: Callable[..., list[Any]]
        is_a_symbol = re.search(r"\.(so(\.\d+)*|dylib|dll)$", place)
        if options.reference is not None:
            if isinstance(source, str) and (is_a_symbol or not place):
                raise CheckError("--reference goes with a function or module: FILE.py:NAME")
            self._load_invoked(function.find(place, name) if place else source, options)
        elif isinstance(source, str) and not place:
            self._load_library(source, options)
        elif is_a_symbol:
            self._load_symbol(place, name, options)
        else:
            self._load_function(function.find(place, name) if place else source, options)
        self.earlier: deque[tuple[Any, Array]] = deque(maxlen=64)
        self.held: tuple[list[Any], list[Any]] | None = None

    def _load_library(self, name: str, options: Options) -> None:
        if name.endswith(".py") or "/" in name:
            raise CheckError(f"name the function too, as in {name}:matmul")
        arrays = self.arrays = libraries.load(name, options.device)
        if options.out_arg and not arrays.takes_out:
            raise CheckError(f"--out-arg: the operations of {name} have no out")
        try:
            arrays.try_device()
        except Exception as error:
            raise CheckError(f"it cannot compute here: {describe(error)}; see --device") from None
        ops = arrays.operations()
        if options.out_arg:
            ops = tuple(op for op in ops if op in (*PRODUCTS, *REDUCTIONS, *ARITHMETIC))
        wanted = [dtype for dtype in options.dtype or arrays.dtypes if dtype in arrays.dtypes]
        unfit = {dtype: why for dtype in wanted if (why := self._cannot_hold(dtype))}
        if unfit and (options.dtype or len(unfit) == len(wanted)):
            raise CheckError("{}: {}; see --dtype and --device".format(*next(iter(unfit.items()))))
        self.operands, self.compute = arrays.operands, arrays.compute
        self.invoke = invoked.of_a_library(arrays, name)
        self.abilities = Abilities(
            ops, tuple(dtype for dtype in arrays.dtypes if dtype not in unfit), arrays.families,
            library=True, strided=arrays.mutable, share=arrays.share,
            versions={name: arrays.version},
        )  # fmt: skip

    def _cannot_hold(self, dtype: str) -> str | None:
        """Why numbers do not come back from the library as they went in."""
        numbers = narrow(np.array([1, -3]), dtype)
        self._switch_jax(numbers.itemsize == 8)
        try:
            call = KernelCall((numbers,), (BufferView(0, numbers.shape),), (), "exact")
            back = self.arrays.export(*self.arrays.operands([self.arrays.adopt(numbers)], call))
        except Exception as error:
            return f"its arrays cannot be made or read: {describe(error)}"
        return None if back.dtype == numbers.dtype else f"its arrays become {back.dtype}"

    def _switch_jax(self, wide: bool) -> None:
        """JAX cuts 64-bit numbers to 32 unless told, whoever imports it and whenever."""
        jax = sys.modules.get("jax")
        if wide != self.switched and (self.switched or not (jax and jax.config.jax_enable_x64)):
            self.switched = wide
            os.environ["JAX_ENABLE_X64"] = str(wide)
            if jax:
                jax.config.update("jax_enable_x64", wide)

    def _load_symbol(self, library: str, symbol: str, options: Options) -> None:
        gemm = blas.Gemm(library, symbol, options.dtype)
        self.arrays = libraries.load("numpy", options.device)
        self.operands, self.compute = self.arrays.operands, gemm
        self.abilities = Abilities(PRODUCTS, (gemm.dtype,), blas.FAMILIES, blas=True)

    def _load_function(self, found: Any, options: Options) -> None:
        ops = options.op or ("matmul",)
        if len(ops) > 1 or "chain" in ops:
            raise CheckError("a function is one operation; name it with --op")
        if ops[0] in REFERENCED:
            raise CheckError(f"--op {ops[0]} is for libraries; give a function its --reference")
        if options.out_arg and ops[0] == "matmul_grads":
            raise CheckError("--out-arg cannot go with matmul_grads, which has two results")
        function.require_signature(found, ops[0], options)
        arrays = self.arrays = libraries.load(options.arrays, options.device)
        self.operands = arrays.operands if arrays.mutable else function.host_views(arrays)
        self.compute = function.caller(found, ops[0], options)
        self.abilities = Abilities(
            OPERATIONS, families=arrays.families if arrays.mutable else ("contiguous",),
            versions={options.arrays: arrays.version},
        )  # fmt: skip

    def _load_invoked(self, found: Any, options: Options) -> None:
        self.invoke = invoked.Invoked(found, options)
        if invoked.is_module(found) and options.arrays != "torch":
            raise CheckError(f"a module takes PyTorch's tensors, not --arrays {options.arrays}")
        arrays = self.arrays = libraries.load(options.arrays, options.device)
        self.abilities = Abilities(
            (), families=arrays.families, strided=arrays.mutable, module=invoked.is_module(found),
            versions={options.arrays: arrays.version},
        )  # fmt: skip

    def call(self, call: KernelCall, first: bool) -> Reply:
        """`first` says that the call opens a case."""
        if first:
            self.earlier.clear()
        dtypes = {buffer.dtype.name for buffer in call.buffers}
        self._switch_jax("float64" in dtypes or call.dtype == "int64")
        try:
            parents, operands = self._prepare(call)
        except Exception as error:  # A library makes its own views, and may refuse to.
            return Reply(self._status(error, call), message=describe(error))
        out = None
        if call.out in call.operands:
            out = operands[call.operands.index(call.out)]
        elif call.out is not None:
            out = self.arrays.view(parents[call.out.buffer], call.out)
        self._dirty(call)
        placed = list(map(_geometry, operands))
        start = time.perf_counter()
        try:
            natives = (self.invoke if call.invocation else self._results)(call, operands, out)
            reply = Reply("ok", tuple(self._snapshot(native) for native in natives))
        except BaseException as error:
            natives, reply = [], Reply(self._status(error, call), message=describe(error))
        try:
            self.arrays.synchronize()
        except Exception as error:
            reply = Reply("crashed", message=describe(error))
        reply.seconds = time.perf_counter() - start
        if reply.status != "crashed":
            reply.damage = self._damage(call, parents)
            if placed != list(map(_geometry, operands)):
                reply.damage["inputs_untouched"] = "an operand's shape or strides were changed"
            self.earlier.extend(zip(natives, reply.results, strict=False))
        return reply

    def _results(self, call: KernelCall, operands: list[Any], out: Any) -> list[Any]:
        returned = self.compute(call, operands, out)
        returned = returned if out is None else out
        several = call.nodes[-1].op == "matmul_grads" and isinstance(returned, tuple | list)
        return list(returned) if several else [returned]

    def _prepare(self, call: KernelCall) -> tuple[list[Any], list[Any]]:
        if call.refill and self.held and self.arrays.mutable:
            parents, operands = self.held
            inputs = len(parents) - (call.out is not None)
            for parent, buffer in zip(parents[:inputs], call.buffers, strict=False):
                self.arrays.refill(parent, buffer)
            parents[inputs:] = map(self.arrays.adopt, call.buffers[inputs:])
        else:
            self.held = None
            if call.invocation and not self.arrays.mutable:
                return [], function.host_views(self.arrays)([], call)
            parents = [self.arrays.adopt(buffer) for buffer in call.buffers]
            operands = (self.arrays.operands if call.invocation else self.operands)(parents, call)
        self.held = parents, operands
        return parents, operands

    def _dirty(self, call: KernelCall) -> None:
        """Leaves junk where an allocator would look first for the result."""
        if self.arrays.mutable and 0 < call.cells <= 2**18:
            junk = np.full(call.cells, poison(call.buffers[0].dtype), call.buffers[0].dtype)
            held = [self.arrays.adopt(junk) for _ in range(7 if call.cells < 512 else 2)]
            del held

    def _snapshot(self, native: Any) -> Array:
        array = (
            np.array(None) if native is None else np.array(self.arrays.export(native), order="C")
        )
        if array.dtype.hasobject:  # Such objects cannot be sent; their type says enough.
            return np.array(type(native).__name__)
        return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))

    def _status(self, error: BaseException, call: KernelCall) -> Status:
        if self.arrays.is_device_error(error):
            return "crashed"
        if isinstance(error, CheckError) and call.invocation:
            return "misused"
        if isinstance(error, NotImplementedError | MemoryError):
            return "unsupported"
        return "refused" if isinstance(error, Exception) or call.rule == "refused" else "crashed"

    def _damage(self, call: KernelCall, parents: list[Any]) -> dict[str, str]:
        damage = {}
        written = [call.operands[i] for i in call.invocation.written] if call.invocation else []
        for i, (parent, before) in enumerate(zip(parents, call.buffers, strict=False)):
            after = self.arrays.export(parent)
            if after.tobytes() == before.tobytes():
                continue
            changed = differing_bits(after, before)
            for view in (view for view in written if view.buffer == i):
                view.of(changed)[...] = False
            if call.out is not None and i == call.out.buffer:
                call.out.of(changed)[...] = False
                law, place = "out_stays_in_bounds", "the buffer around out"
            else:
                law, place = "inputs_untouched", f"the buffer of {_operand_in(call, i)}"
            if changed.any():
                cell = int(changed.argmax())
                damage[law] = (
                    f"element {cell} of {place} was {before[cell]} and is now {after[cell]}; "
                    f"{changed.sum()} changed"
                )
        if self.arrays.mutable:
            for age, (native, then) in enumerate(reversed(self.earlier), 1):
                if self._snapshot(native).tobytes() != then.tobytes():
                    damage["results_untouched"] = f"the result of {age} call(s) before has changed"
                    self.earlier.clear()
                    break
        return damage


def _operand_in(call: KernelCall, buffer: int) -> str:
    names = zip(call.invocation.names if call.invocation else (), call.operands, strict=False)
    return next((name for name, view in names if view.buffer == buffer), f"operand {buffer + 1}")


def _geometry(array: Any) -> object:
    strides = array.stride() if hasattr(array, "stride") else getattr(array, "strides", None)
    return tuple(array.shape), strides


def describe(error: BaseException) -> str:
    """One line: the type, the start of the message, and the last place in the target's code.

    A place in the user's own files is preferred to one in a library that they call.
    """
    text = one_line(str(error))[:300]
    if isinstance(error, CheckError):
        return text
    if isinstance(error, ModuleNotFoundError):
        return f"{type(error).__name__}: {text}; install it in the environment that cellfold is in"
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [
        f for f in frames if "cellfold_laws" not in f.filename and "<frozen" not in f.filename
    ]
    theirs = [f for f in theirs if not f.filename.startswith(_INSTALLED)] or theirs
    place = f" (at {theirs[-1].filename.rpartition('/')[2]}:{theirs[-1].lineno})" if theirs else ""
    return one_line(f"{type(error).__name__}{': ' * bool(text)}{text}{place}")

"""Makes calls of a target and watches what they touch. This runs in the child process.

No expected value is ever in this process, so a target cannot find one.
"""

import pickle
import re
import sysconfig
import time
import traceback
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from cellfold_laws.check import libraries
from cellfold_laws.check.cases import Call, Reply, Status
from cellfold_laws.check.catalogue import OPERATIONS, PRODUCTS
from cellfold_laws.check.formats import Array, bits_of
from cellfold_laws.check.layouts import poison
from cellfold_laws.check.options import CheckError, Options
from cellfold_laws.check.targets import cblas, function
from cellfold_laws.check.targets.target import Abilities

#: A target's name, a pickled function, or after a fork the function itself.
Source = str | bytes | Callable[..., Any]

_INSTALLED = (sysconfig.get_path("purelib"), sysconfig.get_path("stdlib"))


class Host:
    def __init__(self, source: Source, options: Options) -> None:
        place, _, name = source.rpartition(":") if isinstance(source, str) else ("", "", "")
        self.operands: Callable[..., list[Any]]
        self.compute: Callable[..., Any]
        if isinstance(source, str) and not place:
            self._load_library(source, options)
        elif re.search(r"\.(so(\.\d+)*|dylib|dll)$", place):
            self._load_symbol(place, name, options)
        else:
            found = function.find(place, name) if place else source
            self._load_function(pickle.loads(found) if isinstance(found, bytes) else found, options)
        self.earlier: deque[tuple[Any, Array]] = deque(maxlen=64)
        self.held: tuple[list[Any], list[Any]] | None = None

    def _load_library(self, name: str, options: Options) -> None:
        if name.endswith(".py") or "/" in name:
            raise CheckError(f"name the function too, as in {name}:matmul")
        arrays = self.arrays = libraries.load(name, options.device)
        if options.out_arg and not arrays.takes_out:
            raise CheckError(f"--out-arg: the matmul of {name} has no out")
        self.operands, self.compute = arrays.operands, arrays.compute
        self.abilities = Abilities(
            ("matmul",) if options.out_arg else arrays.operations(), arrays.dtypes, arrays.families,
            library=True, share=arrays.share, versions={name: arrays.version},
        )  # fmt: skip

    def _load_symbol(self, library: str, symbol: str, options: Options) -> None:
        gemm = cblas.Gemm(library, symbol, options.dtype)
        self.arrays = libraries.load("numpy", options.device)
        self.operands, self.compute = self.arrays.operands, gemm
        self.abilities = Abilities(PRODUCTS, (gemm.dtype,), cblas.FAMILIES, blas=True)

    def _load_function(self, found: Any, options: Options) -> None:
        ops = options.op or ("matmul",)
        if len(ops) > 1 or "chain" in ops or (options.out_arg and ops[0] not in PRODUCTS):
            raise CheckError("a function is one operation, and only a product takes --out-arg")
        function.require_signature(found, ops[0], options)
        arrays = self.arrays = libraries.load(options.arrays, options.device)
        self.operands = arrays.operands if arrays.mutable else function.host_views(arrays)
        self.compute = function.caller(found)
        self.abilities = Abilities(
            OPERATIONS, families=arrays.families if arrays.mutable else ("contiguous",),
            versions={options.arrays: arrays.version},
        )  # fmt: skip

    def call(self, call: Call, first: bool) -> Reply:
        """`first` says that the call opens a case."""
        if first:
            self.earlier.clear()
        parents, operands = self._prepare(call)
        out = None if call.out is None else self.arrays.view(parents[-1], call.out)
        self._dirty(call)
        placed = list(map(_geometry, operands))
        start = time.perf_counter()
        try:
            returned = self.compute(call, operands, out)
            returned = returned if out is None else out
            several = call.nodes[-1].op == "matmul_grads" and isinstance(returned, tuple | list)
            natives = list(returned) if several else [returned]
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

    def _prepare(self, call: Call) -> tuple[list[Any], list[Any]]:
        if call.refill and self.held and self.arrays.mutable:
            parents, operands = self.held
            inputs = len(parents) - (call.out is not None)
            for parent, buffer in zip(parents[:inputs], call.buffers, strict=False):
                self.arrays.refill(parent, buffer)
            parents[inputs:] = map(self.arrays.adopt, call.buffers[inputs:])
        else:
            self.held = None
            parents = [self.arrays.adopt(buffer) for buffer in call.buffers]
            operands = self.operands(parents, call)
        self.held = parents, operands
        return parents, operands

    def _dirty(self, call: Call) -> None:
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

    def _status(self, error: BaseException, call: Call) -> Status:
        if self.arrays.is_device_error(error):
            return "crashed"
        if isinstance(error, NotImplementedError | MemoryError):
            return "unsupported"
        return "refused" if isinstance(error, Exception) or call.rule == "refused" else "crashed"

    def _damage(self, call: Call, parents: list[Any]) -> dict[str, str]:
        damage = {}
        for i, (parent, before) in enumerate(zip(parents, call.buffers, strict=True)):
            after = self.arrays.export(parent)
            if after.tobytes() == before.tobytes():
                continue
            changed = bits_of(after) != bits_of(before)
            if call.out is not None and i == call.out.buffer:
                call.out.of(changed)[...] = False
                law, place = "out_stays_in_bounds", "the buffer around out"
            else:
                law, place = "inputs_untouched", f"the buffer of operand {i + 1}"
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


def _geometry(array: Any) -> object:
    strides = array.stride() if hasattr(array, "stride") else getattr(array, "strides", None)
    return tuple(array.shape), strides


def describe(error: BaseException) -> str:
    """One line: the type, the start of the message, and the last place in the target's code.

    A place in the user's own files is preferred to one in a library that they call.
    """
    text = " ".join(str(error).split())[:300]
    if isinstance(error, ModuleNotFoundError):
        return f"{type(error).__name__}: {text}; install it in the environment that cellfold is in"
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [
        f for f in frames if "cellfold_laws" not in f.filename and "<frozen" not in f.filename
    ]
    theirs = [f for f in theirs if not f.filename.startswith(_INSTALLED)] or theirs
    place = f" (at {theirs[-1].filename.rpartition('/')[2]}:{theirs[-1].lineno})" if theirs else ""
    return f"{type(error).__name__}{': ' * bool(text)}{text}{place}"

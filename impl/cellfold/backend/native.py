"""From LLVM IR to a function that can be called, by way of the disk cache.

Every kernel has one signature, `void body(int64 *words)`, where the words are addresses and
integers. It is called without the GIL and in the default floating-point mode, and the caller's mode
is put back afterwards.
"""

import ctypes
import os
import struct
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Protocol

import numpy as np

from cellfold.backend import audit, cache, processor, progress

Kernel = Callable[[Any], None]
"""Takes the words as `bytes`, or as a ctypes array if the kernel writes to them."""


class Recipe(Hashable, Protocol):
    """Says how to make a kernel. It is small and picklable, so tasks can carry it to workers.

    Its code is cached under its source. A recipe whose source is slow to make has a method `key`
    too, which gives text that changes whenever the source would. One whose source holds a fused
    instruction that it may not use has an attribute `fused`.
    """

    def source(self) -> str:
        """LLVM IR that defines `void @body(ptr)`. Fast-math flags are never allowed in it."""


_GUARDED = """
declare void @body(ptr)
define void @entry(ptr %words) {
  %default = load i64, ptr @DEFAULT
  %callers = call i64 @swap_mode(i64 %default)
  call void @body(ptr %words) noinline
  call i64 @swap_mode(i64 %callers)
  ret void
}
define i64 @enter_default_mode() {
  %default = load i64, ptr @DEFAULT
  %callers = call i64 @swap_mode(i64 %default)
  ret i64 %callers
}
define void @restore_mode(i64 %callers) {
  call i64 @swap_mode(i64 %callers)
  ret void
}
"""
_DATA_FIELD, _word_at = object.__basicsize__, ctypes.c_size_t.from_address
_EXPORTED = ("entry", "enter_default_mode", "restore_mode")


class Library:
    """One loaded kernel, which stays loaded."""

    def __init__(self, code: bytes) -> None:
        llvm = _llvm()
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine())
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))  # Its code may be in use as Python ends.
        self.entry: Kernel = self.function("entry", None, ctypes.c_void_p)

    def function(self, name: str, returns: Any, *takes: Any) -> Any:
        return ctypes.CFUNCTYPE(returns, *takes)(self._engine.get_function_address(name))


_libraries: dict[Recipe, Library] = {}
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):  # No child may inherit LLVM in the middle of a compilation.
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


def library(recipe: Recipe) -> Library:
    """The recipe's library: from memory, from disk, or compiled now."""
    if (found := _libraries.get(recipe)) is None:
        with _lock:
            if (found := _libraries.get(recipe)) is None:
                found = _libraries[recipe] = Library(_object_code(recipe))
    return found


def kernel(recipe: Recipe) -> Kernel:
    return library(recipe).entry


def address(array: np.ndarray) -> int:
    """Where an array's first element lies: NumPy's `PyArray_DATA`, at a fifth of `ctypes.data`."""
    return _word_at(id(array) + _DATA_FIELD).value


def pack(words: Sequence[int]) -> bytes:
    """Words as a kernel takes them."""
    return struct.pack(f"{len(words)}Q", *[word % 2**64 for word in words])


def _object_code(recipe: Recipe) -> bytes:
    compiler = cache.fingerprint("backend/audit.py", "backend/native.py", "backend/processor.py")
    what = getattr(recipe, "key", recipe.source)(), getattr(recipe, "fused", None)
    key = repr((what, compiler, processor.host()))
    return cache.remember(key, lambda: _compile(recipe))


@progress.compiling()
def _compile(recipe: Recipe) -> bytes:
    llvm, machine, source = _llvm(), _target_machine(), recipe.source()
    module, guard = map(
        llvm.parse_assembly, (source, processor.mode_source(machine.triple) + _GUARDED)
    )
    for part in (module, guard):
        part.triple, part.data_layout = machine.triple, str(machine.target_data)
    module.link_in(guard)
    for symbol in (*module.functions, *module.global_variables):
        if not symbol.is_declaration and symbol.name not in _EXPORTED:
            symbol.linkage = "internal"
    module.verify()
    tuning = llvm.create_pipeline_tuning_options(speed_level=3)
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    audit.require_exact(str(module), getattr(recipe, "fused", "@llvm.fma." in source))
    return bytes(machine.emit_object(module))


def _llvm() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm


def _target_machine() -> Any:
    triple, name, features = processor.host()
    target = _llvm().Target.from_triple(triple)
    return target.create_target_machine(cpu=name, features=features, opt=3, jit=True)

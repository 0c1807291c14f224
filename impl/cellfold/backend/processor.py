"""The processor that kernels are compiled for, and its floating-point control register."""

import functools
import os
from typing import NamedTuple

from cellfold.base.errors import CellfoldError

INSTRUCTION_SETS = ("avx512", "avx2", "simd128")


class Processor(NamedTuple):
    triple: str
    name: str
    features: str


@functools.cache
def host() -> Processor:
    import llvmlite.binding as llvm

    features = llvm.get_host_cpu_features().flatten()
    return Processor(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


@functools.cache
def instruction_set() -> str:
    """Whose tiles to use. Any set's tiles run on any processor, so `CELLFOLD_TILES` may choose."""
    if chosen := os.environ.get("CELLFOLD_TILES"):
        if chosen not in INSTRUCTION_SETS:
            raise CellfoldError(
                "CELLFOLD_TILES", f"is {chosen!r}, not one of {', '.join(INSTRUCTION_SETS)}"
            )
        return chosen
    features = host().features.split(",")
    return "avx512" if "+avx512f" in features else "avx2" if "+avx2" in features else "simd128"


# `swap_mode` sets the control register and returns its old value. DEFAULT rounds to nearest even,
# keeps subnormals and traps nothing.
_X86 = """
@DEFAULT = internal constant i64 8064
declare void @llvm.x86.sse.stmxcsr(ptr)
declare void @llvm.x86.sse.ldmxcsr(ptr)
define internal i64 @swap_mode(i64 %new) {
  %slot = alloca i32
  call void @llvm.x86.sse.stmxcsr(ptr %slot)
  %old = load i32, ptr %slot
  %word = trunc i64 %new to i32
  store i32 %word, ptr %slot
  call void @llvm.x86.sse.ldmxcsr(ptr %slot)
  %result = zext i32 %old to i64
  ret i64 %result
}
"""
_ARM = """
@DEFAULT = internal constant i64 0
declare i64 @llvm.aarch64.get.fpcr()
declare void @llvm.aarch64.set.fpcr(i64)
define internal i64 @swap_mode(i64 %new) {
  %old = call i64 @llvm.aarch64.get.fpcr()
  call void @llvm.aarch64.set.fpcr(i64 %new)
  ret i64 %old
}
"""


def mode_source(triple: str) -> str:
    """LLVM IR that defines `@swap_mode` and `@DEFAULT` for a target."""
    architecture = triple.partition("-")[0]
    if architecture == "x86_64":
        return _X86
    if architecture in ("aarch64", "arm64"):
        return _ARM
    raise CellfoldError("compile", f"kernels run on x86-64 and 64-bit Arm, not on {architecture}")


def pause_source(triple: str) -> tuple[str, str]:
    """LLVM IR that declares, and that runs, the hint that a thread is waiting in a loop."""
    if triple.startswith("x86_64"):
        return "declare void @llvm.x86.sse2.pause()", "call void @llvm.x86.sse2.pause()"
    return "declare void @llvm.aarch64.hint(i32)", "call void @llvm.aarch64.hint(i32 1)"

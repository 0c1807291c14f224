"""A kernel that LLVM could round otherwise is refused as it is compiled."""

from typing import NamedTuple

import pytest

import cellfold as cf
from cellfold.backend import native


class Recipe(NamedTuple):
    instruction: str
    fused: bool = False

    def source(self):
        return f"""
        declare float @llvm.fma.f32(float, float, float)
        declare float @llvm.fmuladd.f32(float, float, float)
        define void @body(ptr %words) {{
          %x = load float, ptr %words
          %square = fmul float %x, %x
          %y = {self.instruction}
          store float %y, ptr %words
          ret void
        }}"""


FMA = "call float @llvm.fma.f32(float %x, float %x, float %square)"
FLAGS = "fast", "nnan", "ninf", "nsz", "arcp", "contract", "afn", "reassoc"


@pytest.mark.parametrize(
    "instruction",
    [
        *(f"fadd {flag} float %square, %x" for flag in FLAGS),
        FMA,
        FMA.replace("fma", "fmuladd"),
    ],
)
def test_a_licence_to_round_otherwise_is_refused(instruction):
    with pytest.raises(cf.CellfoldError, match="could round otherwise"):
        native.kernel(Recipe(instruction))


def test_what_was_asked_for_is_compiled():
    assert native.kernel(Recipe("fadd float %square, %x"))
    assert native.kernel(Recipe(FMA, fused=True))
    with pytest.raises(cf.CellfoldError, match="could round otherwise"):
        native.kernel(Recipe(FMA.replace("call", "call reassoc"), True))

"""The primitives of which every function of elements is made.

A row says which dtypes a primitive takes, and the LLVM instruction or intrinsic that it is on
floats and on integers, where `?` is `s` if they are signed and `u` if not. The back end spells out
those with none, and guards the operands on which an instruction is undefined. What each primitive
means is written separately, in `cellfold_spec.primitives`.

The operands of a primitive have one dtype, but for the condition of `where`. float16 and bfloat16
reach only the primitives in `MOVES`: their arithmetic is spelled out in float32.
"""

from collections.abc import Callable
from typing import NamedTuple

from cellfold.ir.expression import is_float, is_integer

KINDS: dict[str, Callable[[str], bool]] = {
    "floats": is_float,
    "integers": is_integer,
    "numbers": lambda dtype: dtype != "bool",
    "integers and bools": lambda dtype: not is_float(dtype),
    "bools": lambda dtype: dtype == "bool",
    "anything": lambda dtype: True,
}


class Primitive(NamedTuple):
    name: str
    arity: int
    takes: str
    on_floats: str = ""
    on_integers: str = ""


PRIMITIVES = {
    row.name: row
    for row in (
        Primitive("add", 2, "numbers", "fadd", "add"),
        Primitive("subtract", 2, "numbers", "fsub", "sub"),
        Primitive("multiply", 2, "numbers", "fmul", "mul"),
        Primitive("divide", 2, "floats", "fdiv"),
        Primitive("quotient", 2, "integers", "", "?div"),
        Primitive("fmod", 2, "numbers", "frem", "?rem"),
        Primitive("negative", 1, "numbers", "fneg"),
        Primitive("absolute", 1, "numbers", "llvm.fabs"),
        Primitive("sqrt", 1, "floats", "llvm.sqrt"),
        Primitive("fma", 3, "floats", "llvm.fma"),
        Primitive("floor", 1, "floats", "llvm.floor"),
        Primitive("ceil", 1, "floats", "llvm.ceil"),
        Primitive("trunc", 1, "floats", "llvm.trunc"),
        Primitive("rint", 1, "floats", "llvm.roundeven"),
        Primitive("maximum", 2, "anything"),
        Primitive("minimum", 2, "anything"),
        Primitive("equal", 2, "anything", "fcmp oeq", "icmp eq"),
        Primitive("not_equal", 2, "anything", "fcmp une", "icmp ne"),
        Primitive("less", 2, "anything", "fcmp olt", "icmp ?lt"),
        Primitive("less_equal", 2, "anything", "fcmp ole", "icmp ?le"),
        Primitive("and", 2, "integers and bools", "", "and"),
        Primitive("or", 2, "integers and bools", "", "or"),
        Primitive("xor", 2, "integers and bools", "", "xor"),
        Primitive("shift_left", 2, "integers"),
        Primitive("shift_right", 2, "integers"),
        Primitive("where", 3, "anything"),
        Primitive("convert", 1, "anything"),
        Primitive("bitcast", 1, "numbers"),
    )
}

COMPARISONS = ("equal", "not_equal", "less", "less_equal")
MOVES = ("input", "constant", "where", "bitcast")
"""These keep a NaN's bits. From any other primitive, a NaN is the positive quiet one."""

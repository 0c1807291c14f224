"""A function of single elements, as data.

An expression is a list of nodes, each one primitive applied to earlier nodes. The operands of a
primitive have one dtype, except where this table says otherwise. float16 and bfloat16 appear only
in `input`, `constant`, `where` and `bitcast`: their arithmetic is spelled out in float32.

| Primitive | Meaning |
|---|---|
| `input`, `constant` | Input number `word`; the value whose bits are `word` |
| `add`, `subtract`, `multiply`, `negative`, `absolute` | IEEE 754, to nearest even; integers wrap |
| `divide`, `sqrt`, `fma`, `floor`, `ceil`, `trunc`, `rint` | IEEE 754, floats only |
| `quotient` | Integer division toward zero. It wraps, and `x / 0` is 0 |
| `fmod` | The exact remainder with the dividend's sign. For integers, `x % 0` is 0 |
| `maximum`, `minimum` | NaN wins, and -0.0 is below +0.0 |
| `equal`, `not_equal`, `less`, `less_equal` | Give a bool. Only `not_equal` holds of a NaN |
| `and`, `or`, `xor` | Bitwise, on integers and bools |
| `shift_left`, `shift_right` | A count outside [0, width) shifts all out. Signs extend |
| `where` | Its second operand if the first, a bool, holds; else its third |
| `convert` | To the node's dtype: see below |
| `bitcast` | The same bits as another dtype of the same width |

`convert` rounds to nearest even into a float, wraps between integers, and is `!= 0` into a bool.
From a float to an integer it rounds toward zero and saturates, and NaN gives 0.

A float result that is NaN is the positive quiet NaN, except from the primitives in `MOVES`.
"""

from typing import NamedTuple

WIDTHS = {
    "bool": 8,
    **{f"{sign}int{width}": width for sign in ("", "u") for width in (8, 16, 32, 64)},
    **{"float16": 16, "bfloat16": 16, "float32": 32, "float64": 64},
}
"""The bits that each dtype takes in memory. Tensors have only some of these dtypes."""

HALVES = ("float16", "bfloat16")
MOVES = ("input", "constant", "where", "bitcast")
COMPARISONS = ("equal", "not_equal", "less", "less_equal")


def is_float(dtype: str) -> bool:
    return "float" in dtype


def is_integer(dtype: str) -> bool:
    return "int" in dtype


def is_signed(dtype: str) -> bool:
    return dtype.startswith("int")


class Node(NamedTuple):
    primitive: str
    dtype: str
    operands: tuple[int, ...] = ()
    word: int = 0


class Expression(NamedTuple):
    """The dtypes of the inputs, and the nodes. The last is the result, and needs all others."""

    inputs: tuple[str, ...]
    nodes: tuple[Node, ...]

    @property
    def dtype(self) -> str:
        return self.nodes[-1].dtype

    def __str__(self) -> str:
        lines = []
        for place, (primitive, dtype, operands, word) in enumerate(self.nodes):
            shown = " ".join(f"%{operand}" for operand in operands) or hex(word)
            lines.append(f"%{place}: {dtype} = {primitive} {shown}")
        return "\n".join(lines)


def identity(dtype: str) -> Expression:
    return Expression((dtype,), (Node("input", dtype),))


class Fold(NamedTuple):
    """`total = step(total, *elements)` for each position in turn, then `finish(total)`."""

    step: Expression
    finish: Expression

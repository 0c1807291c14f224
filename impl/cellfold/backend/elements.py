"""Each primitive of `ir/primitives.py` in LLVM IR, on vectors of any length.

No instruction carries a fast-math flag, so LLVM may neither fuse nor reorder them. Arithmetic
cannot tell one NaN from another, so a NaN is made canonical only where its bits could show.
"""

from collections.abc import Sequence

from cellfold.backend.writer import Register, Writer, element_type, vector_type
from cellfold.ir.expression import WIDTHS, Expression, Node, is_float, is_signed
from cellfold.ir.primitives import COMPARISONS, PRIMITIVES

_NAN = {"float32": 0x7FC00000, "float64": 0x7FF8000000000000}


class Elements:
    """Writes expressions on vectors of one length."""

    def __init__(self, writer: Writer, lanes: int) -> None:
        self.writer, self.lanes = writer, lanes

    def evaluate(self, expression: Expression, inputs: Sequence[Register]) -> Register:
        values: list[Register] = []
        for node in expression.nodes:
            operands = [values[place] for place in node.operands]
            values.append(
                inputs[node.word] if node.primitive == "input" else self._node(node, operands)
            )
        return values[-1]

    def from_word(self, word: str, dtype: str) -> Register:
        """The low bits of an i64, in every lane."""
        let, bits = self.writer.let, "i1" if dtype == "bool" else f"i{WIDTHS[dtype]}"
        low = word if bits == "i64" else let(f"trunc i64 {word} to {bits}")
        one = Register(let(f"bitcast {bits} {low} to {vector_type(dtype, 1)}"), dtype, 1)
        return self.writer.shuffle([one], [0] * self.lanes)

    def canonical(self, x: Register) -> Register:
        """The NaN is hidden from LLVM, which may exchange one that it can see for another."""
        if not x.raw:
            return x
        bits = self._bits(x)
        nan = self.from_word(self.writer.opaque("i64", _NAN[x.dtype]), bits.dtype)
        return self._cast("bitcast", self._select(self._is_nan(x), nan, bits), x.dtype)

    def _node(self, node: Node, operands: list[Register]) -> Register:
        if node.primitive == "constant":
            bits = self._literal(
                node.word, "bool" if node.dtype == "bool" else _unsigned(node.dtype)
            )
            return self._cast("bitcast", bits, node.dtype)
        if node.primitive == "where":
            return self._select(*map(self.canonical, operands))
        if node.primitive == "bitcast":
            return self._cast("bitcast", self.canonical(operands[0]), node.dtype)
        if node.primitive == "convert":
            result = self._convert(operands[0], node.dtype)
        elif is_float(operands[0].dtype):
            result = self._float(node.primitive, *operands)
        else:
            result = self._integer(node.primitive, *operands)
        return result._replace(raw=is_float(result.dtype) and is_float(operands[0].dtype))

    def _float(self, primitive: str, x: Register, *others: Register) -> Register:
        if primitive in ("maximum", "minimum"):
            return self._extreme(primitive == "maximum", x, *others)
        if (instruction := PRIMITIVES[primitive].on_floats).startswith("llvm."):
            return x._replace(name=self.writer.call(instruction, x, *others))
        if not others:
            return x._replace(name=self.writer.let(f"{instruction} {x}"))
        return self._binary(primitive, x, *others)

    def _extreme(self, largest: bool, x: Register, y: Register) -> Register:
        """Pick twice, with ties going each way, and join the bits: only zeros and NaNs differ."""
        first, second = (
            self._bits(self._select(self._binary("less", *((b, a) if largest else (a, b))), a, b))
            for a, b in ((x, y), (y, x))
        )
        joined = self._binary("or", first, second)
        if largest:
            sign = self._literal(1 << (WIDTHS[x.dtype] - 1), first.dtype)
            differs = self._binary("and", self._binary("xor", first, second), sign)
            joined = self._binary("xor", joined, differs)
        return self._cast("bitcast", joined, x.dtype)

    def _integer(self, primitive: str, x: Register, y: Register | None = None) -> Register:
        zero = self._literal(0, x.dtype)
        if y is None:
            negated = self._binary("subtract", zero, x)
            if primitive == "negative":
                return negated
            return self._select(self._binary("less", x, zero), negated, x)
        if primitive in ("maximum", "minimum"):
            pair = (y, x) if primitive == "maximum" else (x, y)
            return self._select(self._binary("less", x, y), *pair)
        if primitive in ("shift_left", "shift_right"):
            return self._shift(primitive, x, y)
        if primitive in ("quotient", "fmod"):
            return self._divide(primitive, x, y)
        return self._binary(primitive, x, y)

    def _shift(self, primitive: str, x: Register, count: Register) -> Register:
        last = self._literal(WIDTHS[x.dtype] - 1, x.dtype)
        within = self._binary("less_equal", self._bits(count), last)
        count = self._select(within, count, last)
        if primitive == "shift_right" and is_signed(x.dtype):
            return x._replace(name=self.writer.let(f"ashr {x}, {count.name}"))
        instruction = "shl" if primitive == "shift_left" else "lshr"
        shifted = x._replace(name=self.writer.let(f"{instruction} {x}, {count.name}"))
        return self._select(within, shifted, self._literal(0, x.dtype))

    def _divide(self, primitive: str, x: Register, y: Register) -> Register:
        """Dividing by 0 or -1 can trap. There the quotient is `x * y`, and the remainder 0."""
        zero, one = self._literal(0, x.dtype), self._literal(1, x.dtype)
        special = self._binary("equal", y, zero)
        if is_signed(x.dtype):
            special = self._binary(
                "or", special, self._binary("equal", y, self._literal(-1, x.dtype))
            )
        usual = self._binary(primitive, x, self._select(special, one, y))
        if primitive == "fmod":
            return usual
        return self._select(special, self._binary("multiply", x, y), usual)

    def _convert(self, x: Register, dtype: str) -> Register:
        wider = WIDTHS[dtype] > WIDTHS[x.dtype] or x.dtype == "bool"
        if dtype == "bool":
            return self._binary("not_equal", x, x._replace(name="zeroinitializer"))
        if is_float(x.dtype) and is_float(dtype):
            return self._cast("fpext" if wider else "fptrunc", x, dtype)
        if is_float(x.dtype):
            return self._saturate(x, dtype)
        if is_float(dtype):
            return self._cast("sitofp" if is_signed(x.dtype) else "uitofp", x, dtype)
        extend = "sext" if is_signed(x.dtype) else "zext"
        return self._cast(extend if wider else "trunc", x, dtype)

    def _saturate(self, x: Register, dtype: str) -> Register:
        lowest = -(1 << (WIDTHS[dtype] - 1)) if is_signed(dtype) else 0
        end = lowest + (1 << WIDTHS[dtype])
        low, high = (self._literal(f"{bound}.0", x.dtype) for bound in (lowest, end))
        result = self._cast("fptosi" if is_signed(dtype) else "fptoui", x, dtype)
        for outside, answer in (
            (self._binary("less", x, low), lowest),
            (self._binary("less_equal", high, x), end - 1),
            (self._is_nan(x), 0),
        ):
            result = self._select(outside, self._literal(answer, dtype), result)
        return result

    def _binary(self, primitive: str, x: Register, y: Register) -> Register:
        row, sign = PRIMITIVES[primitive], "s" if is_signed(x.dtype) else "u"
        instruction = row.on_floats if is_float(x.dtype) else row.on_integers.replace("?", sign)
        name = self.writer.let(f"{instruction} {x}, {y.name}")
        return Register(name, "bool" if primitive in COMPARISONS else x.dtype, self.lanes)

    def _is_nan(self, x: Register) -> Register:
        return Register(self.writer.let(f"fcmp uno {x}, {x.name}"), "bool", self.lanes)

    def _select(self, condition: Register, x: Register, y: Register) -> Register:
        return Register(self.writer.let(f"select {condition}, {x}, {y}"), x.dtype, self.lanes)

    def _cast(self, instruction: str, x: Register, dtype: str) -> Register:
        target = vector_type(dtype, self.lanes)
        name = x.name if target == x.type else self.writer.let(f"{instruction} {x} to {target}")
        return Register(name, dtype, self.lanes)

    def _bits(self, x: Register) -> Register:
        return self._cast("bitcast", x, _unsigned(x.dtype))

    def _literal(self, number: object, dtype: str) -> Register:
        return Register(f"splat ({element_type(dtype)} {number})", dtype, self.lanes)


def _unsigned(dtype: str) -> str:
    return f"uint{WIDTHS[dtype]}"

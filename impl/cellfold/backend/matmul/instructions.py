"""What each vector primitive is in LLVM IR, for one tile and element type.

None of these instructions carries a fast-math flag, so LLVM may neither fuse nor reorder them.
"""

from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir

from cellfold.plan.tiles import Tile

I32, I64, POINTER = ir.IntType(32), ir.IntType(64), ir.PointerType()

ANY_VECTOR = ir.VectorType(ir.IntType(16), 61)
"""Stands for the vector type in the kernel's IR until a variant is chosen."""

CONSTANTS = (*Tile._fields, "group", "panel_rows", "fused")
SIGNATURES = {
    "zero": "vector",
    "splat": "vector word",
    "load": "vector word word",
    "gather": "vector word word word",
    "gather_group": "void registers word word",
    "store": "void word vector word",
    "prefetch": "void word",
    "multiply": "vector vector vector",
    "add": "vector vector vector",
    "fused_multiply_add": "vector vector vector vector",
    "canonical": "vector vector",
}
"""What each primitive returns, then what it takes."""


def variant(generic: str, tile: Tile, floating: bool, fused: bool) -> str:
    """Link the kernel's IR with one variant's primitives and constants."""
    module = ir.Module()
    for name in CONSTANTS:
        value = fused if name == "fused" else getattr(tile, name)
        constant = ir.GlobalVariable(module, I64, f"constant.{name}")
        constant.initializer, constant.global_constant = I64(int(value)), True
    lanes = Instructions(tile, floating, None).vector
    kinds = {"void": ir.VoidType(), "word": I64, "registers": POINTER, "vector": lanes}
    for name, signature in SIGNATURES.items():
        returns, *takes = (kinds[kind] for kind in signature.split())
        function = ir.Function(module, ir.FunctionType(returns, takes), f"vector.{name}")
        builder = ir.IRBuilder(function.append_basic_block())
        result = getattr(Instructions(tile, floating, builder), name)(*function.args)
        builder.ret_void() if result is None else builder.ret(result)
    linked = llvm.parse_assembly(generic.replace(str(ANY_VECTOR), str(lanes)))
    linked.link_in(llvm.parse_assembly(str(module)))
    for function in linked.functions:
        if not function.is_declaration and function.name != "body":
            function.add_function_attribute("alwaysinline")
    return str(linked)


class Instructions:
    """The primitives of `vector.py`, emitted through one IR builder."""

    def __init__(self, tile: Tile, floating: bool, builder: Any) -> None:
        self.tile, self.floating, self.builder = tile, floating, builder
        floats = {4: ir.FloatType(), 8: ir.DoubleType()}
        self.element = floats[tile.item] if floating else ir.IntType(8 * tile.item)
        self.vector = ir.VectorType(self.element, tile.lanes)
        self.suffix = f"v{tile.lanes}{'f' if floating else 'i'}{8 * tile.item}"

    def zero(self) -> Any:
        return ir.Constant(self.vector, None)

    def splat(self, address: Any) -> Any:
        return self._repeat(self._read(address, self.element))

    def load(self, address: Any, count: Any) -> Any:
        def masked() -> Any:
            arguments = [self._pointer(address), I32(1), self._mask(count), self.zero()]
            return self._call(f"llvm.masked.load.{self.suffix}.p0", self.vector, arguments)

        result = self.builder.alloca(self.vector)
        with self.builder.if_else(self._is_whole(count)) as (whole, part):
            with whole:
                self.builder.store(self._read(address, self.vector), result)
            with part:
                self.builder.store(masked(), result)
        return self.builder.load(result)

    def gather(self, address: Any, stride: Any, count: Any) -> Any:
        build, zeros = self.builder, self.zero()
        before, loop, after = build.block, build.append_basic_block(), build.append_basic_block()
        build.cbranch(build.icmp_signed(">", count, I64(0)), loop, after)
        build.position_at_end(loop)
        lane, so_far = build.phi(I64), build.phi(self.vector)
        value = self._read(build.add(address, build.mul(lane, stride)), self.element)
        values, following = build.insert_element(so_far, value, lane), build.add(lane, I64(1))
        build.cbranch(build.icmp_signed("<", following, count), loop, after)
        build.position_at_end(after)
        result = build.phi(self.vector)
        for phi, first, later in (
            (lane, I64(0), following),
            (so_far, zeros, values),
            (result, zeros, values),
        ):
            phi.add_incoming(first, before)
            phi.add_incoming(later, loop)
        return result

    def gather_group(self, room: Any, address: Any, stride: Any) -> None:
        """Load 128 bits for each lane, and transpose the squares that they form."""
        build, size, lanes = self.builder, self.tile.group, self.tile.lanes
        group = []
        for g in range(size):
            starts = [build.add(address, build.mul(I64(n), stride)) for n in range(g, lanes, size)]
            parts = [self._read(start, ir.VectorType(self.element, size)) for start in starts]
            while len(parts) > 1:
                both = list(range(2 * parts[0].type.count))
                pairs = zip(parts[::2], parts[1::2], strict=True)
                parts = [self._shuffle(first, second, both) for first, second in pairs]
            group.append(parts[0])
        low = [n // size * size + n % size // 2 + n % 2 * lanes for n in range(lanes)]
        high = [n + size // 2 for n in low]
        for _ in range(size.bit_length() - 1):
            pairs = zip(group[: size // 2], group[size // 2 :], strict=True)
            group = [self._shuffle(*pair, half) for pair in pairs for half in (low, high)]
        for g, values in enumerate(group):
            build.store(values, build.gep(room, [I64(g)], source_etype=self.vector))

    def store(self, address: Any, values: Any, count: Any) -> None:
        with self.builder.if_else(self._is_whole(count)) as (whole, part):
            with whole:
                self.builder.store(values, self._pointer(address), align=1)
            with part:
                arguments = [values, self._pointer(address), I32(1), self._mask(count)]
                self._call(f"llvm.masked.store.{self.suffix}.p0", ir.VoidType(), arguments)

    def prefetch(self, address: Any) -> None:
        read, keep, data = I32(0), I32(3), I32(1)
        self._call("llvm.prefetch.p0", ir.VoidType(), [self._pointer(address), read, keep, data])

    def multiply(self, left: Any, right: Any) -> Any:
        return (self.builder.fmul if self.floating else self.builder.mul)(left, right)

    def add(self, left: Any, right: Any) -> Any:
        return (self.builder.fadd if self.floating else self.builder.add)(left, right)

    def fused_multiply_add(self, left: Any, right: Any, addend: Any) -> Any:
        if not self.floating:
            return self.add(addend, self.multiply(left, right))
        return self._call(f"llvm.fma.{self.suffix}", self.vector, [left, right, addend])

    def canonical(self, values: Any) -> Any:
        """Select on integers, as LLVM may exchange one floating-point NaN for another."""
        if not self.floating:
            return values
        build, words = self.builder, ir.VectorType(ir.IntType(8 * self.tile.item), self.tile.lanes)
        nan = ir.Constant(words, {4: 0x7FC00000, 8: 0x7FF8000000000000}[self.tile.item])
        is_nan = build.fcmp_unordered("uno", values, values)
        return build.bitcast(build.select(is_nan, nan, build.bitcast(values, words)), self.vector)

    def _pointer(self, address: Any) -> Any:
        return self.builder.inttoptr(address, POINTER)

    def _read(self, address: Any, kind: Any) -> Any:
        return self.builder.load(self._pointer(address), typ=kind, align=1)

    def _shuffle(self, first: Any, second: Any, order: list[int]) -> Any:
        mask = ir.Constant(ir.VectorType(I32, len(order)), order)
        return self.builder.shuffle_vector(first, second, mask)

    def _repeat(self, value: Any) -> Any:
        blank = ir.Constant(ir.VectorType(value.type, self.tile.lanes), None)
        first = self.builder.insert_element(blank, value, I32(0))
        return self._shuffle(first, blank, [0] * self.tile.lanes)

    def _is_whole(self, count: Any) -> Any:
        return self.builder.icmp_signed(">=", count, I64(self.tile.lanes))

    def _mask(self, count: Any) -> Any:
        lanes = ir.Constant(ir.VectorType(I32, self.tile.lanes), list(range(self.tile.lanes)))
        return self.builder.icmp_signed("<", lanes, self._repeat(self.builder.trunc(count, I32)))

    def _call(self, name: str, returns: Any, arguments: list[Any]) -> Any:
        kind = ir.FunctionType(returns, [argument.type for argument in arguments])
        module = self.builder.module
        callee = module.globals.get(name) or ir.Function(module, kind, name)
        return self.builder.call(callee, arguments)

"""Compile the matmul kernel's Python source to LLVM IR with numba, once for all its variants.

The primitives and constants stay declarations, which `instructions.variant` fills in. This module
runs as a program of its own, so a process that multiplies never imports numba, and the user's numba
settings never reach the kernel.
"""

import sys
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    infer_getattr,
    intrinsic,
    lower_getattr_generic,
    models,
    register_model,
    typeof_impl,
)

from cellfold.backend.matmul import gemm, matrix, packing, vector
from cellfold.backend.matmul.instructions import ANY_VECTOR, CONSTANTS, I64, SIGNATURES
from cellfold.backend.matmul.specialise import specialise

# numba's functions take room for a result and for an exception before their own arguments.
_BODY = """
define void @body(ptr %%words) {
  %%result = alloca ptr
  %%exception = alloca ptr
  call i32 @"%s"(ptr %%result, ptr %%exception, ptr %%words)
  ret void
}
"""


class Constants:
    """Stands for `TILE` and `PROFILE`: each attribute is an integer that is linked in later."""


class ConstantsType(types.Dummy):  # type: ignore[misc]
    pass


class VectorType(types.Type):  # type: ignore[misc]
    pass


@infer_getattr
class _Attributes(AttributeTemplate):  # type: ignore[misc]
    key = ConstantsType

    def generic_resolve(self, kind: Any, name: str) -> Any:
        return types.int64 if name in CONSTANTS else None


def _read_constant(context: Any, builder: Any, kind: Any, value: Any, name: str) -> Any:
    module, symbol = builder.module, f"constant.{name}"
    return builder.load(module.globals.get(symbol) or ir.GlobalVariable(module, I64, symbol))


typeof_impl.register(Constants)(lambda value, context: ConstantsType("constants"))
lower_getattr_generic(ConstantsType)(_read_constant)
register_model(ConstantsType)(models.OpaqueModel)
register_model(VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, ANY_VECTOR))

_VECTOR = VectorType("vector")
_KINDS = {
    "void": types.void,
    "word": types.int64,
    "vector": _VECTOR,
    "registers": types.CPointer(_VECTOR),
}


def _intrinsic(signature: str, emit: Callable[..., Any]) -> object:
    returns, *takes = (_KINDS[kind] for kind in signature.split())
    typed = returns(*takes), emit
    typers: list[Callable[..., Any]] = [
        lambda context: typed,
        lambda context, a: typed,
        lambda context, a, b: typed,
        lambda context, a, b, c: typed,
    ]
    return intrinsic(typers[len(takes)])


def _declaration(name: str) -> object:
    def call(context: Any, builder: Any, signature: Any, arguments: list[Any]) -> Any:
        void = signature.return_type == types.void
        kind = ir.FunctionType(ir.VoidType() if void else ANY_VECTOR, [a.type for a in arguments])
        callee = cgutils.get_or_insert_function(builder.module, kind, f"vector.{name}")
        result = builder.call(callee, arguments)
        return context.get_dummy_value() if void else result

    return _intrinsic(SIGNATURES[name], call)


def _registers(context: Any, builder: Any, signature: Any, arguments: list[Any]) -> Any:
    return cgutils.alloca_once(builder, ANY_VECTOR, size=vector.REGISTERS)


def lower() -> str:
    """The kernel's IR, with its entry point named `body`."""
    bindings = {name: _declaration(name) for name in SIGNATURES}
    bindings["registers"] = _intrinsic("registers", _registers)
    bindings["TILE"] = bindings["PROFILE"] = Constants()
    for symbol in (
        *(f"constant.{name}" for name in CONSTANTS),
        *(f"vector.{name}" for name in SIGNATURES),
    ):
        llvm.add_symbol(symbol, 1)  # numba links what it compiles, though we never run that copy.
    jit = numba.njit(
        error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False
    )
    product = specialise([matrix, packing, gemm], bindings, jit)["product"]
    signature = (types.CPointer(types.int64),)
    product.compile(signature)
    compiled = product.overloads[signature]
    return str(compiled.library.get_llvm_str() + _BODY % compiled.fndesc.mangled_name)


if __name__ == "__main__":
    sys.stdout.write(lower())

"""ONNX Runtime. Views and operations become one model, run with every graph optimisation on."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel

from cellfold_laws.check.cases import KernelCall
from cellfold_laws.check.formats import DTYPES
from cellfold_laws.check.invocation import results_in
from cellfold_laws.check.libraries.library import Library
from cellfold_laws.check.libraries.onnx_kernels import KERNELS
from cellfold_laws.check.operations_and_laws import ARITHMETIC
from cellfold_laws.check.options import CheckError

_PLAIN = dict(zip(ARITHMETIC, ("Add", "Sub", "Mul", "Div"), strict=True))
_PLAIN |= {"matmul": "MatMul", "addmm": "Gemm", "copy": "Identity"}
_FAR = 2**62


class Adapter(Library):
    """While a model is built, an array is the name of its tensor."""

    dtypes = tuple(name for name in DTYPES if name != "bfloat16")
    share = 0.7
    version = onnxruntime.__version__
    provider = "CPUExecutionProvider"

    def operations(self) -> tuple[str, ...]:
        return (*_PLAIN, *super().operations(), *KERNELS)

    def kernel(self, op: str, threads: int | None) -> Callable[..., Any]:
        def run(*operands: Any) -> Any:
            if op == "scatter_add" and operands[0].dtype == np.float16:  # It says so only when run.
                raise NotImplementedError("it has no kernel for this dtype")
            return self._run(lambda *names: KERNELS[op](self.node, *names), operands, 23, threads)

        return run

    def use(self, device: str) -> None:
        self.provider = f"{device.upper()}ExecutionProvider"
        if self.provider not in onnxruntime.get_available_providers():
            raise CheckError(f"--device {device}: onnxruntime has no {self.provider}")

    def operands(self, parents: Sequence[Any], call: KernelCall) -> list[Any]:
        return list(parents)

    def compute(self, call: KernelCall, operands: Sequence[Any], out: Any) -> Any:
        def build(*names: str) -> Any:
            return self.evaluate(call.nodes, Library.operands(self, names, call))

        return self._run(build, operands, 21, call.threads)[0]

    def _run(
        self,
        build: Callable[..., Any],
        operands: Sequence[Any],
        opset: int,
        threads: int | None,
    ) -> Any:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.dtype = operands[0].dtype
        feeds = {f"buffer{i}": buffer for i, buffer in enumerate(operands)}
        outputs = [helper.make_empty_tensor_value_info(name) for name in results_in(build(*feeds))]
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feeds.items()
        ]
        graph = helper.make_graph(self.nodes, "case", inputs, outputs, self.constants)
        model = helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10
        )
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.intra_op_num_threads = threads or 0
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            session = onnxruntime.InferenceSession(
                model.SerializeToString(), options, [self.provider]
            )
        except NoKernel as error:
            raise NotImplementedError("it has no kernel for this dtype") from error
        return session.run(None, feeds)

    def node(self, kind: str, *inputs: Any, results: int = 1, **attributes: Any) -> str:
        """Adds a node. An input that is not a name is made a constant.

        The name of its first result ends in `_0`, and so on.
        """
        names = []
        for value in inputs:
            if not isinstance(value, str):
                constant = np.asarray(value, getattr(value, "dtype", np.int64))
                self.constants.append(numpy_helper.from_array(constant, f"c{len(self.constants)}"))
            names.append(value if isinstance(value, str) else self.constants[-1].name)
        made = [f"t{len(self.nodes)}_{i}" for i in range(results)]
        self.nodes.append(helper.make_node(kind, names, made, **attributes))
        return made[0]

    def apply(self, op: str, inputs: Sequence[Any], **arguments: Any) -> Any:
        if op in _PLAIN:
            return self.node(_PLAIN[op], *inputs)
        return super().apply(op, inputs, **arguments)

    def reshape(self, x: str, shape: list[int]) -> str:
        return self.node("Reshape", x, shape, allowzero=1)

    def transpose(self, x: str, order: list[int]) -> str:
        return self.node("Transpose", x, perm=order)

    def flip(self, x: str, axis: int) -> str:
        return self.node("Slice", x, [-1], [-_FAR], [axis], [-1])

    def slice(self, x: str, axis: int, start: int, count: int, step: int) -> str:
        return self.node("Slice", x, [start], [start + count * step], [axis], [step])

    def concat(self, *parts: str, axis: int) -> str:
        return self.node("Concat", *parts, axis=axis)

    def broadcast_to(self, x: str, shape: list[int]) -> str:
        return self.node("Expand", x, shape)

    def upsample_nearest(self, x: str, scale: int) -> str:
        return self.node("Resize", x, "", np.full(2, scale, np.float32), axes=[-2, -1])

    def pad(self, x: str, before: list[int], after: list[int], mode: str, value: int) -> str:
        return self.node("Pad", x, before + after, np.array(value, self.dtype), mode=mode)

    def sum(self, x: str, axis: int) -> str:
        return self.node("ReduceSum", x, [axis], keepdims=0)

    def max(self, x: str, axis: int) -> str:
        return self.node("ReduceMax", x, [axis], keepdims=0)

    def min(self, x: str, axis: int) -> str:
        return self.node("ReduceMin", x, [axis], keepdims=0)

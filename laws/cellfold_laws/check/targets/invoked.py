"""A function or a module that has a reference, as a target. This runs in the child process."""

import inspect
import sys
from collections.abc import Callable, Sequence
from typing import Any

from cellfold_laws.check.cases import KernelCall
from cellfold_laws.check.invocation import Invocation, filled, results_in
from cellfold_laws.check.libraries.library import Library
from cellfold_laws.check.options import CheckError, Options

#: How a name in the reference may match one in the kernel, the surest way first.
_LIKENESSES: tuple[Callable[[str, str], bool], ...] = (
    lambda theirs, own: theirs.replace(".", "_") == own.replace(".", "_"),
    lambda theirs, own: own.endswith(theirs.rpartition(".")[2]),
    lambda theirs, own: True,
)


def is_module(kernel: Any) -> bool:
    """A class of modules, or one module."""
    torch = sys.modules.get("torch")
    kind = kernel if isinstance(kernel, type) else type(kernel)
    return torch is not None and issubclass(kind, torch.nn.Module)


def built(module: Any, init: Any, training: bool | None = None) -> Any:
    """The same seed gives a reference and a kernel the same tensors outside their parameters.

    Dropout is off, since no law says which cells it drops.
    """
    import torch

    if isinstance(module, type):
        args, keywords = filled(init)
        with torch.random.fork_rng(devices=()):
            torch.default_generator.manual_seed(0)
            module = module(*args, **keywords)
    if training is not None and training != module.training:
        module.train(training)
    for part in module.modules():
        if isinstance(part, torch.nn.modules.dropout._DropoutNd):
            part.eval()
    return module


class Invoked:
    def __init__(self, kernel: Any, options: Options) -> None:
        if not callable(kernel):
            raise CheckError(f"the target is a {type(kernel).__name__}, not a function")
        self.kernel, self.options = kernel, options
        self.init: str | None = None

    def __call__(self, call: KernelCall, operands: Sequence[Any], out: Any) -> Any:
        assert call.invocation is not None
        function = self._function(call.invocation)
        return results(function, call.invocation, operands, out, self.options.arrays)

    def _function(self, invocation: Invocation) -> Any:
        if not is_module(self.kernel):
            return self.kernel
        if (init := repr((invocation.init, invocation.dtype))) != self.init:
            self.module = built(self.kernel, invocation.init, invocation.training)
            self.module.to(self.options.device)
            self.init = init
        return self.module


def of_a_library(library: Library, arrays: str) -> Callable[..., list[Any]]:
    def invoke(call: KernelCall, operands: Sequence[Any], out: Any) -> list[Any]:
        assert call.invocation is not None
        kernel = library.kernel(call.invocation.op, call.threads)
        return results(kernel, call.invocation, operands, out, arrays)

    return invoke


def results(
    function: Any, invocation: Invocation, operands: Sequence[Any], out: Any, arrays: str
) -> list[Any]:
    """The function's results, then the operands that it writes, then the gradients."""
    more = {} if out is None else {"out": out}
    _require_signature(function, invocation, more)
    _keep_compiling()
    if arrays == "torch":
        return _with_torch(function, invocation, list(operands), more)
    if invocation.cotangents:
        return _with_jax_gradients(function, invocation, operands)
    return _gathered(invocation.apply(function, operands, **more), invocation, operands, out)


def _gathered(
    returned: Any, invocation: Invocation, operands: Sequence[Any], out: Any = None
) -> list[Any]:
    written = [operands[i] for i in invocation.written]
    if out is not None or (returned is None and written):
        return [out] * (out is not None) + written
    return results_in(returned) + written


def _with_torch(
    function: Any, invocation: Invocation, operands: list[Any], more: dict[str, Any]
) -> list[Any]:
    import torch

    for i in invocation.differentiated:
        operands[i] = operands[i].detach().requires_grad_()
    for own, i in _shared_state(function, invocation, operands):
        own.data = operands[i].detach().clone()
        operands[i] = own.requires_grad_() if i in invocation.differentiated else own
    with torch.set_grad_enabled(bool(invocation.cotangents) or not is_module(function)):
        returned = invocation.apply(function, operands, **more)
    found = _gathered(returned, invocation, operands, more.get("out"))
    if not invocation.cotangents:
        return found
    floats = (result for result in found if result.is_floating_point())
    pairs = zip(floats, (operands[i] for i in invocation.cotangents), strict=False)
    wanted = [operands[i] for i in invocation.differentiated]
    if not (tracked := [(result, seed) for result, seed in pairs if result.requires_grad]):
        raise RuntimeError("no result has a gradient; wrap the kernel in a torch.autograd.Function")
    outputs, seeds = zip(*tracked, strict=True)
    return [*found, *torch.autograd.grad(outputs, wanted, seeds, materialize_grads=True)]


def _with_jax_gradients(
    function: Any, invocation: Invocation, operands: Sequence[Any]
) -> list[Any]:
    import jax

    def floats_of(*wanted: Any) -> tuple[list[Any], list[Any]]:
        given = dict(enumerate(operands)) | dict(
            zip(invocation.differentiated, wanted, strict=True)
        )
        found = results_in(invocation.apply(function, list(given.values())))
        return [x for x in found if jax.numpy.issubdtype(x.dtype, jax.numpy.floating)], found

    wanted = (operands[i] for i in invocation.differentiated)
    _, pull_back, found = jax.vjp(floats_of, *wanted, has_aux=True)
    return [*found, *pull_back([operands[i] for i in invocation.cotangents])]


def _shared_state(
    module: Any, invocation: Invocation, operands: Sequence[Any]
) -> list[tuple[Any, int]]:
    """The module's tensor for each of the reference's: by name, or else by shape and order."""
    if not invocation.state:
        return []
    if not is_module(module):
        raise CheckError("the case holds a module's parameters, but the kernel is a function")
    pairs = []
    for are_buffers, named in ((False, module.named_parameters()), (True, module.named_buffers())):
        own = {name.replace("_orig_mod.", ""): tensor for name, tensor in named}
        wanted = {
            name: i
            for name, i in invocation.state.items()
            if (name in invocation.buffers) == are_buffers
        }
        for is_alike in _LIKENESSES[: 2 if are_buffers else 3]:
            for name, i in list(wanted.items()):
                fitting = (n for n, tensor in own.items() if tensor.shape == operands[i].shape)
                if found := next((n for n in fitting if is_alike(name, n)), None):
                    pairs.append((own.pop(found), wanted.pop(name)))
        for name, i in () if are_buffers else wanted.items():
            raise CheckError(
                f"the kernel has no parameter of shape {tuple(operands[i].shape)} to take the "
                f"reference's {name}; if it is built for some sizes only, say --size"
            )
    return pairs


def _require_signature(
    function: Callable[..., Any], invocation: Invocation, more: dict[str, Any]
) -> None:
    try:
        declared = inspect.signature(getattr(function, "forward", function), follow_wrapped=False)
    except (TypeError, ValueError):
        return
    try:
        declared.bind(*invocation.args, **invocation.keywords, **more)
    except TypeError as error:
        given = [f"{len(invocation.args)} argument(s)", *invocation.keywords, *more]
        raise CheckError(
            f"the kernel takes {declared}, but is called with {', '.join(given)}: {error}"
        ) from None


def _keep_compiling() -> None:
    """After a few recompilations `torch.compile` runs eagerly, and another kernel is judged."""
    if dynamo := sys.modules.get("torch._dynamo"):
        dynamo.config.recompile_limit = dynamo.config.accumulated_recompile_limit = 2**20
        dynamo.config.suppress_errors = False

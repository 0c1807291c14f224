"""A block around each compiled call, for the code that is in no graph.

Dynamo leaves code to plain PyTorch at a graph break, in a frame that it skips, and once it has
compiled a function too often. It compiles nothing under the usual block, so this one replaces it.
"""

import contextlib
import functools
import inspect
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import overrides
from torch._C._dynamo.eval_frame import set_eval_frame
from torch._C._dynamo.guards import set_is_in_mode_without_ignore_compile_internals
from torch._dynamo import eval_frame, trace_rules
from torch._dynamo.variables import TorchInGraphFunctionVariable
from torch.utils import _python_dispatch as modes

from cellfold.torch import composites, mode
from cellfold.torch.compiler.options import Options
from cellfold.torch.compiler.tracing import is_view

_AS_WRITTEN = torch._dynamo.config._make_closure_patcher(
    specialize_float=True, enable_dynamo_decompositions=False
)
"""Dynamo would turn a float that changes into a tensor, and `addcmul` into a fused operation."""


def _unless_as_written(handler: Any, *args: Any, **kwargs: Any) -> Any:
    return handler(*args, **kwargs) if torch._dynamo.config.enable_dynamo_decompositions else None


# Dynamo spells these out whatever that setting says.
_handlers = TorchInGraphFunctionVariable._get_handlers()
for _function in torch.addcdiv, torch._foreach_lerp_:
    _handlers[_function] = functools.partial(_unless_as_written, _handlers[_function])


trace_rules.add("cellfold")  # Dynamo does not look into cellfold's own code.


def surround_calls_of(backend: Callable[..., Any]) -> None:
    """Wrap what `torch.compile` makes for this back end, and for no other.

    Dynamo's own hook for this, `backend_ctx_ctor`, would leave the block's dispatch keys on.
    """
    decorate = eval_frame.OptimizeContext.__call__

    @functools.wraps(decorate)
    def decorating(context: Any, function: Any) -> Any:
        chosen = eval_frame.innermost_backend(context.callback)
        made = decorate(context, function)
        if getattr(chosen, "compiler_fn", None) is not backend or not inspect.isfunction(made):
            return made  # A module or a class has come here again for its method.
        return _surrounded(made, Options.of(**chosen.kwargs))

    eval_frame.OptimizeContext.__call__ = decorating


def _surrounded(function: Callable[..., Any], options: Options) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        outer = set_eval_frame(None)  # or an enclosing compiled call would compile this code
        try:
            with _block(options):
                return function(*args, **kwargs)
        finally:
            set_eval_frame(outer)

    call._torchdynamo_wrapper_id = id(call)  # type: ignore[attr-defined]
    return call


@contextlib.contextmanager
def _block(options: Options) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        stack.callback(_AS_WRITTEN())
        stack.enter_context(_without_the_fast_path())
        while isinstance(overrides._get_current_function_mode(), mode._AboveAutograd):
            stack.enter_context(overrides._pop_mode_temporarily())
        while isinstance(modes._get_current_dispatch_mode(), mode._Interceptor):
            stack.enter_context(modes._pop_mode_temporarily())
        if modes.any_torch_dispatch_mode_on_stack():  # as under `record`: nothing will be compiled
            fused, strict, accumulator, *_ = options
            stack.enter_context(
                mode.reproducible(fused=fused, strict=strict, accumulator=accumulator)
            )
        else:
            stack.enter_context(options.arithmetic())
            stack.enter_context(composites.split_one_way())
            stack.callback(stack.enter_context(_Between(options.strict)).watch_gradients)
            # Dynamo's guards read this flag, which the mode puts back when it is left.
            modes._is_in_any_mode_without_ignore_compile_internals = False
            set_is_in_mode_without_ignore_compile_internals(False)
        yield


_fast_path_was: list[bool] = []
"""What each running call found. The last to end puts back what the first found."""
_fast_path_lock = threading.Lock()


@contextlib.contextmanager
def _without_the_fast_path() -> Iterator[None]:
    """The block avoids the encoder's fused kernels with a mode, which Dynamo would trace."""
    with _fast_path_lock:
        _fast_path_was.append(torch.backends.mha.get_fastpath_enabled())
        torch.backends.mha.set_fastpath_enabled(False)
    try:
        yield
    finally:
        with _fast_path_lock:
            torch.backends.mha.set_fastpath_enabled(_fast_path_was.pop())


class _Between(mode._Interceptor):
    """Autograd runs the gradients of this code later, and they are covered only in a block."""

    def __init__(self, strict: bool) -> None:
        super().__init__(strict)
        self._results: list[torch.Tensor] = []
        self._require_block = functools.partial(_require_block, strict)

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.watch_gradients()
        result = super().__torch_dispatch__(func, types, args, kwargs)
        if torch.is_grad_enabled() and not is_view(func):
            self._results = mode._tensors([result])
        return result

    def watch_gradients(self) -> None:
        """Autograd gives a result its node once the mode has returned it."""
        results, self._results = self._results, []
        for x in results:
            if x.grad_fn is not None:
                x.grad_fn.register_prehook(self._require_block)


def _require_block(strict: bool, _: Any) -> None:
    if not any(
        isinstance(it, mode._Interceptor) for it in modes._get_current_dispatch_mode_stack()
    ):
        why = (
            "the gradient of code that torch.compile did not capture is not covered, so its bits "
            "may vary: call backward() inside cellfold.torch.reproducible()"
        )
        if strict:
            raise mode.NotReproducible("torch.compile", why)
        warnings.warn(why, mode.NotReproducibleWarning, stacklevel=1)

"""`record`: the digests of what each PyTorch operation takes and gives, for `cellfold diff`."""

import contextlib
import ctypes
import functools
import os
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple

import torch
import xxhash
from torch._ops import HigherOrderOperator
from torch.utils._python_dispatch import TorchDispatchMode

from cellfold.base.errors import FileFault, InvalidArgument
from cellfold.files.records import TRANSPOSED, Step, Writer
from cellfold.torch import dispatch
from cellfold.torch.origin import Modules

_UNSET = [
    "empty",
    "empty_like",
    "empty_permuted",
    "empty_strided",
    "new_empty",
    "new_empty_strided",
]
_LAYING_OUT = ["_assert_tensor_metadata", "_unsafe_view", "clone", "lift_fresh_copy", "resize_"]
_OVERWRITING = [
    "bernoulli_",
    "copy_",
    "exponential_",
    "fill_",
    "normal_",
    "random_",
    "uniform_",
    "zero_",
]
_OWN_KERNELS = "CPU", "CUDA", "CompositeExplicitAutograd", "CompositeExplicitAutogradNonFunctional"

_memory_at = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_int)(
    ("PyMemoryView_FromMemory", ctypes.pythonapi)
)
_READ_ONLY = 0x100


@contextlib.contextmanager
def record(path: str | os.PathLike[str], model: torch.nn.Module | None = None) -> Iterator[None]:
    """Write a line to `path` for each operation that this thread runs, on any device.

    Modules and parameters are named as `model` names them. Without one, the outermost module that
    is running names the modules. The file of a run that raises or is killed counts as cut off.
    """
    if not isinstance(path, str | os.PathLike) or not isinstance(model, torch.nn.Module | None):
        raise InvalidArgument("record", (), "it takes a path, and then perhaps a torch.nn.Module")
    with contextlib.ExitStack() as stack:
        try:
            file = stack.enter_context(open(path, "w", encoding="utf-8"))
        except OSError as error:
            raise FileFault("record", path, f"cannot be written: {error.strerror}") from None
        modules = Modules(model)
        recording = _Recording(Writer(file, torch=torch.__version__), modules, [])
        stack.callback(_open.reset, _open.set((*_open.get(), recording)))
        with modules.followed(), _Tap(recording).uppermost():
            yield
        recording.writer.finish()


@contextlib.contextmanager
def above_the_block() -> Iterator[None]:
    """A block inside a recording goes beneath it, so that the record shows the model's calls."""
    with contextlib.ExitStack() as stack:
        for recording in _open.get():
            stack.enter_context(_Tap(recording).uppermost())
        yield


class _Recording(NamedTuple):
    writer: Writer
    modules: Modules
    taps: list["_Tap"]


_open: ContextVar[tuple[_Recording, ...]] = ContextVar("open", default=())


class _Traits(NamedTuple):
    name: str
    splits: bool = False
    """Autograd would have split it before it got here, as inference mode does not."""
    silent: bool = False
    """It changes no value, and whether it is called at all may depend on layouts."""
    unset: bool = False
    draws: bool = False
    unread: frozenset[int | str] = frozenset()
    written: tuple[tuple[int, str], ...] = ()


@functools.cache
def _traits(func: Any) -> _Traits:
    if isinstance(func, HigherOrderOperator):
        return _Traits(f"higher_order.{func.name()}")
    name, arguments = func.overloadpacket.__name__, func._schema.arguments
    has_kernel = functools.partial(dispatch.has_kernel, func)
    moves = func.is_view or torch.Tag.inplace_view in func.tags or name in _LAYING_OUT
    return _Traits(
        name=f"{func.namespace}.{name}",
        splits=has_kernel(dispatch.COMPOSITE) and not any(map(has_kernel, _OWN_KERNELS)),
        silent=moves or func.namespace in ("prim", "profiler"),
        unset=name in _UNSET,
        draws=torch.Tag.nondeterministic_seeded in func.tags,
        unread=frozenset([it.name for it in arguments if it.is_out] + [0] * (name in _OVERWRITING)),
        written=tuple((n, it.name) for n, it in enumerate(arguments) if it.is_write),
    )


class _Tap(TorchDispatchMode):  # type: ignore[misc]
    supports_higher_order_operators = True

    def __init__(self, recording: _Recording) -> None:
        super().__init__()
        self._recording = recording

    @contextlib.contextmanager
    def uppermost(self) -> Iterator[None]:
        self._recording.taps.append(self)
        try:
            with self:
                yield
        finally:
            self._recording.taps.pop()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if dispatch.unwraps_itself(types):
            return NotImplemented
        (writer, modules, taps), traits, kwargs = self._recording, _traits(func), kwargs or {}
        if taps[-1] is not self:
            return func(*args, **kwargs)
        if traits.splits:
            return dispatch.split(self, func, args, kwargs)
        if traits.unset:  # What the memory held before would differ from run to run.
            return func(*args, **kwargs).zero_()
        if traits.silent or (traits.name == "aten._to_copy" and _keeps_dtype(*args, **kwargs)):
            return func(*args, **kwargs)

        given = (*enumerate(args), *kwargs.items())
        inputs = _values([it for key, it in given if key not in traits.unread])
        before = [_described(x, by_columns=True) for x in inputs]
        generator = _generator_state(inputs, kwargs) if traits.draws else ""

        result = func(*args, **kwargs)
        outputs = _values([result])
        if not outputs:
            outputs = _values(
                [args[n] if n < len(args) else kwargs.get(k) for n, k in traits.written]
            )
        after = [_described(x, by_columns=False) for x in outputs]
        names = {str(n): name for n, x in enumerate(inputs) if (name := modules.name_of(x))}
        writer.write(Step(traits.name, *modules.current(), before, after, names, generator))
        return result


def _keeps_dtype(x: torch.Tensor, dtype: Any = None, **_: Any) -> bool:
    return dtype in (None, x.dtype)


def _values(arguments: Any) -> list[Any]:
    """Those that bear on a result's bits. A device or a memory format does not."""
    found = []
    for it in arguments:
        if isinstance(it, list | tuple):
            found += _values(it)
        elif isinstance(it, torch.Tensor | int | float | complex | str | torch.dtype):
            found.append(it)
    return found


def _described(x: Any, by_columns: bool) -> str:
    """A weight is nearly always used transposed, and a copy of it would cost more than the run."""
    if not isinstance(x, torch.Tensor):
        return repr(x)
    with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():
        if x.is_nested or x.is_quantized or x.layout is not torch.strided:
            x = (
                x.to_padded_tensor(0)
                if x.is_nested
                else x.int_repr()
                if x.is_quantized
                else x.to_dense()
            )
        kind = f"{str(x.dtype)[6:]}[{','.join(map(str, x.shape))}]"
        if x.is_meta:
            return kind
        if by_columns and x.ndim == 2 and not x.is_contiguous() and x.stride() == (1, len(x)):
            return f"{kind} {_digest(x.t())}{TRANSPOSED}"
        return f"{kind} {_digest(x)}"


def _digest(x: torch.Tensor) -> str:
    if not (x.is_cpu and x.is_contiguous()) or x.is_conj() or x.is_neg() or x._is_zerotensor():
        x = torch.empty(x.shape, dtype=x.dtype, device="cpu").copy_(x.detach())
    memory = _memory_at(x.data_ptr(), x.nbytes, _READ_ONLY) if x.numel() else b""
    return xxhash.xxh3_64_hexdigest(memory)


def _generator_state(inputs: list[Any], options: dict[str, Any]) -> str:
    devices = [x.device for x in inputs if isinstance(x, torch.Tensor)]
    device = options.get("device") or (*devices, torch.device("cpu"))[0]
    with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():
        if device.type in ("cpu", "meta") or options.get("generator"):
            return _digest((options.get("generator") or torch.default_generator).get_state())
        return _digest(torch.get_device_module(device).get_rng_state(device))

"""A reference and the maker of its inputs."""

import contextlib
import copy
import inspect
import random
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import torch

from cellfold_laws.check.formats import TENSOR_DTYPES
from cellfold_laws.check.invocation import Invocation, Operand, TorchDtype, results_in
from cellfold_laws.check.libraries.torch_lib import Adapter
from cellfold_laws.check.options import CheckError
from cellfold_laws.check.problems.globals import Globals
from cellfold_laws.check.targets import function, invoked
from cellfold_laws.check.targets.watched_calls import describe

Sizes = Mapping[str, int]
ARRAYS = Adapter()


class Refused(Exception):
    """The maker or the reference raised. The message says which, and why."""


@dataclass
class Sample:
    """What the maker gave. `returns` is the reference, on such a list of tensors."""

    invocation: Invocation
    tensors: list[torch.Tensor]
    returns: Callable[..., list[Any]]


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Leaves the caller's random numbers alone, and starts no threads that would hang a fork."""
    threads, numpy_state, state = torch.get_num_threads(), np.random.get_state(), random.getstate()
    path = list(sys.path)
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(devices=()), warnings.catch_warnings(action="ignore"):
            yield
    finally:
        torch.set_num_threads(threads)
        np.random.set_state(numpy_state)
        random.setstate(state)
        sys.path[:] = path


@contextlib.contextmanager
def blamed_on(what: str) -> Iterator[None]:
    try:
        yield
    except (Refused, CheckError):
        raise
    except (NameError, ImportError) as error:  # A slip in its code, and no judgement of a size.
        raise CheckError(f"the {what} raises {describe(error)}") from None
    except (Exception, SystemExit) as error:
        raise Refused(f"the {what} raises {describe(error)}") from None


class Problem:
    """`defaults` has the sizes as the author set them. With `shares`, the kernel is a module too.

    A `dtype` takes the place of the first float tensor's, wherever that occurs.
    """

    def __init__(self, op: str, reference: Any, maker: Any, *, shares: bool = False) -> None:
        for what, given in (("--reference", reference), ("--inputs", maker or reference)):
            if not callable(given):
                raise CheckError(f"{what} is a {type(given).__name__}, not a function or a module")
        self.op, self.shares, self.is_module = op, shares, invoked.is_module(reference)
        is_instance = self.is_module and not isinstance(reference, type)
        self.reference = copy.deepcopy(reference).cpu() if is_instance else reference
        forward = inspect.unwrap(reference.forward if self.is_module else reference)
        beside = getattr(forward, "__globals__", {})
        self.init = beside.get("get_init_inputs") if isinstance(reference, type) else None
        self.maker: Any = maker or beside.get("get_inputs")
        if self.maker is None:
            raise CheckError("there is no get_inputs beside the reference; name a maker, --inputs")
        self.defaults = _keywords(self.maker)
        #: Of the largest tensor that the maker last gave.
        self.cells_made = 0
        self.globals = None
        if self.maker is beside.get("get_inputs") and not self.defaults:
            self.globals = Globals(beside)
            self.defaults = self.globals.defaults
        self.parameters = _parameters(forward)[self.is_module and not is_instance :]

    def _sized(self, sizes: Sizes) -> contextlib.AbstractContextManager[None]:
        return self.globals.set_to(sizes) if self.globals else contextlib.nullcontext()

    def make(self, sizes: Sizes, seed: int = 0, dtype: str | None = None) -> Sample:
        torch.default_generator.manual_seed(seed)
        np.random.seed(seed % 2**32)
        random.seed(seed)
        with blamed_on("maker"), self._sized(sizes):
            made = self.maker(**({} if self.globals else sizes))
            init = _arguments(self.init()) if self.init else ((), self._named_in_init(sizes))
        tensors: dict[str, torch.Tensor] = {}
        args, keywords = _arguments(made)
        names = [*self.parameters, *(f"x{i}" for i in range(len(self.parameters), len(args)))]
        args = tuple(_template(a, name, tensors) for a, name in zip(args, names, strict=False))
        keywords = {name: _template(a, name, tensors) for name, a in keywords.items()}
        if not tensors:
            raise CheckError(f"the maker gives a {type(made).__name__} with no tensor in it")
        self.cells_made = max(tensor.numel() for tensor in tensors.values())
        state: dict[str, int] = {}
        module, buffers, init = None, (), _template(init, "", None)
        if self.is_module:
            with blamed_on("reference"), self._sized(sizes):
                module = invoked.built(self.reference, init)
            buffers = tuple(name for name, _ in module.named_buffers())
            for name, tensor in (*module.named_parameters(), *module.named_buffers()):
                state[name] = len(tensors)
                tensors[f"self.{name}"] = tensor.detach()
        listed = _in_dtype(list(tensors.values()), dtype)
        shared = len(listed) - len(state) * (not self.shares)
        invocation = Invocation(
            self.op, dtype_of(_leading(listed)), dict(sizes), tuple(tensors)[:shared], args,
            keywords, init if self.shares else ((), {}), state if self.shares else {}, buffers,
            module is None or module.training,
        )  # fmt: skip

        def returns(*operands: torch.Tensor) -> list[Any]:
            every = [*operands, *(tensor.clone() for tensor in listed[shared:])]
            own = {name: every[i] for name, i in state.items()}

            def call(*args: Any, **keywords: Any) -> Any:
                if module is None:
                    return self.reference(*args, **keywords)
                return torch.func.functional_call(module, own, args, keywords)

            with self._sized(sizes):
                returned = invocation.apply(call, every)
            return [] if returned is None else results_in(returned)

        return Sample(invocation, listed[:shared], returns)

    def shapes(self, sizes: Sizes) -> tuple[list[Any], list[Any]]:
        """Of the inputs, and of a module's parameters."""
        sharing = copy.copy(self)
        sharing.shares = True
        sample = sharing.make(sizes)
        shapes = [tensor.shape for tensor in sample.tensors]
        inputs = len(shapes) - len(sample.invocation.state)
        return shapes[:inputs], shapes[inputs:]

    def _named_in_init(self, sizes: Sizes) -> dict[str, int]:
        """A class with no `get_init_inputs` is given the sizes that it has keywords for."""
        wanted = _parameters(self.reference) if isinstance(self.reference, type) else []
        return {name: size for name, size in sizes.items() if name in wanted}


def load(op: str, reference: Any, maker: Any, *, shares: bool) -> Problem:
    """Each may be named as `FILE.py:NAME` or `MODULE:NAME`. A file is run once, and not kept."""
    homes: dict[str, Any] = {}

    def found(given: Any, flag: str) -> Any:
        if not isinstance(given, str):
            return given
        place, _, name = given.rpartition(":")
        if not place:
            raise CheckError(f"{flag} {given}: name it as FILE.py:NAME or MODULE:NAME")
        try:
            if place not in homes:
                homes[place] = function.module_at(place)
                if function.is_a_file(place):
                    del sys.modules[homes[place].__name__]
        except (Exception, SystemExit) as error:
            why = error if isinstance(error, CheckError) else describe(error)
            raise CheckError(f"cannot load {flag} {given}: {why}") from None
        try:
            return reduce(getattr, name.split("."), homes[place])
        except AttributeError:
            raise CheckError(f"cannot load {flag} {given}: {place} has no {name!r}") from None

    return Problem(op, found(reference, "--reference"), found(maker, "--inputs"), shares=shares)


def dtype_of(tensor: torch.Tensor) -> str:
    name = str(tensor.dtype).removeprefix("torch.")
    if name not in TENSOR_DTYPES:
        raise CheckError(f"a tensor holds {name}; the dtypes are {', '.join(TENSOR_DTYPES)}")
    return name


def _leading(tensors: list[torch.Tensor]) -> torch.Tensor:
    return next((tensor for tensor in tensors if tensor.is_floating_point()), tensors[0])


def _in_dtype(tensors: list[torch.Tensor], dtype: str | None) -> list[torch.Tensor]:
    usual = _leading(tensors).dtype
    if dtype is None:
        return tensors
    if usual.is_floating_point != getattr(torch, dtype).is_floating_point:
        raise CheckError(f"--dtype {dtype}: the maker's tensors hold {dtype_of(_leading(tensors))}")
    return [t.to(getattr(torch, dtype)) if t.dtype == usual else t for t in tensors]


def _arguments(made: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if isinstance(made, Mapping):
        return (), dict(made)
    return (tuple(made) if isinstance(made, list | tuple) else (made,)), {}


def _template(value: Any, name: str, tensors: dict[str, torch.Tensor] | None) -> Any:
    """Moves the tensors in an argument to `tensors`."""
    if isinstance(value, dict):
        return {key: _template(part, f"{name}[{key}]", tensors) for key, part in value.items()}
    if isinstance(value, list | tuple):
        parts = [_template(part, f"{name}[{i}]", tensors) for i, part in enumerate(value)]
        return parts if isinstance(value, list) else tuple(parts)
    if isinstance(value, torch.dtype):
        return TorchDtype(str(value).removeprefix("torch."))
    if tensors is None or not isinstance(value, torch.Tensor | np.ndarray):
        return value.item() if isinstance(value, np.generic) else value
    tensor = ARRAYS.adopt(value.copy()) if isinstance(value, np.ndarray) else value
    tensors[name] = tensor.detach().cpu()
    dtype_of(tensors[name])
    return Operand(len(tensors) - 1)


def _signature(function: Any) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        return []


def _parameters(function: Any) -> list[str]:
    return [p.name for p in _signature(function) if p.kind <= p.POSITIONAL_OR_KEYWORD]


def _keywords(maker: Any) -> dict[str, int]:
    named = [p for p in _signature(maker) if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    if bare := [p.name for p in named if p.default is p.empty]:
        raise CheckError(f"the maker's {bare[0]} needs a default, as in {bare[0]}=64")
    return {p.name: p.default for p in named if type(p.default) is int}

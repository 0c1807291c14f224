"""Sends a function to a fresh interpreter, with the state that it would read in this one.

A pickle names the modules that a function uses, and the child imports them anew. What a test has
patched in them would be lost, and another kernel judged. So every attribute that the function's
code can reach by name is sent too, and is set where the child's own differs.
"""

import dis
import functools
import pickle
import pkgutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, TypeVar

import cloudpickle  # type: ignore[import-untyped]

from cellfold_laws.check.options import CheckError

T = TypeVar("T")

#: Their functions are sent if they were replaced, but their insides are not searched.
_FRAMEWORKS = {
    *sys.stdlib_module_names, "numpy", "scipy", "ml_dtypes", "torch", "triton", "jax", "jaxlib",
    "numba", "llvmlite", "tinygrad", "onnxruntime", "cupy", "mlx", "tensorflow", "cellfold",
    "cellfold_laws", "pytest", "_pytest", "hypothesis",
}  # fmt: skip


@dataclass
class Shipment:
    """By the home and the name of an attribute, `state` holds its pickle, and `left` its type.

    A type is None for what the module sets up itself on first use, as the child's will.
    """

    target: str | bytes
    state: dict[tuple[str, str], bytes] = field(default_factory=dict)
    left: dict[tuple[str, str], str | None] = field(default_factory=dict)
    folder: str | None = None

    def unpack(self) -> Any:
        """In the child. Equal values stay as they are, since their identity may matter."""
        sys.path[:0] = filter(None, [self.folder])
        changes = []
        for home, name, sent in _at_home(self.state):
            if name not in vars(home) or _pickled(vars(home)[name], home) != sent:
                changes.append((home, name, pickle.loads(sent)))
        for home, name, kind in _at_home(self.left):
            if kind not in (None, type(vars(home).get(name)).__name__):
                raise CheckError(f"{home.__name__}.{name} is now a {kind}, which has no pickle")
        for change in changes:
            setattr(*change)
        return self.target if isinstance(self.target, str) else pickle.loads(self.target)


def _at_home(entries: dict[tuple[str, str], T]) -> Iterator[tuple[Any, str, T]]:
    """What the child cannot import by name, the kernel cannot either."""
    for (place, name), entry in entries.items():
        try:
            home = pkgutil.resolve_name(place)
        except (ImportError, AttributeError, ValueError):
            continue
        yield home, name, entry


def pack(kernel: Any, *, with_globals: bool) -> Shipment:
    """Raises if the function, or one that was patched in, has no pickle."""
    inner = kernel.func if isinstance(kernel, functools.partial) else kernel
    module = _module_of(inner)
    copied = module if with_globals and module and not is_installed(module) else None
    return _with_state(Shipment(_dumps(kernel, copied)), _Reach(kernel), copied)


def pack_named(target: str) -> Shipment | None:
    """For `MODULE:FUNC` or `FILE.py:FUNC`, if this process has that module loaded."""
    place, _, name = target.rpartition(":")
    is_file = place.endswith(".py")
    module = sys.modules.get(Path(place).stem if is_file else place)
    if module is None or _in_a_framework(module):
        return None
    if is_file and Path(getattr(module, "__file__", None) or "") != Path(place).resolve():
        return None
    folder = str(Path(place).resolve().parent) if is_file else None
    named = Shipment(f"{module.__name__}:{name}", folder=folder)
    return _with_state(named, _Reach(module, *name.split(".")), None)


def reaches_triton(kernel: Any) -> bool:
    return any(
        type(value).__module__.startswith("triton.") for value in _Reach(kernel).seen.values()
    )


def is_installed(module: Any) -> bool:
    top, file = module.__name__.partition(".")[0], getattr(module, "__file__", None)
    if file is None:
        return bool(top != "__main__")
    return top in ("cellfold", *sys.stdlib_module_names) or "site-packages" in Path(file).parts


def _with_state(shipment: Shipment, reach: "_Reach", copied: ModuleType | None) -> Shipment:
    for (place, name), (home, value) in reach.found.items():
        if _module_of(home) is copied or place.startswith("__main__:"):
            continue  # These travel inside the function's own pickle.
        is_an_address = type(value) is int and 2**40 < value < 2**48 and value.bit_count() > 1
        if not is_an_address and (sent := _pickled(value, home)):
            shipment.state[place, name] = sent
        elif _is_a_stand_in(value):
            raise pickle.PicklingError(f"{place}{name} cannot be pickled")
        elif not _in_a_framework(home):
            shipment.left[place, name] = type(value).__name__
    for together in reach.assigned:  # Such as a handle, and the flag that says it is open.
        if together & shipment.left.keys():
            shipment.left |= dict.fromkeys(together)
    shipment.state = {key: sent for key, sent in shipment.state.items() if key not in shipment.left}
    return shipment


def _is_a_stand_in(value: Any) -> bool:
    function = isinstance(value, FunctionType | MethodType | functools.partial)
    return type(value).__module__ == "unittest.mock" or (function and not _in_a_framework(value))


def _module_of(value: Any) -> ModuleType | None:
    if isinstance(value, ModuleType):
        return value
    return sys.modules.get(str(getattr(value, "__module__", None)))


def _in_a_framework(value: Any) -> bool:
    module = _module_of(value)
    return module is not None and module.__name__.partition(".")[0] in _FRAMEWORKS


def _dumps(value: Any, copied: ModuleType | None) -> bytes:
    """What is defined in the module `copied` goes by value, not by name."""
    if copied is None or copied.__name__ in cloudpickle.list_registry_pickle_by_value():
        return bytes(cloudpickle.dumps(value))
    cloudpickle.register_pickle_by_value(copied)
    try:
        return bytes(cloudpickle.dumps(value))
    finally:
        cloudpickle.unregister_pickle_by_value(copied)


def _pickled(value: Any, home: Any) -> bytes | None:
    """A function from a test's file goes by value, since the child may not find that file."""
    module = _module_of(value) if isinstance(value, FunctionType) else None
    foreign = module and module is not _module_of(home) and not is_installed(module)
    for copied in (module, None) if foreign else (None,):
        try:
            return _dumps(value, copied)
        except Exception:
            continue
    return None


def _names(code: CodeType) -> Iterator[str]:
    """Globals, attributes and imports, and the strings that `getattr` may be given."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
        elif isinstance(constant, str) and constant.isidentifier():
            yield constant


class _Reach:
    """The attributes of modules and classes that code may read, starting from one object."""

    def __init__(self, start: Any, *names: str) -> None:
        self.names = {*names, "__call__", "__init__", "forward"}
        self.seen: dict[int, Any] = {}
        self.homes: dict[str, Any] = {}
        self.found: dict[tuple[str, str], tuple[Any, Any]] = {}
        #: For each function, the globals that it assigns.
        self.assigned: list[set[tuple[str, str]]] = []
        waiting = [start]
        while waiting:
            while waiting:
                if id(value := waiting.pop()) not in self.seen:
                    self.seen[id(value)] = value
                    waiting += self._inside(value)
            waiting += self._new_attributes()

    def _new_attributes(self) -> Iterator[Any]:
        for place, home in self.homes.items():
            for name in sorted(self.names & vars(home).keys()):
                value = vars(home)[name]
                private = name.startswith("__") or _in_a_framework(home)
                patchable = not private or callable(value) or isinstance(value, ModuleType | float)
                if patchable and (place, name) not in self.found:
                    self.found[place, name] = home, value
                    yield value

    def _inside(self, value: Any) -> list[Any]:
        if isinstance(value, ModuleType):
            if sys.modules.get(value.__name__) is value:
                self.homes[f"{value.__name__}:"] = value
            return []
        if isinstance(value, FunctionType):
            return self._inside_function(value)
        if isinstance(value, type):
            if _in_a_framework(value):
                return []
            if id(getattr(_module_of(value), value.__qualname__, None)) == id(value):
                self.homes[f"{value.__module__}:{value.__qualname__}"] = value
                return list(value.__bases__)
            return [*value.__bases__, *vars(value).values()]
        if isinstance(value, functools.partial):
            return [value.func, *value.args, *value.keywords.values()]
        if isinstance(value, dict | list | tuple):
            return list(value.values() if isinstance(value, dict) else value)[:1000]
        if isinstance(value, MethodType):
            return [value.__func__, value.__self__]
        if isinstance(value, staticmethod | classmethod | property):
            return [value.fget if isinstance(value, property) else value.__func__]
        own = getattr(value, "__dict__", {})
        if _in_a_framework(type(value)):  # Such as a compiler's wrapper of the user's function.
            return [inner for inner in own.values() if isinstance(inner, FunctionType)]
        return [type(value), *own.values()]

    def _inside_function(self, function: FunctionType) -> list[Any]:
        inner = [*(function.__defaults__ or ()), *vars(function).values()]
        module = sys.modules.get(function.__globals__.get("__name__", ""))
        if module is not None and _in_a_framework(module):
            return inner
        for cell in function.__closure__ or ():
            try:
                inner.append(cell.cell_contents)
            except ValueError:
                continue
        names = set(_names(function.__code__))
        self.names |= names
        stores = (i.argval for i in dis.get_instructions(function) if i.opname == "STORE_GLOBAL")
        self.assigned.append({(f"{function.__globals__.get('__name__')}:", n) for n in stores})
        imports = (*names, *(f"{function.__globals__.get('__package__')}.{n}" for n in names))
        inner += [sys.modules[name] for name in imports if name in sys.modules]
        inner += [function.__globals__[name] for name in names & function.__globals__.keys()]
        # A function that goes by value takes its globals along.
        named = getattr(module, function.__qualname__.partition(".")[0], None) is not None
        return [*inner, module] if named and "<" not in function.__qualname__ else inner

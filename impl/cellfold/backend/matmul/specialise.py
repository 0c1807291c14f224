"""Give a module's functions other globals, so that one source can be compiled and be proved."""

from collections.abc import Callable, Mapping
from types import FunctionType, ModuleType
from typing import Any


def specialise(
    modules: list[ModuleType],
    bindings: Mapping[str, object],
    wrap: Callable[[FunctionType], object] = lambda function: function,
) -> dict[str, Any]:
    """The modules' own functions, with their code unchanged and some global names bound anew."""
    names: dict[str, Any] = {}
    for module in modules:
        names.update(vars(module))
    own = {module.__name__ for module in modules}
    for name, value in list(names.items()):
        if isinstance(value, FunctionType) and value.__module__ in own:
            names[name] = wrap(FunctionType(value.__code__, names, name))
    names.update(bindings)
    return names

"""Adapters for array libraries. The one for `x` is the class `Adapter` in `x_lib.py`."""

import importlib
import importlib.util

from cellfold_laws.check.libraries.library import Library
from cellfold_laws.check.options import CheckError


def load(name: str, device: str | None = None) -> Library:
    """A library with an adapter of its own, or else any Array API module."""
    adapter = f"{__name__}.{name}_lib"
    library: Library
    if "." not in name and importlib.util.find_spec(adapter):
        library = importlib.import_module(adapter).Adapter()
    else:
        from cellfold_laws.check.libraries.array_api import ArrayApi

        module = importlib.import_module(name)
        if not hasattr(module, "asarray"):
            raise CheckError(f"{name} is not an Array API module; name a function as {name}:FUNC")
        library = ArrayApi(module)
    if device is not None:
        library.use(device)
    return library

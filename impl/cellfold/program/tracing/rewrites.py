"""What a public operation does to traced tensors: record core operations in its place.

Each rewrite takes the operation's own arguments, and refuses them as the operation would. An
operation that has none is run as it is written, which works if it only calls other operations.
"""

import functools
import importlib
import inspect
from collections.abc import Callable
from typing import Any

from cellfold.errors import CannotBufferize
from cellfold.program.compiling import Compiled
from cellfold.program.tracing import rewrite_arithmetic, rewrite_layout
from cellfold.program.tracing.traced import Recorder, Traced, refusal

REWRITES: dict[str, Callable[..., Any]] = {**rewrite_layout.REWRITES, **rewrite_arithmetic.REWRITES}

_CONSTANTS = frozenset({
    "after", "axis", "before", "count", "initial", "loops", "mode", "offset", "order",
    "reduction", "scale", "shape", "start", "step", "strides",
})  # fmt: skip
"""The parameters that become part of the program's text."""


def rewrite(recorder: Recorder, name: str, args: Any, kwargs: Any) -> Any:
    public = getattr(importlib.import_module("cellfold"), name, None)
    if public is not None:
        _require_constants(name, _signature(public).bind(*args, **kwargs).arguments)
    try:
        if name in REWRITES:
            return REWRITES[name](recorder, *args, **kwargs)
        if public is None or name in ("from_list", "from_storage", "save"):
            raise refusal("unbufferizable tensor operation", name)
        return public.__wrapped__(*args, **kwargs)
    except CannotBufferize as error:
        # Met inside a function of elements, it was given the name of that operation.
        error.operation = "cannot bufferize"
        raise


_signature = functools.cache(inspect.signature)


def _require_constants(name: str, arguments: dict[str, Any]) -> None:
    if arguments.get("opaque"):
        raise refusal("opaque call on a traced tensor", f"{name} with opaque=True")
    for parameter, given in arguments.items():
        for item in given if isinstance(given, list | tuple) else (given,):
            if isinstance(item, Traced) and parameter in _CONSTANTS:
                raise refusal(f"non-constant {parameter} of {name}", item)
            if isinstance(item, Compiled):
                raise refusal("compiled function used as a value", item)

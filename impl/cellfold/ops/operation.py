"""What every public operation shares."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")


def operation(function: Callable[P, R]) -> Callable[P, R]:
    """Hand the call to an argument that has `__cellfold_operation__(name, args, kwargs)`."""

    @functools.wraps(function)
    def run(*args: Any, **kwargs: Any) -> Any:
        for argument in (*args, *kwargs.values()):
            for part in argument if isinstance(argument, list | tuple) else (argument,):
                if hook := getattr(part, "__cellfold_operation__", None):
                    return hook(function.__name__, args, kwargs)
        return function(*args, **kwargs)

    return run

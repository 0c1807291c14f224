"""An attribute that is computed on first use."""

import functools
from typing import TYPE_CHECKING, Any, TypeVar

T = TypeVar("T")


class cached(functools.cached_property[T]):
    """Python 3.11's own holds a lock as it computes, which a child that is forked then inherits."""

    if not TYPE_CHECKING:

        def __get__(self, instance: Any, owner: Any = None) -> Any:
            if instance is None:
                return self
            return vars(instance).setdefault(self.attrname, self.func(instance))

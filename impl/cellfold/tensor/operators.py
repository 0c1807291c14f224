"""Python's operators in terms of the public operations, for anything that has a shape."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Self

from cellfold.plan.shapes import Shape

OPERATIONS: dict[str, Callable[..., Any]] = {}
"""The public operations by name. They are built on tensors, so `cellfold` fills this in."""

OPERATOR_UFUNCS = frozenset({
    "matmul", "add", "subtract", "multiply", "divide", "bitwise_and", "bitwise_or", "bitwise_xor",
    "less", "less_equal", "greater", "greater_equal", "equal", "not_equal",
})  # fmt: skip


def _binary(name: str, reflected: bool = False) -> Callable[[Any, Any], Any]:
    def method(self: Any, other: Any) -> Any:
        if other is None or isinstance(other, str):
            return NotImplemented
        return OPERATIONS[name](other, self) if reflected else OPERATIONS[name](self, other)

    return method


def _both(name: str) -> tuple[Callable[[Any, Any], Any], Callable[[Any, Any], Any]]:
    return _binary(name), _binary(name, reflected=True)


class Operators:
    """A mixin. It touches no values, so tensors and traced tensors share it."""

    __slots__ = ()
    __array_ufunc__: Any = None
    __hash__ = None  # type: ignore[assignment]

    if TYPE_CHECKING:

        @property
        def shape(self) -> Shape: ...

    __matmul__, __rmatmul__ = _both("matmul")
    __add__, __radd__ = _both("add")
    __sub__, __rsub__ = _both("subtract")
    __mul__, __rmul__ = _both("multiply")
    __truediv__, __rtruediv__ = _both("divide")
    __and__, __rand__ = _both("bitwise_and")
    __or__, __ror__ = _both("bitwise_or")
    __xor__, __rxor__ = _both("bitwise_xor")
    __lt__, __le__ = _binary("less"), _binary("less_equal")
    __gt__, __ge__ = _binary("greater"), _binary("greater_equal")
    __eq__, __ne__ = _binary("equal"), _binary("not_equal")

    def __getitem__(self, key: Any) -> Self:
        return self._through("index", key)

    def __neg__(self) -> Self:
        return self._through("negative")

    def __pos__(self) -> Self:
        return self

    def __abs__(self) -> Self:
        return self._through("abs")

    def __invert__(self) -> Self:
        return self._through("invert")

    def __pow__(self, exponent: float) -> Self:
        return self._through("apply", lambda x: x**exponent)

    def astype(self, dtype: Any) -> Self:
        return self._through("astype", dtype)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def T(self) -> Self:
        """The axes in reverse order."""
        return self._through("transpose", tuple(reversed(range(self.ndim))))

    @property
    def mT(self) -> Self:
        """The last two axes exchanged."""
        return self._through("transpose", (*range(self.ndim - 2), -1, -2))

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a tensor of rank 0 has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Self]:
        return (self[row] for row in range(len(self)))

    def _through(self, name: str, *arguments: Any) -> Self:
        return OPERATIONS[name](self, *arguments)  # type: ignore[no-any-return]

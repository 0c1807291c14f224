"""The proof for scan, take and scatter: the same operation, on operands with the same cells."""

from collections.abc import Callable, Mapping, Sequence

import z3

from cellfold_laws.validation.points import any_point
from cellfold_laws.validation.result import Failure
from cellfold_laws.validation.symbolic import Claim, Prover, Reader, Row, every
from cellfold_spec.tensor_programs import AlongAxis, Operand, Operation, Scan, Scatter, Take

Rows = Mapping[str, Row]


def prove_same(
    prover: Prover, ours: tuple[Operand, AlongAxis, Rows], theirs: tuple[Operand, Operation, Rows]
) -> None:
    """Each side is a result, its operation, and what its operands hold."""
    (out, operation, memory), (result, defined, values) = ours, theirs
    if not isinstance(defined, AlongAxis) or _form(out, operation) != _form(result, defined):
        raise Failure(f"it does not have the form of {result.name}", certain=False)
    same = every(a == b for a, b in zip(_arithmetic(operation), _arithmetic(defined), strict=True))
    prover.prove(any_point("i", ()), [Claim(same, lambda _: "it combines elements otherwise")])
    for buffer, value in zip(_operands(operation), _operands(defined), strict=True):
        if buffer.name == out.name:
            raise Failure(f"it reads {out.name} while it writes it", certain=False)
        point, reader = any_point("i", value.shape), Reader(memory)
        alike = reader.read(buffer, point.at) == Reader(values).read(value, point.at)
        why = f"{result.name} is made from {value.name}, and this from"
        claim = Claim(alike, lambda model, it=reader, why=why: f"{why} {it.show(model)}")  # type: ignore[misc]
        prover.prove(point, [*reader.legal(), claim])


def _operands(operation: AlongAxis) -> list[Operand]:
    return [field for field in vars(operation).values() if isinstance(field, Operand)]


def _form(result: Operand, operation: AlongAxis) -> object:
    shapes = [it.shape for it in (result, *_operands(operation))]
    return type(operation), operation.axis, shapes, getattr(operation, "initial", ())


def _arithmetic(operation: AlongAxis) -> Sequence[object]:
    """Each function of the operation, on any words."""

    def on_any(function: Callable[..., object], arity: int) -> object:
        return function(*(z3.Int(f"word{number}") for number in range(arity)))

    match operation:
        case Scan(_, _, combiners, initial, finish):
            return [
                *(on_any(it, len(initial) + 1) for it in combiners),
                on_any(finish, len(initial)),
            ]
        case Scatter(combiner=combiner):
            return [on_any(combiner, 2)]
        case Take():
            return []

"""The rounding bound of a whole call: each step's own error, and what it carries from earlier."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cellfold_laws.check.cases import Node
from cellfold_laws.check.formats import Array, Precision
from cellfold_laws.check.judging.reference import CLOSED_FORMS
from cellfold_laws.check.judging.tolerance import error_bound
from cellfold_laws.check.operations_and_laws import PRODUCTS, ROUNDING


def bounds(nodes: Sequence[Node], operands: Sequence[Array], precision: Precision) -> list[Array]:
    """For each result, the most that each cell may be off.

    A step takes at most one earlier result, and never as a divisor.
    """
    masses = [np.asarray(abs(operand)) for operand in operands]
    errors = [np.zeros_like(mass) for mass in masses]
    for node in nodes:
        inputs = [masses[i] for i in node.inputs]
        made = _of_magnitudes(node, inputs)
        off = [np.zeros_like(mass) for mass in made]
        if max(node.inputs) >= len(operands):
            scales = node.op in ("multiply", "matmul")
            carried = [(masses if scales and i < len(operands) else errors)[i] for i in node.inputs]
            unpadded = node.arguments | {"value": 0} if node.op == "pad" else node.arguments
            off = _of_magnitudes(replace(node, arguments=unpadded), carried)
        if node.op in ROUNDING:
            off = [
                np.asarray(error + error_bound(mass + error, _terms(node, inputs, mass), precision))
                for mass, error in zip(made, off, strict=True)
            ]
        masses += made
        errors += off
    return errors[len(operands) + len(nodes) - 1 :]


def _of_magnitudes(node: Node, inputs: Sequence[Array]) -> list[Array]:
    op = "add" if node.op == "subtract" else node.op
    return CLOSED_FORMS.evaluate([Node(op, tuple(range(len(inputs))), node.arguments)], inputs)


def _terms(node: Node, inputs: Sequence[Array], result: Array) -> int:
    """How many terms each cell of `result` is the sum of."""
    if node.op in PRODUCTS:
        return int(inputs[0].shape[-1]) + len(inputs) - 2
    if node.op == "matmul_grads":
        return int(inputs[2].size * inputs[0].shape[-1]) // max(result.size, 1)
    if node.op == "sum":
        return int(inputs[0].shape[node.arguments["axis"]])
    return 2 if node.op in ("add", "subtract") else 1

"""The entry point of `torch.compile(model, backend="cellfold")`. It hands in the prover."""

from collections.abc import Sequence
from typing import Any

import cellfold_laws
from cellfold.program import Lowered, Program
from cellfold.torch.compiler import between, capture
from cellfold.torch.compiler.options import Options


def cellfold(module: Any, examples: Sequence[Any], **arguments: Any) -> Any:
    return capture.compiled(module, examples, Options.of(**arguments), _prove)


def _prove(program: Program, lowered: Lowered) -> Any:
    return cellfold_laws.validate(program, lowered)


between.surround_calls_of(cellfold)

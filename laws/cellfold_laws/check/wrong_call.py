"""Tells a target that is being called wrongly from one that is wrong."""

import math
from collections.abc import Iterator, Sequence
from itertools import product

from cellfold_laws.check.cases import Case, Reply
from cellfold_laws.check.operations_and_laws import ALONG_AN_AXIS, PRODUCTS
from cellfold_laws.check.options import CheckError
from cellfold_laws.check.probes.graph import Graph
from cellfold_laws.check.probes.graph_steps import Move
from cellfold_laws.check.probes.probe import PLAIN, Probe
from cellfold_laws.check.probes.product import Product
from cellfold_laws.check.suites import Suite
from cellfold_laws.check.targets.function import expected_call
from cellfold_laws.check.targets.target import Target

#: Each try of a target that crashes starts a process. One that raises is quick.
_TRIES, _CRASH = 400, 40
_OF_JAX = ("jax", "'at'", "block_until_ready")


def has_worked(case: Case, replies: Sequence[Reply]) -> bool:
    """A refusal, or an answer to an empty or a bad case, shows nothing of that."""
    full = all(all(view.shape) for view in case.calls[0].operands)
    return full and case.calls[0].rule != "refused" and all(r.status == "ok" for r in replies)


def require_callable(target: Target, name: str, suite: Suite, first: Reply, timeout: float) -> None:
    """Raises unless the target answers one of the cases that a kernel is likeliest to take."""
    spent = 0
    for probe in _likeliest(suite):
        case = probe.build()
        (replies,) = target.run([case], timeout)
        if has_worked(case, replies) or replies[-1].status == "hung":
            target.restart()
            return
        spent += _CRASH if replies[-1].status == "crashed" else 1
        if spent >= _TRIES:
            break
    options, op = suite.scope.options, suite.scope.op
    how = f" as {expected_call(op, options)} on {options.arrays} arrays"
    others = ("jax", "torch") if any(w in first.message for w in _OF_JAX) else ("torch", "jax")
    flags = [f"--arrays {name}" for name in (*others, "numpy") if name != options.arrays]
    flags += ["--device", "--dtype", "--op", *["--axes"] * (op in ALONG_AN_AXIS), "--ranks"]
    if target.abilities.blas:
        how, flags = " as a BLAS gemm", ["the name of a cblas_sgemm or an sgemm_"]
    elif target.abilities.library or name.startswith("exec:"):
        how, flags = "", flags[2 if target.abilities.library else 3 :]
    raise CheckError(
        f"cannot call {name}{how}: it fails on every {suite.scope.dtype} case, the first with "
        f"{first.message}; try {', '.join(flags)}"
    )


def _likeliest(suite: Suite) -> Iterator[Probe]:
    """Contiguous operands of each rank: whole blocks first, and then small ones of any shape."""
    scope = suite.scope
    ranks = sorted(scope.ranks, key=lambda rank: (rank != 2, rank))
    for side, rank in (*product((64, 256), ranks[:3]), *product((16, 128, 1024, 4, 1), ranks)):
        probe: Probe | None
        if scope.op == "chain":
            break
        if scope.op in PRODUCTS:
            batch = (2,) * (rank - 2)
            extents = min(side, 256), side, min(side, 256)
            probe = Product(scope, *extents, batch, batch, "ab" * (rank == 1)).but()
        else:
            shape = (*(2,) * (rank - 2), min(side, 256), side)[-rank:]
            probe = Graph(scope, shape, (Move(scope.op, -1, 0, side),)).but()
        yield from [probe] if probe else []
    yield from (
        probe for probe in suite.plan() if PLAIN in probe.tells and math.prod(probe.size) < 2**16
    )

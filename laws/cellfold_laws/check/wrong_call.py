"""Tells a target that is being called wrongly from one that is wrong."""

from collections.abc import Sequence

from cellfold_laws.check.cases import Case, Reply
from cellfold_laws.check.operations_and_laws import ALONG_AN_AXIS
from cellfold_laws.check.options import CheckError
from cellfold_laws.check.suites import AnySuite
from cellfold_laws.check.targets.function import expected_call
from cellfold_laws.check.targets.target import Target

#: Each try of a target that crashes starts a process. One that raises is quick.
_TRIES, _CRASH = 400, 40
_OF_JAX = ("jax", "'at'", "block_until_ready")


def has_worked(case: Case, replies: Sequence[Reply]) -> bool:
    """A refusal, or an answer to an empty or a bad case, shows nothing of that."""
    full = all(all(view.shape) for view in case.calls[0].operands)
    return full and case.calls[0].rule != "refused" and all(r.status == "ok" for r in replies)


def require_callable(
    target: Target, name: str, suite: AnySuite, first: Reply, timeout: float
) -> None:
    """Raises unless the target answers one of the cases that a kernel is likeliest to take."""
    spent = 0
    for probe in suite.likeliest():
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
    if options.reference is not None:
        how, flags = (
            f" with the maker's arguments on {options.arrays} arrays",
            [*flags[:3], "--size"],
        )
    elif target.abilities.blas:
        how, flags = " as a BLAS gemm", ["the name of a cblas_sgemm or an sgemm_"]
    elif target.abilities.library or name.startswith("exec:"):
        how, flags = "", flags[2 if target.abilities.library else 3 :]
    raise CheckError(
        f"cannot call {name}{how}: it fails on every {suite.scope.dtype} case, the first with "
        f"{first.message}; try {', '.join(flags)}"
    )

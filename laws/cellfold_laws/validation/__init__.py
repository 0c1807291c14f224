"""Translation validation: Z3 proves one buffer program equal to its source, for all inputs.

Nothing here calls the pass or any of its analyses. Both programs are put into the spec's terms
(`meanings`), and the spec's own definitions of a cell are run at a symbolic index (`simulation`).
"""

import time
from dataclasses import replace

from cellfold.program import Lowered, Program
from cellfold_laws.validation.result import Counterexample, Failure, Validation
from cellfold_laws.validation.simulation import Simulation
from cellfold_laws.validation.witness import find_witness

__all__ = ["Counterexample", "Validation", "validate"]


def validate(program: Program, lowered: Lowered) -> Validation:
    """Prove that `lowered` gives `program`'s bits and refusals, whatever its inputs hold.

    The result's `ok` is true only if Z3 proved it. A translation is refuted only by a memory fault
    or by inputs on which the two programs differ. Anything else is inconclusive.
    """
    for name, given, kind in (("program", program, Program), ("lowered", lowered, Lowered)):
        if not isinstance(given, kind):
            raise TypeError(f"validate: {name} must be a {kind.__name__}, not {given!r}")
    found = _validate(program, lowered)
    if found.ok and lowered.source is not program:
        # Called in a trace, a buffer program is its source, so that must be right too.
        inlined = _validate(lowered.source, lowered)
        return (
            found
            if inlined.ok
            else replace(inlined, reason=f"its `source` is another program: {inlined.reason}")
        )
    return found


def _validate(program: Program, lowered: Lowered) -> Validation:
    start = time.perf_counter()
    simulation = Simulation(program, lowered)
    try:
        simulation.run()
    except Failure as failure:
        witness = None if failure.certain else find_witness(program, lowered)
        found = Counterexample(failure.instruction, failure.cell, witness)
        refuted = failure.certain or witness is not None
        return Validation(
            "refuted" if refuted else "inconclusive",
            simulation.prover.queries,
            time.perf_counter() - start,
            failure.reason,
            found if refuted else None,
        )
    except (LookupError, TypeError, ValueError) as error:
        reason = f"a program is not well formed: {error}"
        return Validation("inconclusive", 0, time.perf_counter() - start, reason)
    return Validation("proved", simulation.prover.queries, time.perf_counter() - start)

"""What runs in the copy that `obligations.thresholds` makes. It prints the first that fails."""

import json
import sys
from collections.abc import Iterator, Sequence

from cellfold_laws import catalogue, obligations
from cellfold_laws.catalogue import generic_laws, sweeps
from cellfold_laws.provers.claims import Result
from cellfold_spec.operations import operation_gives_its_bits


def _results(names: Sequence[str], effort: str, seed: int) -> Iterator[tuple[str, Result]]:
    """A name is a law's or an operation's. With none, every operation is tried."""
    for row in catalogue.rows():
        if (row.name in names or not names) and operation_gives_its_bits in generic_laws.laws_of(
            row
        ):
            yield row.name, sweeps.on_small_sizes(row, seed, 1 if effort == "quick" else 8)
    for duty in obligations.load():
        if duty.law in names and duty.method in ("hypothesis", "sweep"):
            yield duty.law, duty.run(effort, seed)


def _worst(names: Sequence[str], effort: str, seed: int) -> Sequence[str]:
    cases = 0
    for name, (verdict, detail) in _results(names, effort, seed):
        if verdict != "tested":
            return name, verdict, detail
        cases += int(detail.split()[0])
    return "", "tested" if cases else "inconclusive", f"{cases} cases"


if __name__ == "__main__":
    print(json.dumps(_worst(*json.loads(sys.argv[1]))))

"""Which cases are tried, and in what order."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from cellfold_laws.check.catalogue import PRODUCTS
from cellfold_laws.check.probes import graph_sweep, product_sweep
from cellfold_laws.check.probes.graph import Graph
from cellfold_laws.check.probes.probe import Probe, Scope
from cellfold_laws.check.probes.product import Product
from cellfold_laws.check.probes.traits import measurements

#: For each effort: the share of the sweep that is kept, and the seeded cases as a share of it.
_EFFORT = {"quick": (0.25, 0.3), "default": (1.0, 0.3), "deep": (1.0, 12.0)}
#: These need more processes, and the compiled reference. An earlier finding may spare them.
_LAST = {"same_bits_any_threads": 1, "bits_match_the_spec": 2}


def plan(scope: Scope, share: float = 1.0, links: Sequence[str] = ()) -> list[Probe]:
    """The fixed sweep and then the seeded cases, with the laws taking turns.

    Any prefix of the plan is a fair sample of it. `share` thins it for a target that is slow or
    one of many, and `links` are the operations that a chain may use.
    """
    kept, seeded = _EFFORT[scope.options.effort]
    share = min(1.0, share * kept * (4 if scope.options.effort == "deep" else 1))
    random = scope.random()
    blank: Product | Graph
    if scope.op in PRODUCTS:
        blank, wishes = Product(scope, 1, 1, 1), list(product_sweep.sweep())
        extra = [product_sweep.generated(random) for _ in range(int(len(wishes) * seeded * share))]
    else:
        blank, wishes = Graph(scope, (), ()), list(graph_sweep.sweep(scope.op, links))
        count = int(len(wishes) * seeded * share * (3 if scope.op == "chain" else 1))
        extra = [graph_sweep.generated(random, scope.op, links) for _ in range(count)]
    # Each case has data of its own, so that no result is right by being an earlier one's.
    made = [blank.but(**wish, seed=i) for i, wish in enumerate((*wishes, *extra))]
    fixed = _in_turns(list(filter(None, dict.fromkeys(made[: len(wishes)]))), share)
    measured = list(measurements(scope)) if scope.op in PRODUCTS and scope.usual is None else []
    laws = len({probe.law for probe in fixed})
    ordered = [*fixed[:laws], *measured, *fixed[laws:], *filter(None, made[len(wishes) :])]
    return sorted(ordered, key=lambda probe: _LAST.get(probe.law, 0))


def _in_turns(probes: Sequence[Probe], share: float) -> list[Probe]:
    """Keeps a share of each law's probes, its smallest first, and spreads the laws evenly."""
    by_law: dict[str, list[Probe]] = defaultdict(list)
    for probe in probes:
        by_law[probe.law].append(probe)
    shuffle = np.random.default_rng(0)
    turns = []
    for own in by_law.values():
        first = min(own, key=lambda probe: max(math.prod(probe.size), 12))
        rest = [own[i] for i in shuffle.permutation(len(own)) if own[i] is not first]
        kept = [first, *rest][: math.ceil(len(own) * share)]
        turns += [(i / len(kept), probe) for i, probe in enumerate(kept)]
    return [probe for _, probe in sorted(turns, key=lambda turn: turn[0])]

"""Which cases are tried, and in what order."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cellfold_laws.check.catalog import PRODUCTS
from cellfold_laws.check.probes import graph_sweep, product_sweep
from cellfold_laws.check.probes.graph import Graph
from cellfold_laws.check.probes.probe import Probe, Scope
from cellfold_laws.check.probes.product import Product
from cellfold_laws.check.probes.traits import measurements

#: For each effort: the share of the sweep that is kept, and the seeded cases as a share of it.
_EFFORT = {"quick": (0.25, 0.3), "default": (1.0, 0.3), "deep": (1.0, 12.0)}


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
    by_law: dict[str, list[Probe]] = defaultdict(list)
    for probe in dict.fromkeys(blank.but(**wish) for wish in wishes):
        if probe is not None:
            by_law[probe.law].append(probe)
    shuffle = np.random.default_rng(0)
    for law, probes in by_law.items():
        first = min(probes, key=lambda probe: max(math.prod(probe.size), 12))
        rest = [probes[i] for i in shuffle.permutation(len(probes)) if probes[i] is not first]
        by_law[law] = [first, *rest][: math.ceil(len(probes) * share)]
    turns = [(i / len(probes), p) for probes in by_law.values() for i, p in enumerate(probes)]
    fixed = [probe for _, probe in sorted(turns, key=lambda turn: turn[0])]
    made = [blank.but(**wish, seed=len(wishes) + i) for i, wish in enumerate(extra)]
    measured = list(measurements(scope)) if scope.op in PRODUCTS and scope.usual is None else []
    start = len(by_law)
    numbered = [_numbered(probe, i) for i, probe in enumerate(fixed)]
    return [*numbered[:start], *measured, *numbered[start:], *filter(None, made)]


def _numbered(probe: Probe, seed: int) -> Probe:
    """Each case gets data of its own, so that no result is right by being an earlier one's."""
    return replace(probe, seed=seed)  # type: ignore[type-var]

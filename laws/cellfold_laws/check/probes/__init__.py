"""Which cases are tried, and in what order."""

import math
from collections import defaultdict
from collections.abc import Sequence, Set

import numpy as np

from cellfold_laws.check.operations_and_laws import PRODUCTS
from cellfold_laws.check.probes import graph_sweep, product_sweep
from cellfold_laws.check.probes.arithmetic_traits import measurements
from cellfold_laws.check.probes.graph import Graph
from cellfold_laws.check.probes.probe import Kind, Probe, Scope
from cellfold_laws.check.probes.product import Product

#: For each effort: the share of the sweep that is kept, and the seeded cases as a share of it.
_EFFORT = {"quick": (0.25, 0.3), "default": (1.0, 0.3), "deep": (1.0, 12.0)}
#: An earlier finding may explain the first of these, and spare the others their extra processes
#: and the compiled reference.
_LAST = {"out_may_be_an_operand": 1, "same_bits_any_threads": 2, "bits_match_the_spec": 3}
#: A later dtype of a library that compiles each shape has less, and gets only the telling cases.
_LEAST_FOR_CORE = 0.2


def plan(scope: Scope, share: float = 1.0, links: Sequence[str] = ()) -> list[Probe]:
    """A telling case for each kind of fault, the fixed sweep, and then the seeded cases.

    The laws take turns, so any prefix of the plan is a fair sample of it. `share` thins it for a
    target that is slow or one of many, and `links` are the operations that a chain may use.
    """
    kept, seeded = _EFFORT[scope.options.effort]
    keeps_core = share >= _LEAST_FOR_CORE or scope.usual is None
    share = min(1.0, share * kept * (4 if scope.options.effort == "deep" else 1))
    random = scope.random()
    blank: Product | Graph
    if scope.op in PRODUCTS:
        blank = Product(scope, 1, 1, 1)
        core, wishes = list(product_sweep.core()), list(product_sweep.sweep())
        extra = [product_sweep.generated(random) for _ in range(int(len(wishes) * seeded * share))]
    else:
        blank = Graph(scope, (), ())
        core, wishes = (list(f(scope.op, links)) for f in (graph_sweep.core, graph_sweep.sweep))
        count = int(len(wishes) * seeded * share * (1.5 if scope.op == "chain" else 1))
        extra = [graph_sweep.generated(random, scope.op, links) for _ in range(count)]
    # Each case has data of its own, so that no result is right by being an earlier one's.
    made = [blank.but(**wish, seed=i) for i, wish in enumerate((*core, *wishes, *extra))]
    swept: list[Probe] = list(filter(None, dict.fromkeys(made[: len(core) + len(wishes)])))
    telling = cheapest_telling(swept)
    fixed = in_turns(swept, share, set(made[: len(core) * keeps_core]))
    measured = list(measurements(scope)) if scope.op in PRODUCTS and scope.usual is None else []
    laws = len({probe.law for probe in fixed})
    ordered = list(dict.fromkeys([*telling, *fixed[:laws], *measured, *fixed[laws:]]))
    ordered += filter(None, made[len(core) + len(wishes) :])
    return sorted(ordered, key=lambda probe: _LAST.get(probe.law, 0))


def cheapest_telling(probes: Sequence[Probe]) -> list[Probe]:
    """One probe for each kind of fault that any of them would show, the cheap ones first."""
    found: dict[Kind, Probe] = {}
    for probe in sorted(probes, key=_cost):
        for kind in probe.tells:
            found.setdefault(kind, probe)
    return list(dict.fromkeys(found.values()))


def _cost(probe: Probe) -> int:
    return max(math.prod(probe.size), 12)


def in_turns(probes: Sequence[Probe], share: float, core: Set[object]) -> list[Probe]:
    """Keeps each law's smallest probe, its core and a share of the rest, and spreads the laws."""
    by_law: dict[str, list[Probe]] = defaultdict(list)
    for probe in probes:
        by_law[probe.law].append(probe)
    shuffle = np.random.default_rng(0)
    turns = []
    for own in by_law.values():
        first = dict.fromkeys([min(own, key=_cost), *(probe for probe in own if probe in core)])
        rest = [own[i] for i in shuffle.permutation(len(own)) if own[i] not in first]
        kept = [*first, *rest[: int(len(rest) * share)]]
        turns += [(i / len(kept), probe) for i, probe in enumerate(kept)]
    return [probe for _, probe in sorted(turns, key=lambda turn: turn[0])]

"""Obligations for `cellfold_spec.searching`. The catalogue's rows test more values."""

import itertools
from typing import Any

import numpy as np

import cellfold as cf
from cellfold.base import dtypes
from cellfold.plan.along_axis import plan_search
from cellfold_laws.generators import boundary_words
from cellfold_laws.obligations import obligation, z3_proof
from cellfold_laws.obligations.common.plan_proofs import (
    SCOPE,
    Facts,
    accepted,
    any_shape,
    call_with,
    prove_outcomes,
)
from cellfold_laws.provers.claims import Given, Result
from cellfold_spec import searching as spec

_SCOPE = f"{SCOPE}; up to three axes"
_RANKS = (2, 3, 5)


def _any_axes(given: Given, rank: int) -> Facts:
    axes = any_shape(given, "axes", min(rank, 3), None)
    return {"operation": "argmax", "shape": any_shape(given, "shape", rank), "axes": axes}


_OUTCOMES = spec.search_shape, spec.search_error
prove_outcomes(_OUTCOMES, _any_axes, plan_search, ranks=_RANKS, scope=_SCOPE)


@z3_proof(spec.search_cell, _SCOPE, rank=_RANKS)
def _(given: Given, rank: int) -> Any:
    facts: Facts = _any_axes(given, rank) | {"capacity": given.integer("capacity")}
    plan = accepted(plan_search, facts)
    index, term = given.index("index", plan.shape), given.index("term", plan.terms)
    read = tuple(plan.source((*index, *term)))
    return call_with(spec.search_cell, facts, index=index, terms=plan.terms, term=term, read=read)


@obligation(spec.search_finds_the_first, "sweep", "every dtype and triple of special values")
def _(seed: int) -> Result:
    total = 0
    for dtype, name in [(it, name) for it in dtypes.ALL for name in ("argmax", "argmin")]:
        triples = list(itertools.product(boundary_words.kinds(dtype.name), repeat=3))
        rows = np.array(triples, f"u{dtype.itemsize}").view(dtype)
        defined, result = getattr(spec, name)(rows, 1), getattr(cf, name)(rows, 1).numpy()
        if not spec.search_finds_the_first(defined, result):
            at = np.argmax(defined != result)
            return Result("refuted", f"{name} of {dtype} {rows[at].tolist()} gives {result[at]}")
        total += len(rows)
    return Result("tested", f"{total} cases")

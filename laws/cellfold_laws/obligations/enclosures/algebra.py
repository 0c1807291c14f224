"""The formulas of the rules, run on Z3's real numbers."""

import operator
from collections.abc import Callable
from typing import Any

from cellfold_laws.obligations import Law, obligation
from cellfold_laws.provers.reals import reals
from cellfold_laws.provers.symbolic import prove_formula
from cellfold_spec.enclosures import formulas, laws
from cellfold_spec.enclosures.laws import between

Theorem = Callable[[], list[Any]]
"""Gives the claim, and then the assumptions."""


def _over_the_reals(law: Law, scope: str) -> Callable[[Theorem], Theorem]:
    def register(theorem: Theorem) -> Theorem:
        obligation(law, "z3", scope)(lambda seed: prove_formula(*theorem()))
        return theorem

    return register


@_over_the_reals(laws.enclosure_relative_error, "`lowered`; all reals, relative errors to 1")
def _relative() -> list[Any]:
    value, low, high, error, most = reals("value low high error most")
    ends = formulas.lowered(low, most), -formulas.lowered(-high, most)
    claim = laws.enclosure_relative_error(value, error, ends)
    return [claim, between(value, (low, high)), abs(error) <= most, most <= 1]


@_over_the_reals(laws.enclosure_product_ends, "`product_ends`; all reals")
def _corners() -> list[Any]:
    a, a_low, a_high, b, b_low, b_high = reals("a a_low a_high b b_low b_high")
    ends = formulas.product_ends((a_low, a_high), (b_low, b_high))
    claim = laws.enclosure_product_ends(a, b, ends)
    return [claim, between(a, (a_low, a_high)), between(b, (b_low, b_high))]


@_over_the_reals(laws.enclosure_magnitude_ends, "`magnitude_ends`; all reals")
def _magnitude() -> list[Any]:
    value, low, high = reals("value low high")
    claim = laws.enclosure_magnitude_ends(value, formulas.magnitude_ends((low, high)))
    return [claim, between(value, (low, high))]


@_over_the_reals(laws.enclosure_product_radius, "`product_radius`; all reals and lengths")
def _radius() -> list[Any]:
    a, a_off, a_radius, b, b_off, b_radius = reals("a a_off a_radius b b_off b_radius")
    drift, so_far = reals("drift radius_so_far")
    radius = so_far + formulas.product_radius(operator.mul, a, a_radius, b, b_radius)
    claim = laws.enclosure_product_radius(drift + (a + a_off) * (b + b_off), a * b, radius)
    return [claim, abs(a_off) <= a_radius, abs(b_off) <= b_radius, abs(drift) <= so_far]


@_over_the_reals(laws.enclosure_sum_error, "`sum_error`; all reals, lengths and formats")
def _sum() -> list[Any]:
    """Each side is known by its error, its mass and its additions, and so its value is at most the
    first two together. Sums of every sign have the same bounds, so magnitudes will do.
    """
    unit, last, *sides = reals("unit last error0 mass0 additions0 error1 mass1 additions1")
    (errors, masses, additions), assumed = zip(sides[:3], sides[3:], strict=True), [unit > 0]
    for error, mass, count in (sides[:3], sides[3:]):
        assumed += [
            mass >= 0,
            count >= 0,
            between(error, (0, formulas.sum_error(count, unit, mass))),
        ]
        assumed += [last <= mass + error]
    assumed += [between(last, (0, unit * (sum(masses) + sum(errors))))]
    bound = formulas.sum_error(sum(additions) + 1, unit, sum(masses))
    return [laws.enclosure_sum_error(sum(errors) + last, 0, bound), *assumed]


@_over_the_reals(laws.enclosure_share_ends, "`share_ends`; all positive reals")
def _share() -> list[Any]:
    own, own_low, own_high, others, low, high = reals("own own_low own_high others low high")
    claim = laws.enclosure_share_ends(
        own, others, formulas.share_ends((own_low, own_high), (low, high))
    )
    return [
        claim,
        between(own, (own_low, own_high)),
        between(others, (low, high)),
        own_low > 0,
        low >= 0,
    ]


@_over_the_reals(laws.enclosure_square_ends, "`square_ends`; all reals and dimensions")
def _length() -> list[Any]:
    """Any move is a part along the vector and a part across it."""
    length, along, across, radius = reals("length along across radius")
    moved = (length + along) * (length + along) + across * across
    claim = laws.enclosure_square_ends(moved, formulas.square_ends(length, radius))
    return [claim, length >= 0, radius >= 0, along * along + across * across <= radius * radius]

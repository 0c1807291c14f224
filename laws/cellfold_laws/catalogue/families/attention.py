"""Attention."""

import numpy as np
from hypothesis import strategies as st

import cellfold as cf
from cellfold.base import dtypes
from cellfold_laws.catalogue.row import Row
from cellfold_laws.generators import sized_calls
from cellfold_laws.generators.calls import Call, Pick, plain
from cellfold_laws.generators.operands import shapes
from cellfold_laws.mutants import Mutant
from cellfold_laws.obligations import property_test
from cellfold_laws.provers.sampling import Draw
from cellfold_spec import dot_product_attention as spec
from cellfold_spec.shapes import Shape

_FILE = "cellfold/ops/attention.py"
_FORMULA, _PADDING = "attention_is_its_formula", "attention_ignores_masked_keys"


def _attention(pick: Pick, shape: Shape) -> Call:
    heads = [pick.among([n for n in (2, 1, 3) if it % n == 0] + [it]) for it in shape[-3:-2]]
    keys = (*shape[:-3], *heads, pick.among([3, 5, 1, 4, 0]))
    key, value = pick.operand((*keys, shape[-1])), pick.operand((*keys, pick.among([2, 3])))
    mask = pick.operand((*shape[:-1], keys[-1])[pick.among([-2, 0, -1]) :])
    return plain(
        "attention",
        shape,
        key,
        value,
        *pick.among([[pick.mask(mask)], [], [mask]]),
        causal=pick.among([True, False]),
        scale=pick.among([-0.001, None, 0.0003]),
        fused=pick.among([False, True]),
        accumulator=pick.among([None, "float64"]),
    )


@property_test(spec.attention_ignores_masked_keys, "float32; to 40 masked keys", (8, 30, 400))
def _(draw: Draw) -> bool:
    seen = np.array(draw(st.lists(st.booleans(), min_size=1, max_size=40), "seen"))
    random, fused = np.random.default_rng(draw(st.integers(0, 99), "seed")), draw(st.booleans())
    q, k, v = (random.standard_normal((2, n, 5), np.float32) for n in (3, len(seen), len(seen)))
    return spec.attention_ignores_masked_keys(
        cf.attention(q, k, v, seen, fused=fused).numpy(),
        cf.attention(q, k[:, seen], v[:, seen], fused=fused).numpy(),
    )


ROWS = [
    Row(
        "attention",
        _attention,
        (dtypes.FLOAT32, *dtypes.HALVES),
        "With `r = sqrt(scale)`: `softmax((query * r) @ (key * r).T + mask) @ value`. "
        "The scale is `1 / sqrt(features)` unless given",
        shapes=shapes(range(2, 5), 40),
        sized=sized_calls.attention,
        bits_law=spec.attention_is_its_formula,
        laws=[_PADDING],
        mutants=[
            Mutant(
                "scale_loses_its_sign", _FILE, "math.copysign(root, scale)", "root", (_FORMULA,)
            ),
            Mutant("causal_hides_itself", _FILE, "(queries - 1)", "queries", (_FORMULA,)),
            Mutant("mask_only_discourages", _FILE, "0.0, -math.inf", "0.0, -9.0", (_PADDING,)),
            Mutant(
                "a_query_that_sees_nothing_is_nan",
                _FILE,
                "may_be_masked=True",
                "may_be_masked=False",
                (_FORMULA, _PADDING),
            ),
        ],
    )
]

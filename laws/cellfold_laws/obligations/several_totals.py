"""Obligations for `cellfold_spec.several_totals`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from hypothesis import strategies as st

import cellfold as cf
from cellfold_laws.generators.calls import Care, Pick
from cellfold_laws.generators.element_calls import ROUNDED_BY_HALVES
from cellfold_laws.generators.operands import ANYHOW, NUMBERS, arrays, disguised, engine, shapes
from cellfold_laws.generators.program_calls import affine_map, as_function
from cellfold_laws.obligations import property_test
from cellfold_laws.provers.sampling import Draw
from cellfold_spec import several_totals as spec


def _crossed(a: Any, b: Any, x: Any, y: Any) -> tuple[Any, ...]:
    """Each next total is made from the other one."""
    return b - x, a * 2 + y


def _with_history(a: Any, history: Any, b: Any, x: Any, y: Any) -> tuple[Any, ...]:
    """An integer total writes down how the two others compared at each step."""
    return x - b, history * 3 + (a < b).astype(np.int64), a + y


@property_test(
    spec.totals_advance_together,
    f"two and three totals, of one dtype and of two; special values; {ANYHOW}",
    (10, 30, 600),
)
def _(draw: Draw) -> bool:
    dtype = draw(NUMBERS, "dtype")
    folds: list[tuple[Callable[..., Any], tuple[int, ...], Any]] = [
        (_with_history, (ROUNDED_BY_HALVES, 1, -5), (dtype, np.int64, dtype)),
        (_crossed, (3, ROUNDED_BY_HALVES), None),
        (_crossed, (0, 1), dtype),
    ]
    combiner, initial, named = draw(st.sampled_from(folds), "fold")
    out, inner = (draw(shapes(range(3), 20), name) for name in ("loops", "reduction"))
    other = draw(shapes(range(3), 20).filter(all), "second part's shape")
    parts = [draw(arrays(shape, dtype), "part") for shape in (out + inner, other)]
    read = as_function(affine_map(Pick(draw, Care.VALID), len(out + inner), other))
    options: dict[str, Any] = {
        **{"shape": out[::-1], "loops": out, "reduction": inner, "dtype": named},
        **{"maps": [lambda *point: point, read], "out_map": lambda *point: point[::-1]},
    }
    held = [disguised(draw, part) for part in parts]
    with engine(draw):
        results = [it.numpy() for it in cf.map_reduce(held, combiner, initial, **options)]
    return spec.totals_advance_together(
        spec.map_reduce(parts, combiner, initial, **options), results
    )

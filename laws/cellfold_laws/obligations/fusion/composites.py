"""Eager calls that are large enough to take another path than a small one does."""

import functools
import itertools
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

import numpy as np

import cellfold as cf
from cellfold.ops import fusing, gradients
from cellfold.ops.attention import Products
from cellfold.ops.matmul import linear, unrounded_product
from cellfold.ops.normalize import batch_norm
from cellfold_laws.obligations import obligation
from cellfold_laws.obligations.common.comparisons import Comparison, sweep
from cellfold_laws.obligations.common.seeded import Note, seeded_sweep
from cellfold_laws.provers.claims import Result
from cellfold_spec import fusion as spec
from cellfold_spec.cells import Array

_WAYS: dict[str, Callable[[Array], Array]] = {
    "dense": lambda x: x,
    "reversed": lambda x: np.flip(np.flip(x).copy()),
    "strided": lambda x: np.repeat(x, 2, 0)[::2],
    "broadcast": lambda x: np.broadcast_to(x[:1], x.shape),
    "transposed": np.asfortranarray,
}

_ROWS, _HEADS, _IMAGE, _PLAIN = (130, 67), (2, 130, 33), (2, 4, 35, 33), Products(False, None)

_COMPOSITES: dict[str, tuple[Callable[..., Any], Sequence[tuple[int, ...]]]] = {
    "softmax": (cf.softmax, [_ROWS]),
    "log_softmax": (lambda x: cf.log_softmax(x, 0), [_ROWS]),
    "layer_norm": (cf.layer_norm, [_ROWS, (67,), (67,)]),
    "rms_norm": (cf.rms_norm, [_ROWS, (67,)]),
    "var": (lambda x: cf.var(x, 1), [_ROWS]),
    "group_norm": (lambda x: cf.group_norm(x, 2), [_IMAGE]),
    "batch_norm": (lambda x, c: batch_norm(x, 1, c, c, c, c, 9.0), [_IMAGE, (4,)]),
    "conv2d": (functools.partial(cf.conv2d, padding=1), [_IMAGE, (5, 4, 3, 3), (5,)]),
    "depthwise conv2d": (functools.partial(cf.conv2d, groups=4), [_IMAGE, (4, 1, 3, 3)]),
    "linear": (lambda a, b, bias: linear(a, b, bias, True, None), [_ROWS, (67, 41), (41,)]),
    "attention": (cf.attention, [_HEADS, (1, 50, 33), (1, 50, 7), (130, 50)]),
    "softmax_grad": (
        functools.partial(gradients.softmax_grad, axis=-1, accumulator=None),
        [_ROWS] * 2,
    ),
    "log_softmax_grad": (functools.partial(gradients.log_softmax_grad, axis=-1), [_ROWS] * 2),
    "layer_norm_input_grad": (
        functools.partial(gradients.layer_norm_input_grad, accumulator=None),
        [_ROWS, _ROWS, (130, 1), (130, 1), (67,)],
    ),
    "layer_norm_weight_grad": (
        functools.partial(gradients.layer_norm_weight_grad, accumulator=None),
        [_ROWS, _ROWS, (130, 1), (130, 1)],
    ),
    "attention_grads": (
        lambda g, q, k, v: gradients.attention_grads(g, q, k, v, None, True, None, _PLAIN),
        [_HEADS] * 4,
    ),
}


def _both_ways(what: str, function: Callable[..., Any], *operands: Any) -> Comparison:
    """A call that is always split is never fused. One that should be fused and is not, fails."""

    def one_by_one() -> Any:
        with cf.context(always_split=True):
            return function(*(it if it is None else it.copy() for it in operands))

    def together() -> Any:
        run = mock.Mock(wraps=fusing.RUNNER["run"])
        with mock.patch.dict(fusing.RUNNER, run=run), cf.context(engine="threads", workers=2):
            results = function(*operands)
        run.assert_called()
        return results

    return Comparison(what, one_by_one, together)


def _answered(law: Callable[..., bool]) -> Callable[[Any, Any], bool]:
    return lambda *answers: all(isinstance(it, list) for it in answers) and law(*answers)


@obligation(
    spec.large_composite_is_its_operations,
    "sweep",
    "16 composites and gradients in float32, on over 2^13 elements; each in {ways} of the layouts "
    "dense, reversed, strided, broadcast and transposed",
    ways=(1, 2, 5),
)
def _(seed: int, ways: int) -> Result:
    values, turns = np.random.default_rng(seed), itertools.cycle(_WAYS)

    def comparisons() -> Iterator[Comparison]:
        for name, (function, shapes) in _COMPOSITES.items():
            for way in itertools.islice(turns, ways):
                operands = (_WAYS[way](values.standard_normal(it, np.float32)) for it in shapes)
                yield _both_ways(f"{name}, {way},", function, *operands)

    return sweep(_answered(spec.large_composite_is_its_operations), comparisons())


def _attentions(seed: int, tokens: int, dtype: str) -> Iterator[Comparison]:
    """What is planted at the last key is masked for every query but the last."""
    values = np.random.default_rng(seed)
    q, k, v = (values.standard_normal((n, tokens, 16)).astype(dtype) for n in (2, 1, 1))
    causal = functools.partial(cf.attention, causal=True, fused=True)
    yield _both_ways("ordinary values", causal, q, k, v)
    yield _both_ways("fewer keys than queries", causal, q, k[:, :200], v[:, :200])
    yield _both_ways("a bool mask", causal, q, k, v, values.random((tokens, tokens)) < 0.5)
    huge = 3e38 if dtype != "float16" else 6e4
    for odd in np.nan, np.inf, -np.inf, huge, -huge:
        key, value, mask = k.copy(), v.copy(), np.zeros(tokens, dtype)
        key[:, -1], value[:, -1], mask[-1] = odd, odd, odd
        yield _both_ways(f"a key of {odd}", causal, q, key, v)
        yield _both_ways(f"a value of {odd}", causal, q, k, value)
        yield _both_ways(f"a mask of {odd}", causal, q, k, v, mask)
    least = -np.ones(v.shape, f"u{v.itemsize}").view(dtype)
    least[:, -1] = 1
    yield _both_ways("totals that underflow to -0.0", causal, np.zeros_like(q), k, least)


@obligation(
    spec.attention_by_stretches_is_the_whole,
    "sweep",
    "causal and fused, with shared heads; (tokens, dtype) in {cases}; NaN, infinities and huge "
    "numbers among the masked keys, values and mask; totals that underflow to -0.0",
    cases=(
        [(260, "float32")],
        [(260, "float32")],
        [(260, "float32"), (385, "float16"), (513, "bfloat16"), (2100, "float32")],
    ),
)
def _(seed: int, cases: Sequence[tuple[int, str]]) -> Result:
    comparisons = (it for case in cases for it in _attentions(seed, *case))
    return sweep(_answered(spec.attention_by_stretches_is_the_whole), comparisons)


@seeded_sweep(
    spec.wide_product_is_its_fold,
    "half precision in float32 and float64, and float32 in float64; both profiles; five layouts; "
    "extents to 300; 1 or 3 threads",
    (6, 10, 600),
)
def _(rng: random.Random, note: Note) -> bool:
    dtype = rng.choice(("float16", "bfloat16", "float32"))
    total = rng.choice(("float64", "float64" if dtype == "float32" else None))
    rows, terms, columns = (rng.choice((1, 5, 40, 70, 300)) for _ in range(3))
    shapes = (2, rows, terms), rng.choice([(2, terms, columns), (terms, columns)])
    ways, values = rng.choices(list(_WAYS), k=2), np.random.default_rng(rng.getrandbits(32))
    note((dtype, total, shapes, ways))
    a, b = (
        _WAYS[way](values.standard_normal(shape).astype(dtype))
        for way, shape in zip(ways, shapes, strict=True)
    )
    with cf.context(workers=rng.choice((1, 3))):
        result = np.asarray(unrounded_product(a, b, rng.random() < 0.5, total))
    return result.dtype == (total or "float32") and spec.wide_product_is_its_fold(a, b, result)

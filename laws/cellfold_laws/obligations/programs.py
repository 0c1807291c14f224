"""Obligations for `cellfold_spec.programs`."""

import functools
import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from hypothesis import strategies as st

import cellfold as cf
from cellfold.ir import buffer_program as buffers
from cellfold.program import Lowered
from cellfold.program.bufferize import Policy
from cellfold_laws.generators import calls, element_calls, program_calls
from cellfold_laws.generators.calls import Care, Pick
from cellfold_laws.generators.functions import Function, functions
from cellfold_laws.generators.operands import (
    DTYPES,
    NUMBERS,
    arrays,
    disguised,
    engine,
    shapes,
)
from cellfold_laws.obligations import obligation, property_test
from cellfold_laws.obligations.common.call_tests import (
    draw_operands,
    sample_bits_on,
)
from cellfold_laws.obligations.common.outcomes import (
    error_of,
    refusal_of,
)
from cellfold_laws.provers.claims import Result
from cellfold_laws.provers.sampling import Draw
from cellfold_laws.validation import validate
from cellfold_laws.validation.concrete import spec_results
from cellfold_spec import programs as spec
from cellfold_spec.cells import Array, indices
from cellfold_spec.law import assume

POLICIES: tuple[Policy, ...] = ("reuse", "allocate")
_GENERATED = "generated functions of up to 8 operations, in float32"
_SHAPES = shapes(range(4), 40).filter(lambda shape: 0 not in shape)


sample_bits_on(
    spec.get_and_set_touch_one_cell,
    [program_calls.get, program_calls.set],
    _SHAPES,
    DTYPES,
    "every dtype",
)
sample_bits_on(
    spec.map_reduce_is_the_fold,
    [program_calls.map_reduce],
    _SHAPES,
    st.sampled_from([np.dtype(name) for name in ("float32", "int64", "float16")]),
    "maps with division and remainder; float32, float16 and int64",
)


@property_test(spec.output_map_reaches_each_cell_once, "ranks to 2", (30, 100, 2000))
def _(draw: Draw) -> bool:
    shape = draw(shapes(range(3), 12), "shape")
    loops = draw(st.sampled_from([shape, shape[::-1], (math.prod(shape),), (2, *shape)]), "loops")
    axes = program_calls.affine_map(Pick(draw, Care.VALID), len(loops), shape)
    out_map = program_calls.as_function(draw(st.just(axes), "map"))

    def function(x: Any) -> Any:
        options: Any = {"shape": shape, "loops": loops, "out_map": out_map, "maps": [lambda *_: ()]}
        return cf.map_reduce([x], lambda _, element: element, 0, **options)

    reached = [out_map(*point) for point in indices(loops)]
    refused = error_of(lambda: cf.trace(function, np.zeros((), np.float32))) is not None
    return spec.output_map_reaches_each_cell_once(shape, reached, refused)


def _arrays(results: Sequence[Any]) -> list[Array]:
    return [np.array(result) for result in results]


def _lowered(draw: Draw) -> tuple[Function, Lowered]:
    function, policy = draw(functions(), "function"), draw(st.sampled_from(POLICIES))
    return function, cf.bufferize(cf.trace(function, *function.inputs), policy=policy)


@property_test(spec.trace_keeps_bits, _GENERATED, (8, 20, 500))
def _(draw: Draw) -> bool:
    function = draw(functions(), "function")
    meaning = spec_results(cf.trace(function, *function.inputs), function.inputs)
    return spec.trace_keeps_bits(_arrays(function(*function.inputs)), meaning)


@property_test(
    spec.trace_keeps_bits, "single maps, folds and products; every number dtype", (20, 60, 1500)
)
def _(draw: Draw) -> bool:
    drawers, shape = (
        (*element_calls.FOLDS, *element_calls.MAPS, program_calls.matmul),
        draw(_SHAPES.filter(len)),
    )
    call = draw(calls.calls(drawers, Care.VALID, shape), "call")
    operands = draw_operands(draw, call, NUMBERS)
    function = functools.partial(call.run, cf)
    meaning = spec_results(cf.trace(function, *operands), operands)
    return spec.trace_keeps_bits(_arrays([function(*operands)]), meaning)


@property_test(spec.lowering_keeps_bits, f"{_GENERATED}; each also validated", (8, 20, 500))
def _(draw: Draw) -> bool:
    function, lowered = _lowered(draw)
    meanings = (spec_results(form, function.inputs) for form in (lowered.source, lowered))
    return spec.lowering_keeps_bits(*meanings) and validate(lowered.source, lowered).ok


def _hazards() -> Iterator[Callable[..., Any]]:
    """Functions of a square matrix and a position, each with a chance to reuse too much."""
    yield lambda x, _: (cf.set(y := x + 1, (1, 2), 5), y)
    yield lambda x, _: (cf.broadcast_to(y := -x, x.shape), cf.set(y, (0, 1), 5))
    yield lambda x, _: (cf.reshape(y := -x, (x.size,)), y * 2)
    yield lambda x, _: ((y := x * 2) + y[::-1].T).T
    yield lambda x, _: cf.concat([x[:3], cf.pad(x[:2, 1:], (0, 1), (0, 0), mode="edge"), x], 0)
    yield lambda x, i: cf.set(cf.set(x, (i, 1), 2), (2, i), cf.get(x[:, None], (1, 0, i)))
    yield lambda x, _: cf.broadcast_to(cf.sum(x @ x, 1, keepdims=True), (2, *x.shape)) - x
    yield lambda x, _: cf.max_pool2d(cf.upsample_nearest(cf.flip(x[None] * 3, 1), 2), 3) + 1


@obligation(
    spec.lowering_avoids_known_hazards,
    "z3",
    "all input values of 8 programs, under both policies, on matrices of side {side}",
    side=(4, 1000, 4099),
)
def _(seed: int, side: int) -> Result:
    examples = np.broadcast_to(np.float32(0), (side, side)), np.array(0)
    sources = [cf.trace(function, *examples) for function in _hazards()]
    found = [validate(it, cf.bufferize(it, policy=policy)) for it in sources for policy in POLICIES]
    if spec.lowering_avoids_known_hazards([it.verdict for it in found]):
        return Result("proved", f"{sum(it.queries for it in found)} queries")
    worst = min(found, key=lambda it: (it.ok, it.verdict != "refuted"))
    return Result(worst.verdict, str(worst))


@property_test(spec.buffer_programs_run_as_defined, f"{_GENERATED}; every engine", (8, 20, 500))
def _(draw: Draw) -> bool:
    function, lowered = _lowered(draw)
    held = [disguised(draw, array) for array in function.inputs]
    with engine(draw):
        results = _arrays(lowered(*held))
    return spec.buffer_programs_run_as_defined(spec_results(lowered, function.inputs), results)


@property_test(spec.calls_share_no_memory, _GENERATED, (8, 15, 300))
def _(draw: Draw) -> bool:
    function = draw(functions(4), "function")
    compiled, inputs = cf.compile(lambda *xs: [*function(*xs), *xs]), _arrays(function.inputs)
    results = compiled(*inputs)
    after, before = _arrays(inputs), _arrays([*function.inputs, *results])
    for array in inputs:
        array[...] = 77
    compiled(*inputs)
    return spec.calls_share_no_memory(before, after + _arrays(results))


@property_test(spec.calls_share_no_memory, "a constant that changes after the trace", (4, 8, 50))
def _(draw: Draw) -> bool:
    constant = draw(arrays(draw(_SHAPES, "shape"), np.dtype(np.int64)), "constant")
    view, x = constant[...], np.zeros(constant.shape, np.int64)
    view.flags.writeable = draw(st.booleans(), "writeable")
    lowered, before = cf.compile(lambda x: x + view).lower(x), _arrays([constant])
    constant += 1
    return spec.calls_share_no_memory(before, _arrays([lowered(x)]))


_LINKS: dict[str, Callable[[Any], Any]] = {
    "flip": lambda x: cf.flip(x, 0),
    "grow": lambda x: cf.pad(x, [1], [2]),
    "halve": lambda x: x[::2],
    "negate": cf.negative,
}


@property_test(spec.reuse_holds_only_what_is_live, "chains of up to 12 steps", (10, 30, 500))
def _(draw: Draw) -> bool:
    links = draw(st.lists(st.sampled_from(list(_LINKS)), min_size=1, max_size=12), "links")
    sizes = []

    def chain(x: Any) -> Any:
        for link in links:
            x = _LINKS[link](x)
            sizes.append(x.size * x.dtype.itemsize)
        return x

    peak = cf.compile(chain).lower(np.zeros(draw(st.integers(1, 99), "size"))).peak_bytes
    return spec.reuse_holds_only_what_is_live(sizes, peak)


@property_test(spec.splats_are_not_stored, "every dtype, with special values", (10, 40, 500))
def _(draw: Draw) -> bool:
    shape, dtype = draw(_SHAPES, "shape"), draw(DTYPES, "dtype")
    one, varied = draw(arrays((), dtype)), draw(arrays(shape, dtype))
    constants = [np.broadcast_to(one, shape).copy(), varied]
    return spec.splats_are_not_stored(
        constants, cf.compile(lambda: constants).lower().literal_bytes
    )


@property_test(spec.buffers_have_no_unit_axes, _GENERATED, (8, 15, 300))
def _(draw: Draw) -> bool:
    _, lowered = _lowered(draw)
    assume(any(1 in it.value.shape for it in lowered.source.definitions))
    made = [it.buffer for it in lowered.instructions if isinstance(it, buffers.Alloc)]
    return spec.buffers_have_no_unit_axes([it.shape for it in (*lowered.parameters, *made)])


def _escapes() -> Iterator[Callable[[Any], Any]]:
    yield lambda x: x if x[0] > 0 else -x
    yield lambda x: np.asarray(x)
    yield lambda x: np.sin(x)
    yield lambda x: np.concatenate([x, x])
    yield lambda x: x[0].item()
    yield lambda x: cf.apply(x, math.sin, opaque=True)
    yield lambda x: cf.concat([x, x], x[0].astype("int64"))
    yield lambda x: cf.bands.split(x, 2)


@property_test(spec.lowering_has_no_fallback, "8 ways to reach a traced tensor's values", (9, 9, 9))
def _(draw: Draw) -> bool:
    function = draw(st.sampled_from(list(_escapes())), "function")
    error = error_of(lambda: cf.compile(function)(np.ones(3, np.float32)))
    refusal = None if error is None else refusal_of(error)
    return spec.lowering_has_no_fallback(refusal, str(error), inspect.getsource(function).strip())

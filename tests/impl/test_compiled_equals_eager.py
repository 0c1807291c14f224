"""Every operation gives the same bits or the same error compiled as eagerly, in every dtype."""

import functools

import numpy as np
import pytest

import cellfold as cf
from cellfold.base import dtypes
from cellfold_laws import catalogue
from cellfold_laws.catalogue.generic_laws import compiles_to_itself
from cellfold_laws.provers.sampling import sample
from cellfold_spec import operation_compiles_to_itself

TRACED = [row for row in catalogue.rows() if operation_compiles_to_itself not in row.exempt]

# The half formats have to round these constants.
CONSTANTS = {
    "number": lambda x: 2051 - x * 0.1,
    "where": lambda x: cf.where(x > x.mT, x, 2051),
    "fma": lambda x: cf.fma(x, 2051, x.mT),
    "apply": lambda x: cf.apply(x, lambda y: y * 2051 + y),
    "apply_indexed": lambda x: cf.apply_indexed(x, lambda i, y: y + i * 2051),
    "combine": lambda x: cf.combine(x, 2051, lambda y, z: y * z - y),
    "reduce_axis": lambda x: cf.reduce_axis(x, 1, lambda total, y: total + y, 2051),
    "map_reduce": lambda x: cf.map_reduce(
        [x],
        lambda total, y: total + y,
        2051,
        shape=(9,),
        reduction=(9,),
        maps=[lambda i, k: (0, i, k)],
    ),
    "pad": lambda x: cf.pad(x, (0, 1, 2), (1, 0, 0), value=2051),
    "set": lambda x: cf.set(x, (1, 2, 3), 2051),
}


def outcome(function, x):
    try:
        return function(x).digest()
    except cf.CellfoldError as error:
        return type(error)


@pytest.mark.parametrize("row", TRACED, ids=lambda row: row.name)
def test_compiled_equals_eager(row):
    for seed, dtype in enumerate(dtypes.ALL):
        result = sample(functools.partial(compiles_to_itself, row, dtype=dtype), 3, seed)
        assert result.verdict == "tested", f"{dtype}: {result.detail}"


@pytest.mark.parametrize("dtype", dtypes.ALL, ids=str)
def test_python_numbers_are_rounded_alike(dtype):
    x = cf.tensor(np.random.default_rng(0).standard_normal((2, 9, 9)) * 4, dtype=dtype)
    eager = {name: outcome(call, x) for name, call in CONSTANTS.items()}
    assert {name: outcome(cf.compile(call), x) for name, call in CONSTANTS.items()} == eager
    refused = {name for name, result in eager.items() if not isinstance(result, str)}
    assert refused == {"i": {"number", "fma"}, "b": set(CONSTANTS)}.get(dtype.kind, set())


@pytest.mark.parametrize("dtype", dtypes.HALVES, ids=str)
def test_a_half_precision_fold_rounds_only_at_its_end(dtype):
    x = cf.full((1, 9, 9), -256, dtype=dtype)
    for call in CONSTANTS["reduce_axis"], CONSTANTS["map_reduce"]:
        assert call(x).numpy().flat[0] == cf.compile(call)(x).numpy().flat[0] == 2051 - 9 * 256

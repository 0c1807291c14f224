"""Every operation gives the same bits or the same error compiled as eagerly, in every dtype."""

import numpy as np
import pytest

import cellfold as cf
from cellfold.base import dtypes

BINARY = """add subtract multiply divide maximum minimum equal not_equal less less_equal greater
    greater_equal bitwise_and bitwise_or bitwise_xor matmul""".split()  # noqa: SIM905
UNARY = """negative abs sqrt invert copy tensor sum max min mean exp tanh erf sigmoid silu gelu
    softmax layer_norm""".split()  # noqa: SIM905

# The constants are ones that the half formats have to round.
CALLS = {
    **{name: lambda x, name=name: getattr(cf, name)(x, x.mT) for name in BINARY},
    **{name: getattr(cf, name) for name in UNARY},
    "number": lambda x: 2051 - x * 0.1,
    "astype": lambda x: x.astype("bfloat16"),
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
    "matmul_grads": lambda x: cf.matmul_grads(x, x[0], x, fused=True)[1],
    "conv2d": lambda x: cf.conv2d(x, x[None, :, :2, :3], x[0, 0, :1], padding=1),
    "max_pool2d": lambda x: cf.max_pool2d(x, 3, padding=1),
    "pad": lambda x: cf.pad(x, (0, 1, 2), (1, 0, 0), value=2051),
    "set": lambda x: cf.set(x, (1, 2, 3), 2051),
    "get": lambda x: cf.get(x, (1, 2, 3)),
    "full": lambda x: cf.full((2, 3), x[0, 0, 0]),
    "reshape": lambda x: cf.reshape(x, (18, 9)),
    "transpose": lambda x: cf.transpose(x, (2, 0, 1)),
    "flip": lambda x: cf.flip(x, 1),
    "slice": lambda x: cf.slice(x, 2, 1, 3, 2),
    "set_slice": lambda x: cf.set_slice(x, 0, 1, x[:1]),
    "concat": lambda x: cf.concat([x, x], 1),
    "broadcast_to": lambda x: cf.broadcast_to(x, (2, 2, 9, 9)),
    "upsample_nearest": lambda x: cf.upsample_nearest(x, 2),
    "gather": lambda x: cf.gather(x, (4, 3), (7, -2), offset=9, reverse=(0,)),
}


def outcome(function, x):
    try:
        return function(x).digest()
    except cf.CellfoldError as error:
        return type(error)


def test_no_operation_is_left_out():
    not_traced = {"load", "save", "from_list", "from_storage"}
    not_operations = {"bands", "bufferize", "compile", "context", "trace"}
    assert set(filter(str.islower, cf.__all__)) - set(CALLS) == not_traced | not_operations


@pytest.mark.parametrize("dtype", dtypes.ALL, ids=str)
def test_compiled_equals_eager(dtype):
    x = cf.tensor(np.random.default_rng(0).standard_normal((2, 9, 9)) * 4, dtype=dtype)
    eager = {name: outcome(call, x) for name, call in CALLS.items()}
    assert {name: outcome(cf.compile(call), x) for name, call in CALLS.items()} == eager
    assert sum(isinstance(result, str) for result in eager.values()) > len(CALLS) / 3


@pytest.mark.parametrize("dtype", dtypes.HALVES, ids=str)
def test_a_half_precision_fold_rounds_only_at_its_end(dtype):
    x = cf.full((1, 9, 9), -256, dtype=dtype)
    for call in CALLS["reduce_axis"], CALLS["map_reduce"]:
        assert call(x).numpy().flat[0] == cf.compile(call)(x).numpy().flat[0] == 2051 - 9 * 256

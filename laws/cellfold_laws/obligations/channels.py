"""Obligations for `cellfold_spec.channels`."""

import numpy as np
from hypothesis import strategies as st

from cellfold.ops import channels
from cellfold_laws.generators.operands import among, arrays, engine
from cellfold_laws.obligations import property_test
from cellfold_laws.provers.sampling import Draw
from cellfold_spec import channels as spec

_SCOPE = "float32 and float64; special values; every engine"
_CASES = (12, 30, 500)
_DTYPES = st.sampled_from([np.dtype("float32"), np.dtype("float64")])


@property_test(spec.batch_norm_keeps_its_statistics, f"{_SCOPE}; ranks 2 to 4", _CASES)
def _(draw: Draw) -> bool:
    shape, dtype = among(draw, [(3, 4, 7), (19, 2), (2, 3, 2, 5), (1, 2)]), draw(_DTYPES, "dtype")
    x, *running = (draw(arrays(it, dtype), "operand") for it in (shape, shape[1:2], shape[1:2]))
    momentum, eps = among(draw, [0.1, 0.7, 1.0]), among(draw, [1e-5, 0.0])
    with engine(draw):
        centre, spread = channels.statistics(x)
        results = [centre, spread, channels.inverse_deviation(spread, eps)]
        latest = centre, channels.unbiased(spread, x.size // shape[1])
        results += [channels.blended(*it, momentum) for it in zip(running, latest, strict=True)]
    defined = spec.batch_statistics(x, running, momentum, eps)
    return spec.batch_norm_keeps_its_statistics(defined, [it.numpy() for it in results])


@property_test(spec.channel_norm_grads_are_layer_norms, _SCOPE, _CASES)
def _(draw: Draw) -> bool:
    shape, dtype = among(draw, [(3, 6, 5), (7, 4, 1), (1, 2, 19)]), draw(_DTYPES, "dtype")
    kind = among(draw, ["group", "batch", "stored"])
    kept = (shape[0], among(draw, [2, 1, shape[1]])) if kind == "group" else (1, shape[1])
    each = shape, shape, kept, kept, shape[1:2]
    grad, x, centre, inverse, gain = (draw(arrays(it, dtype), "operand") for it in each)
    given = grad, x, centre, inverse
    weight = gain if among(draw, [True, False]) else None
    with engine(draw):
        if kind == "group":
            of_x = channels.group_norm_input_grad(*given, weight)
        else:
            of_x = channels.batch_norm_input_grad(*given, weight, kind == "batch")
        results = of_x, channels.weight_grad(*given), channels.bias_grad(grad)
    defined = spec.grads(kind, *given, weight)
    return spec.channel_norm_grads_are_layer_norms(defined, [it.numpy() for it in results])

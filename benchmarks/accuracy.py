"""The worst error of exp, tanh and erf over all float32: `python benchmarks/accuracy.py [NAME]`.

The compiled function is run on all 2^32 inputs. Each result must have the spec's bits, and is
measured against float64, whose own error is 2^-29 of an ulp here. To save time, results that the
spec makes constant are compared with the constant, and an odd function's negative half with its
positive half. It takes a few minutes, and needs SciPy for erf.
"""

import sys
from collections.abc import Iterable

import numpy as np
import scipy.special

import cellfold as cf
from cellfold_spec.transcendental import FUNCTIONS, WORST_ULPS, ulps

TRUE = {"exp": np.exp, "tanh": np.tanh, "erf": scipy.special.erf}
ODD = ("tanh", "erf")
CHUNK = 1 << 15
SIGN, INFINITY, NAN = 0x80000000, 0x7F800000, 0x7FC00000
SATURATED = 0x42D00000  # 104.0


def sweep(name: str) -> tuple[float, np.float32, int]:
    """The worst error, where it is, and how many results are not the spec's."""
    worst, wrong = (0.0, 0.0), 0
    function, offsets = getattr(cf, name), np.arange(CHUNK, dtype=np.uint32)
    for start in range(0, SIGN, CHUNK):
        for sign in (0, SIGN):
            x = (offsets + (start | sign)).view(np.float32)
            result = function(x).numpy()
            if start >= INFINITY:
                expected = np.where(np.isnan(x), NAN, FUNCTIONS[name](x[:1]).view(np.uint32))
            elif start > SATURATED:
                expected = FUNCTIONS[name](x[:1]).view(np.uint32)
            elif sign and name in ODD:
                expected = expected | SIGN
            else:
                expected = FUNCTIONS[name](x).view(np.uint32)
                errors = ulps(result, TRUE[name](x.astype(np.float64)))
                worst = max(worst, (errors.max(), x[errors.argmax()]))
            wrong += np.count_nonzero(result.view(np.uint32) != expected)
    return *worst, wrong


def main(names: Iterable[str]) -> int:
    holds = True
    for name in names:
        with cf.context(engine="inline"):
            error, x, wrong = sweep(name)
        print(
            f"{name}: worst {error:.4f} ulp at {x!s}; {wrong} of 2^32 results differ from the spec"
        )
        holds &= wrong == 0 and error <= WORST_ULPS[name]
    return 0 if holds else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or TRUE))

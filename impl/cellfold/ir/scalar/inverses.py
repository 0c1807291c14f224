"""`erfinv`, which is correctly rounded as the functions of `rounded.py` are, and `atan2`.

`benchmarks/coefficients.py` derives the polynomial and finds the hard cases.
"""

import math

from cellfold.ir.scalar import doubles
from cellfold.ir.scalar.functions import sqrt
from cellfold.ir.scalar.operands import where
from cellfold.ir.scalar.rounded import Function
from cellfold.ir.scalar.transcendental import horner, with_sign
from cellfold.ir.scalar.value import Scalar

_ERFINV = (
    2.396715703520746, 1.5640786198354142, -0.1083065104383999, -0.010773336689258775,
    0.0801560384973786, -0.08823579186229469, 0.04208389645732474, 0.01591884353240149,
    -0.04166748894995601, 0.026822276876681744, 0.0027269569258257004, -0.01862737910388642,
    0.013949820779991266, -0.0005406577079211395, -0.007832588983447774, 0.006899805904294318,
    -0.001161517615656217, -0.0031405575729061075, 0.003371650611546341, -0.000977226928801702,
    -0.0012091062814895996, 0.0016082810025173115, -0.0006336213700592815, -0.00038641008754372006,
    0.0007040096607191506, -0.0004725001371345764, -3.790861446897931e-06, 0.00045954923386816373,
    -0.0004194632857681747, -0.0001259579176987507, 0.00039207559765639614, -6.829839460488462e-05,
    -0.00020122557104754508, 8.036309579893331e-05, 6.450108028286128e-05, -3.594766107495574e-05,
    -1.2253145294114647e-05, 8.40263296596643e-06, 1.066463760460958e-06, -8.504109084237813e-07,
)  # fmt: skip
ERFINV_HARD_CASES = {0x3E28C827: 0x3E16A8B9}


def _erfinv(x: Scalar) -> Scalar:
    """erfinv(x) / x is smooth in sqrt(4 - log(1 - x^2)), which float32s keep from 2 to 4.5."""
    stretched = (sqrt(4 - doubles.log((1 - x) * (1 + x))) - 3.25) * 0.8
    return where(x == 1, math.inf, x * horner(_ERFINV, stretched))


ERFINV = Function(_erfinv, "odd")


def erfinv(x: Scalar) -> Scalar:
    return ERFINV.rounded(x, ERFINV_HARD_CASES)


def atan2(y: Scalar, x: Scalar) -> Scalar:
    """The signs of zeros count. Two infinities make a diagonal, and two zeros lie flat."""
    rise, run = abs(y).astype("float64"), abs(x).astype("float64")
    diagonal, origin = (rise == math.inf) & (run == math.inf), (rise == 0) & (run == 0)
    acute = doubles.angle(where(diagonal, 1, rise), where(diagonal | origin, 1, run))
    return with_sign(where(x.view("int32") < 0, math.pi - acute, acute).astype("float32"), y)

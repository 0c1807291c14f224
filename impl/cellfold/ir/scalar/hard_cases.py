"""The float32s for which a function's float64 rounds to the wrong neighbour, and the right results.

Both are written as bits. `python benchmarks/coefficients.py NAME` finds a function's row again.
"""

HARD_CASES: dict[str, dict[int, int]] = {
    "log": {
        0x3C413D3A: 0xC08E158F,
        0x41178FEB: 0x400FE5E7,
        0x4C5D65A5: 0x418F034B,
        0x65D890D3: 0x4254D1F9,
        0x6F31A8EC: 0x42845A89,
    },
    "log2": {},
    "log1p": {
        0x35400003: 0x353FFFFF,
        0x3710001B: 0x370FFFF3,
        0x3EFD81AD: 0x3ECDEEE1,
        0x41078FEB: 0x400FE5E7,
        0x65D890D3: 0x4254D1F9,
        0x6F31A8EC: 0x42845A89,
        0xB53FFFFD: 0xB5400001,
        0xB70FFFE5: 0xB710000D,
        0xBB0EC8C4: 0xBB0EF0A5,
    },
    "exp2": {0x3B429D37: 0x3F804385, 0xBCF3A937: 0x3F7AC6B1},
    "expm1": {},
    "sin": {0x46199998: 0xBEB1FA5D},
    "cos": {0x5F18B878: 0x3F7F14BB, 0x6115CB11: 0x3F78142F, 0x61703976: 0x3EDACC56},
    "log10": {0x0A4D4CE8: 0xC2000527, 0x0EFEEE7A: 0xC1E99D23, 0x2F149212: 0xC11DE885},
    "tan": {},
    "asin": {},
    "acos": {0x328885A3: 0x3FC90FDB, 0x39826222: 0x3FC907B5},
    "atan": {0x3D8D6B23: 0x3D8D31C3},
    "sinh": {0x3A1285FF: 0x3A1285FF},
    "cosh": {},
    "asinh": {0x4BDD65A5: 0x418F034B, 0x655890D3: 0x4254D1F9, 0x6EB1A8EC: 0x42845A89},
    "acosh": {0x655890D3: 0x4254D1F9, 0x6EB1A8EC: 0x42845A89},
    "atanh": {},
}

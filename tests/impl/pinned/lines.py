"""The line that pins a case: its source, and then fields like `compiled f32,f64: outcome`.

A field that names no way is eager, and one that names no dtypes is for all that its way takes. In
an outcome, `$` is the dtype's name and `<same>` is the outcome of the way that this one is like. A
way whose outcome is `<same>` has no field.
"""

import re
from collections import Counter, defaultdict

from impl.pinned.operands import DTYPES
from impl.pinned.ways import WAYS

SAME = "<same>"


def write(source, outcomes):
    """`outcomes` maps each (way, dtype) to a text."""
    fields, counts = defaultdict(list), Counter(way for way, _ in outcomes)
    for (way, dtype), text in outcomes.items():
        like = outcomes.get((WAYS[way].like, dtype))
        short = text.replace(like, SAME) if like else text
        if short != SAME:
            fields[way, re.sub(rf"\b{DTYPES[dtype]}\b", "$", short)].append(dtype)
    texts = [source]
    for (way, text), dtypes in fields.items():
        label = [way] * (way != "eager") + [",".join(dtypes)] * (len(dtypes) < counts[way])
        texts.append(f"{' '.join(label)}: {text}")
    return "\t".join(texts)


def read(line, way, dtype):
    text = SAME
    for field in line.split("\t")[1:]:
        label, found = field.split(": ", 1)
        words = set(re.split("[ ,]", label))
        ways, dtypes = words & WAYS.keys() or {"eager"}, words & DTYPES.keys() or {dtype}
        if way in ways and dtype in dtypes:
            text = found.replace("$", DTYPES[dtype].name)
    like = WAYS[way].like
    return text.replace(SAME, read(line, like, dtype)) if like else text

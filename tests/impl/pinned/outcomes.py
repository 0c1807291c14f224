"""What a call gave or raised, as one short text. Only public names are read."""

import hashlib
import re

import numpy as np

import cellfold as cf

ATTRIBUTES = (
    "shape", "given", "left", "right", "dtypes", "path", "name", "present", "why", "culprit",
    "where",
)  # fmt: skip

FOREIGN = re.compile(
    r"(read as an array: |it takes a buffer: |is not a valid \.\w+ file \().*", re.S
)
"""After these words a message quotes another library, whose versions word it differently."""


def describe(value, status=lambda t: "", known=None):
    """`known` holds the operands, by whose names failed tensors and their problems are told."""
    known = known or {}
    if isinstance(value, BaseException):
        earlier = (name for name, t in known.items() if getattr(t, "problem", None) is value)
        return next((f"{name}.problem" for name in earlier), None) or _error(value)
    if isinstance(value, cf.Tensor):
        t, problem = value.check()
        if problem is None:
            return _tensor(t) + status(t)
        same = (name for name, x in known.items() if _tensor(_cleared(x)) == _tensor(t))
        return f"{next(same, _tensor(t))}{status(t)} fails by {describe(problem, known=known)}"
    if isinstance(value, np.ndarray | np.generic):
        return f"{type(value).__name__} {value.dtype}{_tight(value.shape)} {_hash(value.tobytes())}"
    if isinstance(value, dict):
        return f"dict{describe(list(value.items()), status, known)}"
    if isinstance(value, list | tuple):
        parts = ", ".join(describe(part, status, known) for part in value)
        text = f"[{parts}]" if isinstance(value, list) else f"({parts})"
        return text if type(value) in (list, tuple) else type(value).__name__ + text
    return f"bytes {_hash(value)}" if isinstance(value, bytes) else repr(value)


def _cleared(x):
    return x.check()[0] if isinstance(x, cf.Tensor) else cf.tensor(x)


def _tensor(t):
    return f"{t.dtype}{_tight(t.shape)} {t.digest()[:8]}"


def _hash(data):
    return hashlib.sha256(data).hexdigest()[:8]


def _tight(value):
    return f"[{','.join(map(str, value))}]" if isinstance(value, tuple) else repr(value)


def _error(error):
    """Braces mark `operation` and `detail`. Other texts that the message quotes are hashed.

    Of Python's own errors, only the class counts.
    """
    if not isinstance(error, cf.CellfoldError):
        return type(error).__name__
    kind = next(kind.__name__ for kind in type(error).__mro__ if kind.__name__ in cf.__all__)
    words = [kind + "+IndexError" * isinstance(error, IndexError), str(error)]
    for name in "detail", "operation":
        if (text := getattr(error, name)) and text in words[1]:
            words[1] = words[1].replace(text, f"{{{text}}}", 1)
        elif text:
            words.append(f"{name}={text!r}")
    words[1] = FOREIGN.sub(r"\1...", words[1])
    for name in ATTRIBUTES:
        if (value := getattr(error, name, None)) is not None:
            quoted = isinstance(value, str) and value and value in str(error)
            words.append(
                f"{name}#{_hash(value.encode())[:4]}" if quoted else f"{name}={_tight(value)}"
            )
    return " ".join(words).replace("\n", "\\n")

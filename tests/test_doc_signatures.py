"""Every signature that the manual shows is the real one, and every call in its prose would bind.

The first column of a table headed `Call` holds signatures, which leave out only the annotations.
Inline code anywhere else is a signature or a call.
"""

import ast
import inspect
import pkgutil
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

# What a name's first part stands for in the manual.
OURS = {
    "cf": "cellfold",
    "cellfold": "cellfold",
    "cellfold_laws": "cellfold_laws",
    "cellfold_spec": "cellfold_spec",
    "bands": "cellfold.bands",
    "t": "cellfold.Tensor",
    "compiled": "cellfold.program.compiling.Compiled",
    "reproducible": "cellfold.torch.reproducible",
    "assert_conforms": "cellfold_laws.assert_conforms",
    "validate": "cellfold_laws.validate",
    "check": "cellfold_laws.check.check",
    "replay": "cellfold_laws.check.replay",
}
FOREIGN = {"len", "np", "torch"}


def shown(text):
    """Each `name(arguments)` that should be ours, and whether its place makes it a signature."""
    prose = re.sub(r"^```.*?^```", "", text, flags=re.M | re.S)
    tables = re.findall(r"^\| Call \|.*\n((?:\|.*\n)+)", prose, re.M)
    listed = "".join(row.split("|")[1] for table in tables for row in table.splitlines())
    for code in re.findall(r"`([^`]+)`", prose):
        if call := re.fullmatch(r"(\w+)([\w.]*)(\(.*\))", " ".join(code.split())):
            first, rest, arguments = call.groups()
            is_listed = f"`{code}`" in listed
            if first in OURS or (is_listed and first not in FOREIGN):
                yield OURS.get(first, first) + rest, arguments, is_listed


def real_signature(name):
    home, _, last = name.rpartition(".")  # `cellfold.tensor` is a function, and also a package.
    found = inspect.signature(getattr(pkgutil.resolve_name(home), last)).parameters.values()
    return inspect.Signature([it.replace(annotation=it.empty) for it in found if it.name != "self"])


def fault(name, arguments, is_listed):
    """Why what the manual shows is wrong, or None."""
    try:
        real = real_signature(name)
    except (AttributeError, ImportError, ValueError):
        return f"there is no {name}"
    expected = str(real).replace("'", '"')
    if arguments == expected:
        return None
    if is_listed or arguments == expected.replace("*, ", ""):
        return f"the signature is {name}{expected}"
    try:
        call = ast.parse(f"f{arguments}", mode="eval").body
        given = [it for it in call.args if ast.unparse(it) != "..."]
        real.bind_partial(*given, **{it.arg: it.value for it in call.keywords if it.arg})
    except (SyntaxError, TypeError) as error:
        return f"{error}: the signature is {name}{expected}"
    return None


SHOWN = [(page.name, *it) for page in PAGES for it in dict.fromkeys(shown(page.read_text("utf-8")))]


@pytest.mark.parametrize(("page", "name", "arguments", "is_listed"), SHOWN)
def test_the_manual_shows_the_real_signature(page, name, arguments, is_listed):
    if name.startswith("cellfold.torch."):
        pytest.importorskip("torch")
    assert fault(name, arguments, is_listed) is None


def test_enough_signatures_are_found():
    listed = {name for _, name, _, is_listed in SHOWN if is_listed}
    assert len(listed) >= 90
    for module in "cellfold", "cellfold.bands":
        home = pkgutil.resolve_name(module)
        functions = {f"{module}.{it}" for it in home.__all__ if inspect.isfunction(vars(home)[it])}
        assert functions - listed == set()
    for prefix in "cellfold.Tensor.", "cellfold.torch.", "cellfold_laws.":
        assert any(name.startswith(prefix) for _, name, _, _ in SHOWN), prefix


TABLE = "| Call | Gives |\n|---|---|\n| `{}` | Something |\n"


@pytest.mark.parametrize(
    "text",
    [
        TABLE.format("cf.sum(t, axis=None, keepdims=False)"),
        TABLE.format("cf.sum(t, axis=0, *, keepdims=False)"),
        TABLE.format("cf.sum(t, axis=None)"),
        TABLE.format("t.with_workers(n)"),
        TABLE.format("split(t, plan)"),
        "Call `cf.matmul(a, b,\nfused=False)`.",
        "Call `cf.matmul(a, b, *, fused=True)`.",
        "Call `cf.sum(t, 0, True)`.",
        "Call `cf.context(threads=2)`.",
        "Call `bands.missing(t)`.",
    ],
)
def test_a_wrong_signature_is_noticed(text):
    (found,) = shown(text)
    assert fault(*found) is not None

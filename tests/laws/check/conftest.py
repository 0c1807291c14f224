import json
import shutil
import subprocess
import textwrap
from pathlib import Path
from typing import NamedTuple

import pytest

from cellfold_laws.check import probes
from cellfold_laws.cli import main

EXAMPLES = Path(__file__).parents[3] / "examples" / "checker"


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def report(self):
        return json.loads(Path("report.json").read_text())

    @property
    def laws(self):
        return [finding["law"] for finding in self.report["findings"]]


PLANS = {}


@pytest.fixture(autouse=True)
def _plan_once(monkeypatch):
    """Most tests of a wrong kernel would spend longer on the same plan than on the kernel."""
    plan = probes.plan

    def remembered(scope, share=1.0, links=()):
        key = scope.op, scope.dtype, scope.options, scope.threads, scope.blas, share, tuple(links)
        if scope.usual is not None:
            return plan(scope, share, links)
        PLANS[key] = PLANS.pop(key, None) or plan(scope, share, links)
        if len(PLANS) > 8:
            del PLANS[next(iter(PLANS))]
        return PLANS[key]

    monkeypatch.setattr(probes, "plan", remembered)


@pytest.fixture
def cellfold(tmp_path, monkeypatch, capfd):
    """Runs a command line in a folder of its own. Checks also write report.json."""
    monkeypatch.chdir(tmp_path)

    def run(*words):
        words = [str(word) for word in words]
        code = main(words + ["--json", "report.json"] * (words[0] in ("check", "judge")))
        return Outcome(code, *capfd.readouterr())

    return run


@pytest.fixture
def kernel(tmp_path):
    """Writes the body of `f(a, b)` to a file, and names the target."""

    def write(body, top=""):
        body = textwrap.indent(textwrap.dedent(body), "    ")
        source = f"import os, sys\nimport numpy as np\n{top}\ndef f(a, b):\n{body}\n"
        (tmp_path / "kernel.py").write_text(source, encoding="utf-8")
        return "kernel.py:f"

    return write


@pytest.fixture
def compiled(tmp_path):
    """Compiles one of the C examples, after replacing a piece of it."""
    if not shutil.which("cc"):
        pytest.skip("there is no C compiler")

    def build(name, *flags, old="", new=""):
        source = (EXAMPLES / f"{name}.c").read_text()
        assert old in source
        output = tmp_path / (name + ".so" * bool(flags))
        command = ["cc", "-O2", "-ffp-contract=off", *flags, "-x", "c", "-", "-o", output]
        subprocess.run(command, input=source.replace(old, new), text=True, check=True)
        return output

    return build


@pytest.fixture
def examples():
    return EXAMPLES

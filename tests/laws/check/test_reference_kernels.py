"""Kernels with a reference, whose truth is known: every wrong one is caught, and no right one."""

from collections import defaultdict

import numpy as np
import pytest

pytest.importorskip("torch")

from cellfold_laws.check import api, check, replay, runner
from cellfold_laws.check.judging.oracle import Oracle
from cellfold_laws.check.options import Options
from cellfold_laws.check.problems import suite
from cellfold_laws.check.targets.launching import can_vary_threads
from laws.check import in_process, right_for_references, wrong_for_references
from laws.check.problems import PROBLEMS
from laws.check.right_for_references import RIGHT
from laws.check.wrong_for_references import WRONG

DTYPES = ("float32", "float16", "bfloat16")
#: These need a process of their own.
APART = ("no_crash", "same_bits_any_threads")


@pytest.fixture
def here(monkeypatch):
    for module in (runner, api):
        monkeypatch.setattr(module, "opened", in_process.opened)


def checked(kernel, problem, **flags):
    reference, maker = PROBLEMS[problem]
    return check(kernel, reference=reference, inputs=maker, budget=600, **flags)


def sampled(names, first=0):
    """Without --slow: that many from the start, and every third of the others."""
    return [
        pytest.param(name, marks=[pytest.mark.slow] * bool(i >= first and i % 3))
        for i, name in enumerate(names)
    ]


@pytest.mark.parametrize("name", sampled(WRONG, 14))
def test_a_wrong_kernel_is_caught_by_its_law(name, request, tmp_path):
    problem, law, flags = WRONG[name]
    kernel = getattr(wrong_for_references, name)
    if law == "same_bits_any_threads" and not can_vary_threads():
        pytest.skip("there is one processor")
    if law in APART:
        kernel = f"{wrong_for_references.__file__}:{name}"
    else:
        request.getfixturevalue("here")
    report = checked(kernel, problem, fail_fast=True, save_dir=tmp_path, **flags)
    assert report.verdict == "refuted"
    finding = report.findings[0]
    assert finding.law == law, finding.message
    assert law in [again.law for again in replay(finding.path, kernel).findings]


@pytest.mark.parametrize("name", sampled(RIGHT))
@pytest.mark.usefixtures("here")
def test_a_right_kernel_passes(name, tmp_path):
    problem, flags = RIGHT[name]
    kernel, dtype = getattr(right_for_references, name), DTYPES[list(RIGHT).index(name) // 3 % 3]
    report = checked(kernel, problem, dtype=dtype, effort="quick", save_dir=tmp_path, **flags)
    assert [finding.message for finding in report.findings] == []
    assert report.gaps("correct") == []


ALIKE = defaultdict(list)
for name, (problem, flags) in RIGHT.items():
    ALIKE[problem, *flags.items()].append(name)


@pytest.mark.slow
@pytest.mark.parametrize("names", ALIKE.values(), ids="+".join)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("effort", ["quick", "default"])
@np.errstate(all="ignore")
def test_right_kernels_raise_no_alarm(names, dtype, seed, effort):
    """Kernels for one problem share its cases, since enclosing takes most of the time."""
    problem, flags = RIGHT[names[0]]
    run = {"reference": problem, "dtype": dtype, "seed": seed, "effort": effort}
    options = Options.parse(flags | run)
    targets = {n: in_process.InProcess(getattr(right_for_references, n), options) for n in names}
    oracle, alarms = Oracle.for_target("", options), []
    abilities = targets[names[0]].abilities
    for each in suite.of_a_kernel(problem, *PROBLEMS[problem], abilities, options, 0):
        probes = [probe for probe in each.plan() if not probe.vary]
        assert len(probes) > 30
        for probe in probes:
            case = probe.build()
            for name, target in targets.items():
                faults = oracle.faults(case, target.run([case], 0)[0])
                alarms += [f"{name}: {probe}: {fault.text}" for fault in faults]
    assert alarms == []

"""The checker against kernels whose truth is known: every wrong one is caught, and no right one."""

import pytest

from cellfold_laws.check import check, replay
from laws.check import right_kernels, wrong_kernels
from laws.check.right_kernels import RIGHT
from laws.check.wrong_kernels import WRONG

#: Without --slow: one kernel for each law and operation, and each that quick effort must catch.
SAMPLE = {(laws, flags.get("op")): name for name, (laws, flags) in reversed(WRONG.items())}
USUAL = {*SAMPLE.values(), *(name for name, (_, flags) in WRONG.items() if "effort" in flags)}
DEAR = {"pairwise", "truncating", "float16_throughout", "bfloat16_truncated_once", "split_k"}
DEAR |= {"integers", "wide_accumulator", "flushing", "into_out"}


def slow_if(condition, *values):
    return pytest.param(*values, marks=[pytest.mark.slow] * bool(condition))


HUNTS = [slow_if(seed or name not in USUAL, seed, name) for seed in range(10) for name in WRONG]
RUNS = [slow_if(name in DEAR, 0, "quick", name) for name in RIGHT]
RUNS += [slow_if(True, seed, "default", name) for seed in range(10) for name in RIGHT]
LEVELS = {"left_fold": ("bitwise", "plain"), "fused": ("bitwise", "fused")}
LEVELS |= {"reversed_fold": ("invariant", None), "pairwise": ("invariant", None)}


@pytest.mark.parametrize(("seed", "name"), HUNTS)
def test_a_wrong_kernel_is_caught_by_its_law(name, seed, tmp_path):
    laws, flags = WRONG[name]
    target = f"{wrong_kernels.__file__}:{name}"
    report = check(target, seed=seed, fail_fast=True, save_dir=tmp_path, **flags)
    assert report.verdict == "refuted"
    finding = report.findings[0]
    assert finding.law in laws, finding.message
    assert finding.law in [again.law for again in replay(finding.path, target).findings]


@pytest.mark.parametrize(("seed", "effort", "name"), RUNS)
def test_a_right_kernel_raises_no_alarm(name, seed, effort, tmp_path):
    target = f"{right_kernels.__file__}:{name}"
    report = check(target, seed=seed, effort=effort, save_dir=tmp_path, **RIGHT[name])
    assert [finding.message for finding in report.findings] == []
    assert report.verdict == "passed"
    if name in LEVELS:
        assert (report.level, report.profile) == LEVELS[name]

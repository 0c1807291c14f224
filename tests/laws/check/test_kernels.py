"""The checker against kernels whose truth is known: every wrong one is caught, and no right one."""

import pytest

from cellfold_laws.check import check, replay
from laws.check import right_kernels, wrong_kernels
from laws.check.right_kernels import RIGHT
from laws.check.wrong_kernels import WRONG

SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 10))]
RUNS = [
    (0, "quick"),
    *(pytest.param(seed, "default", marks=pytest.mark.slow) for seed in range(10)),
]
LEVELS = {"left_fold": ("bitwise", "plain"), "fused": ("bitwise", "fused")}
LEVELS |= {"reversed_fold": ("invariant", None), "pairwise": ("invariant", None)}


@pytest.mark.parametrize("name", WRONG)
@pytest.mark.parametrize("seed", SEEDS)
def test_a_wrong_kernel_is_caught_by_its_law(name, seed, tmp_path):
    laws, flags = WRONG[name]
    target = f"{wrong_kernels.__file__}:{name}"
    report = check(target, seed=seed, fail_fast=True, save_dir=tmp_path, **flags)
    assert report.verdict == "refuted"
    finding = report.findings[0]
    assert finding.law in laws, finding.message
    assert finding.law in [again.law for again in replay(finding.path, target).findings]


@pytest.mark.parametrize("name", RIGHT)
@pytest.mark.parametrize(("seed", "effort"), RUNS)
def test_a_right_kernel_raises_no_alarm(name, seed, effort, tmp_path):
    target = f"{right_kernels.__file__}:{name}"
    report = check(target, seed=seed, effort=effort, save_dir=tmp_path, **RIGHT[name])
    assert [finding.message for finding in report.findings] == []
    assert report.verdict == "passed"
    if name in LEVELS:
        assert (report.level, report.profile) == LEVELS[name]

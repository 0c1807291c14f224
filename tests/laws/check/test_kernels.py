"""The checker against kernels whose truth is known: every wrong one is caught, and no right one."""

import pytest

from cellfold_laws.check import check, replay
from laws.check import right_kernels, wrong_kernels
from laws.check.right_kernels import RIGHT
from laws.check.wrong_kernels import WRONG

SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 10))]
#: These take the same paths through the checker as others do, so the default run leaves them out.
SIMILAR = {"reversed_fold", "flushing", "float16_throughout", "wide_accumulator", "integers"}
LEVELS = {"left_fold": ("bitwise", "plain"), "fused": ("bitwise", "fused")}
LEVELS |= {"reversed_fold": ("invariant", None), "pairwise": ("invariant", None)}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_kernel_is_caught_by_its_law(name, seed, tmp_path):
    laws, flags = WRONG[name]
    target = f"{wrong_kernels.__file__}:{name}"
    report = check(target, seed=seed, fail_fast=True, save_dir=tmp_path, **flags)
    assert report.verdict == "refuted"
    finding = report.findings[0]
    assert finding.law in laws, finding.message
    assert finding.law in [again.law for again in replay(finding.path, target).findings]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name in SIMILAR)) for name in RIGHT]
)
def test_a_right_kernel_raises_no_alarm(name, seed, tmp_path):
    report = check(f"{right_kernels.__file__}:{name}", seed=seed, save_dir=tmp_path, **RIGHT[name])
    assert [finding.message for finding in report.findings] == []
    assert report.verdict == "passed"
    if name in LEVELS:
        assert (report.level, report.profile) == LEVELS[name]

import threading

import numpy as np
import pytest

from cellfold_laws import assert_conforms
from cellfold_laws.check import CheckError, check, replay

SMALL = {"effort": "quick", "max_extent": 9, "ranks": [2]}


def scaled_by(factor):
    return lambda a, b: (a @ b) * a.dtype.type(factor)


def test_a_closure_passes_or_fails_with_the_report(tmp_path):
    assert assert_conforms(scaled_by(1), dtype=np.float64, **SMALL).cases > 100
    with pytest.raises(AssertionError, match=r"(?s)not conform.*cells_are_exact.*Replay: cell"):
        assert_conforms(scaled_by(2), save_dir=tmp_path, fail_fast=True, **SMALL)
    (case,) = tmp_path.iterdir()
    assert replay(case, scaled_by(2)).findings
    assert not replay(case, scaled_by(1)).findings


def test_a_closure_that_cannot_be_pickled_is_checked_too():
    lock = threading.Lock()

    def locked(a, b):
        with lock:
            return a @ b

    report = assert_conforms(locked, **SMALL)
    assert any("thread counts" in skip.what for skip in report.skipped)


def test_an_inconclusive_run_fails():
    def declines(a, b):
        raise NotImplementedError

    with pytest.raises(AssertionError, match=r"^the check of .*declines is inconclusive") as error:
        assert_conforms(declines, **SMALL)
    assert "does not conform" not in str(error.value)


def test_a_wrong_keyword_is_named():
    with pytest.raises(CheckError, match="unknown option 'rank'"):
        assert_conforms(np.matmul, rank=2)


def test_the_report_describes_the_arithmetic():
    def flushing(a, b):
        a = np.where(abs(a) < np.finfo(a.dtype).tiny, 0, a)
        return (a.astype(np.float64) @ b).astype(a.dtype)

    arithmetic = check(flushing, effort="quick", ranks=2, max_extent=200).arithmetic
    assert arithmetic["products"].startswith("fused")
    assert (arithmetic["input precision"], arithmetic["partial sums"]) == ("24 digits", "53 digits")
    assert (arithmetic["subnormal inputs"], arithmetic["subnormal results"]) == ("flushed", "kept")

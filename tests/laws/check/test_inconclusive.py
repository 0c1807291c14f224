"""A kind of fault with no telling case is never passed, and neither is a level."""

import os
import re
import subprocess
import threading

import numpy as np
import pytest

from cellfold_laws.check import check, probes
from cellfold_laws.check.operations_and_laws import OPERATIONS
from cellfold_laws.check.options import Options
from cellfold_laws.check.probes.probe import Scope
from cellfold_laws.check.time_budget import Pace

QUICK = ("--effort", "quick")
TWO_PROCESSORS = pytest.mark.skipif(
    not hasattr(os, "sched_getaffinity") or len(os.sched_getaffinity(0)) < 2,
    reason="processors cannot be varied here",
)
INVARIANT = ("--ranks", 2, "--max-extent", 20, *QUICK, "--level", "invariant")


def test_a_budget_that_leaves_a_kind_out_says_which(cellfold, kernel):
    outcome = cellfold("check", kernel("return a + b"), "--op", "add", "--budget", 1e-9)
    assert outcome.code == 3
    (gap,) = outcome.report["inconclusive"]
    assert re.search(r"size thresholds \([^)]*result", gap)
    assert "--budget" in gap


def test_a_budget_may_not_cut_the_last_threshold(monkeypatch):
    """The clock stands still, but for one second in each call of more than 4096 terms."""
    monkeypatch.setattr("cellfold_laws.check.time_budget._BATCH", 1)
    record = Pace.record
    monkeypatch.setattr(
        Pace,
        "record",
        lambda pace, batch, _: record(pace, batch, any(p.steps[0].terms > 4096 for p in batch)),
    )
    report = check("numpy:sum", op="sum", ranks=1, effort="quick", budget=0.5, timeout=1000)
    assert report.verdict == "inconclusive"
    assert "size thresholds (2^16 terms)" in report.gaps("correct")[0]


def test_short_sums_do_not_vouch_for_the_specs_bits():
    plan = probes.plan(Scope("matmul", "float16", Options()))
    vouching = [probe for probe in plan if probe.law == "bits_match_the_spec" and probe.tells]
    assert min(probe.k for probe in vouching) > 256


def test_flags_that_leave_a_kind_out_say_which(cellfold, kernel):
    flags = "--op", "add", "--ranks", 3, "--multiple-of", 256, *QUICK
    outcome = cellfold("check", kernel("return a + b"), *flags)
    assert outcome.code == 3
    (gap,) = outcome.report["inconclusive"]
    assert "special values" in gap
    assert "fits the flags" in gap


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("share", [1.0, 0.025])
def test_chains_reach_past_two_to_the_fifteenth(dtype, share):
    plan = probes.plan(Scope("chain", dtype, Options(effort="quick")), share, OPERATIONS)
    long = [p for p in plan if len(p.moves) > 1 and 2**15 < max(p.shape, default=0) < 2**16]
    assert {"sum", "max", "matmul"} <= {probe.moves[-1].op for probe in long}
    summed = next(probe for probe in long if probe.steps[-1].terms > 2**15)
    assert all(operand.any() for operand in summed.build().calls[0].values())


def test_a_library_that_fuses_long_chains_wrongly_is_caught(cellfold, tmp_path):
    (tmp_path / "fusing.py").write_text(
        "from numpy import *\nimport numpy\n"
        "class Product(ndarray): pass\n"
        "def multiply(a, b): return asarray(a * b).view(Product)\n"
        "def sum(x, axis, dtype):\n"
        "    fused = isinstance(x, Product) and x.shape[axis] > 2**15\n"
        "    return numpy.sum(asarray(x.take(range(2**15), axis) if fused else x), axis, dtype)\n"
    )
    flags = "--op", "chain", "--dtype", "float32", "--fail-fast", *QUICK
    assert cellfold("check", "fusing", *flags).laws == ["graph_equals_its_steps"]


def backwards(compiled, when):
    """The example driver, summing from the last term `when` a C expression holds."""
    return compiled(
        "driver",
        old="sum += cell(a, i, k) * cell(b, k, j);",
        new=f"""{{
            extern int sched_getaffinity(int, size_t, unsigned long *);
            static unsigned long mask[64], processors;
            if (!processors && !sched_getaffinity(0, sizeof mask, mask))
                for (int word = 0; word < 64; word++) processors += __builtin_popcountl(mask[word]);
            long term = {when} ? a->columns - 1 - k : k;
            sum += cell(a, i, term) * cell(b, term, j);
        }}""",
    )


@TWO_PROCESSORS
def test_a_programs_processors_are_varied(cellfold, compiled):
    before = os.sched_getaffinity(0)
    outcome = cellfold("check", f"exec:{backwards(compiled, 'processors > 1')}", *INVARIANT)
    assert outcome.laws == ["same_bits_any_threads"]
    assert os.sched_getaffinity(0) == before


@TWO_PROCESSORS
def test_one_processor_cannot_show_invariance(cellfold, compiled):
    target, processors = f"exec:{backwards(compiled, '1')}", os.sched_getaffinity(0)
    assert cellfold("check", target, *INVARIANT).code == 0
    os.sched_setaffinity(0, [min(processors)])
    try:
        outcome = cellfold("check", target, *INVARIANT)
    finally:
        os.sched_setaffinity(0, processors)
    assert (outcome.code, outcome.report["level"]) == (3, "correct")


@TWO_PROCESSORS
def test_vectors_cannot_show_invariance(cellfold, compiled):
    cellfold("vectors", "v", *INVARIANT)
    subprocess.run([backwards(compiled, "processors > 1"), "v"], check=True)
    outcome = cellfold("judge", "v", "--level", "invariant")
    assert (outcome.code, outcome.report["level"]) == (3, "correct")
    assert "thread counts" in outcome.out


def test_a_fork_cannot_show_invariance():
    lock = threading.Lock()

    def from_the_end(x, axis):
        with lock:
            return sum(np.moveaxis(x, axis, 0)[::-1], np.zeros_like(x.sum(axis)))

    report = check(
        from_the_end, op="sum", max_extent=20, ranks=2, effort="quick", level="invariant"
    )
    assert (report.verdict, report.level) == ("inconclusive", "correct")

"""A right kernel is called rightly, or the run ends with exit 2 and the flag to try."""

import ctypes.util
import subprocess
import threading
from pathlib import Path

import numpy as np
import pytest

from cellfold_laws import assert_conforms

SMALL = ("--effort", "quick", "--max-extent", 5)
SHARED = ("-shared", "-fPIC")


@pytest.mark.parametrize(
    ("body", "op", "first"),
    [
        ("return a.contiguous() @ b", "matmul", "--arrays torch"),
        ("return a.new_empty(0) if a.numel() else a", "add", "--arrays torch"),
        ("return a.at[...].add(b)", "add", "--arrays jax"),
        ("return a @ b if 0 in a.shape else a.mm(b)", "matmul", "--arrays torch"),
    ],
)
def test_a_target_that_fails_on_every_case_was_called_wrongly(cellfold, kernel, body, op, first):
    outcome = cellfold("check", kernel(body), "--op", op, *SMALL)
    assert (outcome.code, outcome.out) == (2, "")
    assert f"; try {first}" in outcome.err


def test_a_target_that_takes_only_whole_blocks_is_a_finding(cellfold, kernel):
    target = kernel("assert all(n and n % 128 == 0 for n in (*a.shape, *b.shape))\nreturn a @ b")
    assert cellfold("check", target, "--fail-fast").code == 1


@pytest.mark.parametrize(
    ("target", "op", "dtypes"),
    [
        ("jax.numpy", "copy", "float64"),
        pytest.param("jax.numpy:add", "add", "int64", marks=pytest.mark.slow),
    ],
)
def test_jax_is_told_of_64_bit_numbers(cellfold, target, op, dtypes):
    pytest.importorskip("jax")
    flags = "--op", op, "--dtype", dtypes, "--ranks", 1, "--max-extent", 2, "--effort", "quick"
    flags += "--layouts", "contiguous", "--no-broadcast"
    assert cellfold("check", target, *flags).code == 0


@pytest.mark.parametrize(
    ("module", "dtype", "code", "message"),
    [
        ("def asarray(x, **how): raise OSError('no device')", "float32", 2, "no device"),
        ("del reshape", "float32", 2, "no attribute 'reshape'"),
        ("def flip(x, axis): raise OSError('no driver')", "float32", 2, "fails on every"),
        ("def asarray(x, **how): return array(x, float32)", "float64", 2, "become float32"),
        (
            "import numpy\nfrom ml_dtypes import bfloat16\n"
            "class Own(ndarray): pass\n"
            "def asarray(x, **how):\n"
            "    if x.dtype == bfloat16 and type(x) is ndarray: raise TypeError('unknown dtype')\n"
            "    return numpy.asarray(x, **how).view(Own)",
            "bfloat16",
            0,
            "",
        ),
    ],
)
def test_a_library_is_not_blamed_for_the_handing_over(cellfold, module, dtype, code, message):
    Path("library.py").write_text(f"from numpy import *\n{module}\n")
    flags = "--op", "flip", "--dtype", dtype, "--ranks", 2, "--layouts", "transposed", *SMALL
    outcome = cellfold("check", "library", *flags)
    assert outcome.code == code
    assert message in outcome.err


def test_tinygrad_without_a_device_is_exit_2(cellfold, monkeypatch):
    pytest.importorskip("tinygrad")
    monkeypatch.setenv("DEV", "CPU")
    monkeypatch.setenv("CC", "absent-compiler")
    monkeypatch.setenv("CACHELEVEL", "0")
    outcome = cellfold("check", "tinygrad", "--op", "add")
    assert outcome.code == 2
    assert "--device" in outcome.err


@pytest.mark.parametrize("name", ["cblas_sgemm", "packed_sgemm_64"])
def test_a_blas_with_64_bit_integers(cellfold, examples, name):
    source = (
        (examples / "sgemm.c").read_text().replace("int ", "long ").replace("cblas_sgemm", name)
    )
    subprocess.run(
        ["cc", *SHARED, "-xc", "-", "-o", "wide.so"], input=source, text=True, check=True
    )
    assert cellfold("check", f"./wide.so:{name}", *SMALL).code == 0


@pytest.mark.parametrize(
    ("symbol", "code"),
    [("sgemm_", 0), ("dgemm_", 0), ("cblas_zgemm", 2), ("cgemm_", 2), ("cblas_sgemv", 2)],
)
def test_other_routines_of_a_blas(cellfold, symbol, code):
    if not ctypes.util.find_library("openblas"):
        pytest.skip("there is no OpenBLAS")
    outcome = cellfold("check", f"libopenblas.so:{symbol}", "--op", "matmul,addmm", *SMALL)
    assert outcome.code == code
    assert code == 0 or "only sgemm and dgemm" in outcome.err


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("held", [None, threading.Lock()], ids=["pickled", "forked"])
def test_warnings_are_no_errors_in_the_kernel(held, monkeypatch):
    monkeypatch.setenv("PYTHONWARNINGS", "error")
    with np.errstate(all="raise"):
        assert_conforms(lambda a, b: (held, a * b)[1], op="multiply", max_extent=5, effort="quick")


def test_a_row_sum_is_told_of_the_flag_that_describes_it(cellfold):
    Path("rows.py").write_text("def f(x): return x.sum(-1)")
    outcome = cellfold("check", "rows.py:f", "--op", "sum")
    assert (outcome.code, "--axes" in outcome.err) == (2, True)
    assert cellfold("check", "rows.py:f", "--op", "sum", "--axes", -1, *SMALL).code == 0
    assert cellfold("check", "rows.py:f", "--op", "sum", "--axes", 0, *SMALL).code == 1


def test_numpy_takes_out_for_more_than_products(cellfold):
    flags = "--op", "matmul,subtract,max", "--dtype", "float32", "--out-arg", "--ranks", 2
    assert cellfold("check", "numpy", *flags, *SMALL).code == 0


@pytest.mark.parametrize(
    ("body", "flag"),
    [
        ("a += b\nreturn a", "--out-arg"),
        ("assert min(a.strides + b.strides, default=0) >= 0\nreturn a + b", "--layouts"),
    ],
)
def test_the_first_finding_names_the_flag_that_describes_the_kernel(cellfold, kernel, body, flag):
    outcome = cellfold("check", kernel(body), "--op", "add", "--effort", "quick", "--fail-fast")
    assert f"say {flag}" in outcome.report["findings"][0]["message"]

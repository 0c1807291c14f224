"""Libraries, CBLAS symbols and programs."""

import ctypes.util
import sys
from pathlib import Path

import numpy as np
import pytest

QUICK = ("--effort", "quick")
SHARED = ("-shared", "-fPIC")


def needs(library, version):
    """The faults below are those of one release."""
    if not pytest.importorskip(library).__version__.startswith(version):
        pytest.skip(f"the fault is known in {library} {version}")


@pytest.mark.parametrize("effort", ["quick", pytest.param("default", marks=pytest.mark.slow)])
def test_cellfold_is_bitwise(cellfold, effort):
    dtypes = ("--dtype", "float32") * (effort == "quick")
    outcome = cellfold("check", "cellfold", "--level", "bitwise", "--effort", effort, *dtypes)
    assert (outcome.code, outcome.report["profile"]) == (0, "plain")


def test_numpy_is_correct_but_not_invariant(cellfold):
    if "openblas" not in np.show_config("dicts")["Build Dependencies"]["blas"]["name"]:
        pytest.skip("NumPy was not built on OpenBLAS")
    flags = "--op", "matmul", "--dtype", "float32", "--level", "invariant"
    outcome = cellfold("check", "numpy", *flags, *QUICK)
    assert (outcome.code, outcome.report["level"]) == (1, "correct")
    assert "same_bits_among_rows" in outcome.laws


def test_numpy_dot_loses_zero_times_infinity(cellfold):
    needs("numpy", "2.4.6")
    outcome = cellfold("check", "numpy:dot", "--ranks", 2, "--fail-fast")
    assert outcome.laws == ["special_values_propagate"]


def test_torch_upsamples_wrongly_by_41(cellfold):
    needs("torch", "2.13.0")
    outcome = cellfold("check", "torch", "--op", "upsample_nearest", "--dtype", "float32")
    assert outcome.code == 1
    assert "scale=41" in outcome.out


def test_onnxruntime_fuses_a_transpose_wrongly(cellfold):
    needs("onnxruntime", "1.32.0")
    outcome = cellfold("check", "onnxruntime", "--op", "chain", "--dtype", "float32", "--fail-fast")
    assert outcome.laws == ["graph_equals_its_steps"]
    assert "transpose(" in outcome.out
    assert "matmul(" in outcome.out


@pytest.mark.parametrize(
    ("library", "op"),
    [
        ("array_api_strict", "chain"),
        pytest.param("jax", "matmul_grads", marks=pytest.mark.slow),
        ("tinygrad", "concat"),
    ],
)
def test_a_sound_operation_of_a_library_passes(cellfold, library, op):
    pytest.importorskip(library)
    assert cellfold("check", library, "--op", op, "--dtype", "float32", *QUICK).code == 0


def test_what_a_library_lacks_is_said_and_is_no_pass(cellfold):
    outcome = cellfold("check", "numpy", "--op", "addmm")
    assert outcome.code == 3
    assert {"what": "addmm", "why": "the library lacks it"} in outcome.report["skipped"]


def test_a_torch_function_gets_real_views(cellfold, kernel):
    pytest.importorskip("torch")
    target = kernel("return a.as_strided(a.shape, a.stride(), 0) @ b")
    outcome = cellfold("check", target, "--arrays", "torch", "--dtype", "bfloat16", "--fail-fast")
    assert outcome.laws == ["offsets_are_honoured"]


def test_openblas_is_correct(cellfold):
    if not ctypes.util.find_library("openblas"):
        pytest.skip("there is no OpenBLAS")
    assert cellfold("check", "libopenblas.so:cblas_dgemm", *QUICK).code == 0


def test_the_example_sgemm_is_bitwise(cellfold, compiled):
    target = f"{compiled('sgemm', *SHARED)}:cblas_sgemm"
    assert cellfold("check", target, "--level", "bitwise", *QUICK).code == 0


@pytest.mark.parametrize(
    ("old", "new", "law"),
    [
        ("a_by_rows, lda", "a_by_rows, a_by_rows ? k : m", "views_are_read_by_strides"),
        ("order == ROW_MAJOR;", "1;", "out_is_written_by_strides"),
        ("beta == 0 ?", "0 ?", "cells_are_exact"),
        ("+ beta * *cell", "+ *cell", "alpha_and_beta_scale"),
    ],
)
def test_a_wrong_sgemm_is_caught(cellfold, compiled, old, new, law):
    target = f"{compiled('sgemm', *SHARED, old=old, new=new)}:cblas_sgemm"
    assert law in cellfold("check", target, "--max-extent", 9, *QUICK).laws


def test_the_example_driver_is_bitwise(cellfold, compiled):
    target = f"exec:{compiled('driver')}"
    assert cellfold("check", target, "--ranks", 2, "--level", "bitwise", *QUICK).code == 0


@pytest.mark.parametrize(
    ("new", "law", "shape"),
    [
        ("float sum = a->rows > 20;", "every_tile_is_computed", "(21, 1)"),
        ("float sum = 0; if (a->rows > 20) abort();", "no_crash", "(21, 1)"),
    ],
)
def test_a_wrong_driver_is_caught_and_shrunk(cellfold, compiled, new, law, shape):
    target = f"exec:{compiled('driver', old='float sum = 0;', new=new)}"
    outcome = cellfold("check", target, "--ranks", 2, "--fail-fast", *QUICK)
    assert outcome.laws == [law]
    assert f"a: float32 {shape}" in outcome.out
    assert cellfold("replay", outcome.report["findings"][0]["case"], target).code == 1


def test_a_program_that_says_nothing_never_passes(cellfold):
    Path("silent.py").write_text("")
    command = f"exec:{sys.executable} -S silent.py"
    assert cellfold("check", command, "--ranks", 2, "--max-extent", 2, *QUICK).code == 3
    assert cellfold("check", command.replace("silent", "absent")).code == 2

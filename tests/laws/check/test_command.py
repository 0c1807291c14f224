"""`cellfold check` and `cellfold replay` as a user meets them."""

import codecs
import shlex
from pathlib import Path
from xml.etree import ElementTree

import pytest

from cellfold_laws.check.files import xfails

SMALL = ("--effort", "quick", "--max-extent", 9, "--ranks", 2)
UNWRITTEN = (
    "return np.full((len(a), b.shape[1]), 7, a.dtype) if a.shape[1] == len(b) == 0 else a @ b"
)
ID = "matmul/float32/empty_inner_is_zero"


def test_the_guide_goes_from_a_wrong_kernel_to_a_fixed_one(cellfold, examples):
    flags = "--ranks", 2, "--effort", "quick", "--max-extent", 100
    outcome = cellfold("check", f"{examples}/kernel.py:matmul", *flags)
    assert outcome.code == 1
    assert sorted(outcome.laws) == ["every_tile_is_computed", "inner_mismatch_is_refused"]
    assert "a: float32 (1, 33)" in outcome.out
    assert "Likely cause: the last term is left out of each sum." in outcome.out
    for finding in outcome.report["findings"]:
        assert cellfold(*shlex.split(finding["replay"])[1:]).code == 1
        assert cellfold("replay", finding["case"], f"{examples}/kernel.py:fixed").code == 0
    assert cellfold("check", f"{examples}/kernel.py:fixed", *flags).code == 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["absent.py:f"], "there is no file absent.py"),
        (["kernel.py:g"], "kernel.py has no function 'g'"),
        (["kernel.py"], "name the function too"),
        (["kernel.py:np"], "not a function"),
        (["no_such_package:f"], "No module named 'no_such_package'"),
        (["json"], "not an Array API module"),
        (["kernel.py:f", "--op", "addmm"], "addmm is called as f(a, b, bias)"),
        (["kernel.py:f", "--out-arg"], "f(a, b, out=out)"),
        (["math:hypot", "--out-arg"], "cannot call math:hypot"),
        (["kernel.py:f", "--device", "cuda"], "on the CPU"),
        (["./absent.so:cblas_sgemm"], "cannot load ./absent.so"),
        (["exec:./absent"], "cannot start ./absent"),
        (["numpy", "--ranks", "7"], "from 1 to 5"),
        (["numpy", "--dtype", "float8"], "choose from float32"),
        (["numpy", "--multiple-of", "q=2"], "the axes are m, k and n"),
        (["numpy", "--multiple-of", "16", "--max-extent", "8"], "leaves nothing"),
        (["numpy", "--timeout", "nan"], "positive number"),
        (["numpy", "--xfails-file", "absent.txt"], "cannot read absent.txt"),
        (["numpy", "--write-xfails"], "needs --xfails-file"),
    ],
)
def test_a_mistake_gets_one_line_and_exit_2(cellfold, kernel, words, message):
    kernel("return a @ b")
    outcome = cellfold("check", *words)
    assert (outcome.code, outcome.err.count("\n")) == (2, 1)
    assert message in outcome.err


@pytest.mark.parametrize(
    ("top", "message"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("sys.exit(0)", "SystemExit"),
        ("os._exit(0)", "exited with 0"),
    ],
)
def test_an_import_that_fails_is_exit_2(cellfold, kernel, top, message):
    outcome = cellfold("check", kernel("return a @ b", top))
    assert outcome.code == 2
    assert message in outcome.err


@pytest.mark.parametrize(
    ("takes", "flags"), [("a.size == 4", None), ("a.ndim == b.ndim == 2", ("--ranks", 2))]
)
def test_declining_a_kind_of_fault_is_inconclusive_until_declared(cellfold, kernel, takes, flags):
    target = kernel(f"if {takes}: return a @ b\nraise NotImplementedError")
    outcome = cellfold("check", target, *SMALL[:4])
    assert (outcome.code, outcome.report["level"]) == (3, "none")
    assert "batch rules" in outcome.out
    if flags:
        assert cellfold("check", target, *SMALL[:4], *flags).code == 0


def test_a_noisy_target_corrupts_no_report(cellfold, kernel):
    target = kernel(
        r"""
        print("noise"); os.write(1, b"\xff\x00noise"); sys.stdin.read()
        if a.shape == (3, 3): raise ValueError("``` <b> \x1b[31m \x00 \udc80 é")
        if 0 in a.shape: sys.exit(0)
        return a @ b
        """,
        top="print('noise')",
    )
    outcome = cellfold("check", target, *SMALL, "--junit", "r.xml", "--markdown", "r.md")
    assert outcome.code == 1
    assert "no_crash" in outcome.laws
    assert "noise" not in outcome.out + outcome.err
    assert "\x1b" not in outcome.out
    assert len(ElementTree.parse("r.xml").findall(".//failure")) == len(outcome.laws)
    assert "````text" in Path("r.md").read_text(encoding="utf-8")


def test_a_slow_kernel_passes_and_the_report_says_what_was_left_out(cellfold, kernel):
    target = kernel(
        """
        out = np.zeros((len(a), b.shape[1]), a.dtype)
        for i, j in np.ndindex(out.shape):
            for k in range(len(b)):
                out[i, j] += a[i, k] * b[k, j]
        return out
        """
    )
    outcome = cellfold("check", target, "--ranks", 2, "--no-refusals", "--budget", 2)
    assert outcome.code == 0
    assert any("this slow" in skip["why"] for skip in outcome.report["skipped"])


def test_xfails_are_written_honoured_and_reported_when_stale(cellfold, kernel):
    target, file = kernel(UNWRITTEN), Path("xfails.txt")
    check = "check", target, *SMALL, "--xfails-file", file
    file.write_text("# why\nsum/int32/no_crash\nmatmul/float32/no_hang\n")
    assert cellfold(*check, "--write-xfails").code == 0
    assert [line.split("  #")[0] for line in file.read_text().splitlines()] == [
        "# why", "sum/int32/no_crash", ID,
    ]  # fmt: skip
    file.write_bytes(codecs.BOM_UTF8 + f" \t{ID}\xa0 # known\r\n\r\ntypo\r\n".encode())
    outcome = cellfold(*check)
    assert (outcome.code, outcome.report["level"]) == (0, "none")
    assert outcome.report["stale_xfails"] == ["typo: not an id, which reads OP/DTYPE/LAW"]

    kernel(f"if b.strides[1] < 0: b = b[:, ::-1]\n{UNWRITTEN}")
    assert cellfold(*check).code == 1
    kernel("return a @ b")
    outcome = cellfold(*check)
    assert outcome.code == 0
    assert f"{ID}: passes now" in outcome.out


def test_the_json_report_has_the_promised_keys(cellfold, kernel):
    report = cellfold("check", kernel(UNWRITTEN), *SMALL, "--seed", 5).report
    assert {"format": 1, "level": "none", "profile": None, "seed": 5}.items() <= report.items()
    assert report["cases"] > 100
    assert {"versions", "processor"} <= report.keys()
    assert all(skip.keys() == {"what", "why"} for skip in report["skipped"])
    (finding,) = report["findings"]
    assert {"id": ID, "op": "matmul", "level": "correct"}.items() <= finding.items()
    assert "is 7.0 (0x40e00000), expected 0.0 (0x00000000)" in finding["message"]
    assert Path(finding["case"]).is_file()


def test_a_mistyped_law_in_an_xfails_file_gets_a_suggestion():
    why = xfails._why_not_an_id("matmul/float32/every_tile_is_computd")
    assert why == "every_tile_is_computd is unknown; did you mean every_tile_is_computed?"


def test_a_finding_is_reported_even_if_its_case_cannot_be_saved(cellfold, kernel):
    outcome = cellfold("check", kernel(UNWRITTEN), *SMALL, "--save-dir", "kernel.py/cases")
    (finding,) = outcome.report["findings"]
    assert (outcome.code, finding["id"], finding["case"]) == (1, ID, None)
    assert "The case is not saved: cannot write kernel.py/cases" in outcome.out


def test_an_error_inside_a_library_is_placed_in_the_users_file(cellfold, kernel):
    outcome = cellfold("check", kernel("return np.matmull(a, b)"), *SMALL, "--fail-fast")
    assert "(at kernel.py:5)" in outcome.err

"""An xfail covers its own cases and no others."""

import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

FLAGS = ("--ranks", 2, "--no-refusals", "--effort", "quick")
FILE = ("--xfails-file", "xfails.txt")
WHOLE_BLOCKS = "assert len(b) % 16 == 0\n"
EXACT = "matmul/float32/cells_are_exact"
COVER = f"{EXACT}  # covers: refused where k%16!=0"


def test_a_written_xfail_names_its_cases_and_holds_for_another_seed(cellfold, kernel):
    target = kernel(WHOLE_BLOCKS + "return a @ b")
    assert cellfold("check", target, *FLAGS, *FILE, "--write-xfails").code == 0
    assert Path("xfails.txt").read_text().splitlines()[1].startswith(COVER + "  #")
    assert cellfold("check", target, *FLAGS, *FILE, "--seed", 1, "--junit", "r.xml").code == 0
    (case,) = ElementTree.parse("r.xml").iterfind(".//testcase[@name='cells_are_exact']")
    assert case.find("skipped") is not None


@pytest.mark.parametrize(
    ("line", "body", "code"),
    [
        (EXACT, WHOLE_BLOCKS + "return a @ b", 0),
        (EXACT, "raise ValueError", 2),
        (COVER, "os.abort()", 2),
        ("matmul/float32/no_crash", "os._exit(1)", 2),
        (EXACT, "assert a.shape == b.shape == (16, 16)\nreturn a @ b", 3),
        (EXACT, "return a @ b + 1", 3),
        (EXACT, WHOLE_BLOCKS + "return a @ b + np.float32(len(b) > 0)", 1),
        (COVER, WHOLE_BLOCKS + "assert len(a) < 200\nreturn a @ b", 1),
        (COVER.upper().replace(EXACT.upper(), EXACT), "assert len(b) % 32 == 0\nreturn a @ b", 1),
    ],
)
def test_an_xfail_excuses_no_other_failure(cellfold, kernel, line, body, code):
    Path("xfails.txt").write_text(line)
    outcome = cellfold("check", kernel(body), *FLAGS, *FILE, "--junit", "r.xml")
    assert outcome.code == code, outcome.out
    if code in (1, 3):
        assert ElementTree.parse("r.xml").findall(".//failure" if code == 1 else ".//error")
    assert code != 3 or "accepted findings hide" in outcome.report["inconclusive"][0]


@pytest.mark.slow
def test_an_accepted_crash_hides_neither_another_crash_nor_a_wrong_value(cellfold, kernel):
    crash = "if len(b) % 16: os._exit(1)\n"
    flags = *FLAGS, *FILE, "--max-extent", 40
    assert cellfold("check", kernel(crash + "return a @ b"), *flags, "--write-xfails").code == 0
    assert "no_crash  # covers: crashed where k%16!=0" in Path("xfails.txt").read_text()
    outcome = cellfold("check", kernel(crash + "return np.nan_to_num(a @ b)"), *flags)
    assert (outcome.code, outcome.laws) == (1, ["no_crash", "special_values_propagate"])


def test_judge_honours_the_same_limits(cellfold, compiled):
    cellfold("vectors", "v", *FLAGS, "--max-extent", 20)
    for limit, writing, code in ((16, ["--write-xfails"], 0), (16, [], 0), (2, [], 1)):
        driver = compiled("driver", old="k < a->columns;", new=f"k < a->columns && k < {limit};")
        subprocess.run([driver, "v"], check=True)
        assert cellfold("judge", "v", *FILE, *writing).code == code


LONG = "add/float32/large_extents_are_exact"
VECTORS = ("--op", "add", "--ranks", 1, "--no-broadcast", "--no-refusals", "--effort", "quick")


def test_a_lower_limit_is_the_least_extent_that_failed(cellfold, kernel):
    target = kernel("assert len(a) <= 1000\nreturn a + b")
    assert cellfold("check", target, *VECTORS, *FILE, "--write-xfails").code == 0
    assert ">=1001  #" in Path("xfails.txt").read_text()
    outcome = cellfold("check", target, *VECTORS, *FILE, "--seed", 1)
    assert "PASSED: level correct holds apart from accepted findings" in outcome.out
    worse = kernel("assert len(a) <= 700\nreturn a + b")
    assert cellfold("check", worse, *VECTORS, *FILE).code == 1


def test_a_wrong_value_is_not_labelled_as_an_accepted_refusal(cellfold, kernel):
    Path("xfails.txt").write_text(f"{LONG}  # covers: refused where k>=1024")
    outcome = cellfold("check", kernel("return a + b + (len(a) > 1000)"), *VECTORS, *FILE)
    assert outcome.code == 1
    assert "XFAIL" not in outcome.out


def test_an_xfail_whose_cases_crash_does_not_pass(cellfold, kernel):
    Path("xfails.txt").write_text(f"{LONG}  # covers: refused where k>=1024")
    target = kernel("if len(a) > 4096: os._exit(3)\nreturn a + b")
    outcome = cellfold("check", target, *VECTORS, *FILE)
    assert outcome.report["stale_xfails"] == [f"{LONG}: its cases fail under another id"]

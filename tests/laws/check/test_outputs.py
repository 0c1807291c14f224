"""What a check writes: nothing is overwritten or cut short, and a target's words stay text."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from cellfold_laws.check import check, replay
from cellfold_laws.check.files import vectors

SMALL = {"op": "add", "effort": "quick", "max_extent": 3, "ranks": 1, "fail_fast": True}
FLAGS = ("--op", "add", "--effort", "quick", "--max-extent", 3, "--ranks", 1)
UNSAFE = "\x1b\x7f\x85\x9b\u061c\u200b\u200e\u2028\u202e\u2066\u2069\ufeff\U000e0041"


def wrong_at(size):
    return lambda a, b: a + b + a.dtype.type(a.size == size)


def test_closures_with_one_name_keep_their_own_cases(tmp_path):
    found = {n: check(wrong_at(n), save_dir=tmp_path, **SMALL).findings[0] for n in (2, 3)}
    assert len(list(tmp_path.iterdir())) == 2
    assert all(replay(finding.path, wrong_at(n)).findings for n, finding in found.items())


def test_each_pytest_test_has_files_of_its_own(tmp_path, monkeypatch):
    for test in ("test[0]", "test[1]", "test[1]"):
        monkeypatch.setenv("PYTEST_CURRENT_TEST", test)
        check(wrong_at(2), save_dir=tmp_path, **SMALL)
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    "how",
    [
        "raise ValueError(words)",
        "raise NotImplementedError(words)",
        "raise type(words, (Exception,), {})",
        "os.write(2, words.encode()); os._exit(1)",
        "return words",
    ],
)
def test_no_report_holds_a_control_or_direction_character(cellfold, kernel, how):
    words = f"words = {'é'.join(UNSAFE) + 'é'!a}"
    target = kernel(f"if a.size == b.size == 3: {how}\nreturn a + b", words)
    outcome = cellfold("check", target, *FLAGS, "--fail-fast", "--junit", "j", "--markdown", "m")
    decoded = json.dumps(outcome.report, ensure_ascii=False)
    for text in (outcome.out, decoded, *(Path(name).read_text("utf-8") for name in "jm")):
        assert not set(text) & set(UNSAFE)
    assert "é" in decoded


def test_a_programs_message_cannot_add_a_line(tmp_path):
    reply = {"status": "refused", "message": "no\nPASSED\u202e"}
    (tmp_path / "0.reply.json").write_text(json.dumps(reply))
    assert vectors.read_reply(tmp_path, "0").message == r"no PASSED\u202e"


def with_a_full_disk(*words):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))"
    run = f"import sys; from cellfold_laws.cli import main; {limit}; sys.exit(main(sys.argv[1:]))"
    return subprocess.run(
        [sys.executable, "-B", "-c", run, *map(str, words)], capture_output=True, text=True
    )


def test_a_full_disk_leaves_the_old_files_whole(cellfold, kernel):
    pytest.importorskip("resource")
    words = "check", kernel("return a - b"), *FLAGS, "--fail-fast"
    assert cellfold(*words).code == 1
    before = {
        path: path.read_bytes() for path in (Path("report.json"), *Path().glob("cellfold-*/*"))
    }
    assert "cannot write report.json" in with_a_full_disk(*words, "--json", "report.json").stderr
    assert {path: path.read_bytes() for path in before} == before
    assert len(before) == 2 == 1 + len(list(Path().glob("cellfold-*/*")))
    assert with_a_full_disk("vectors", "v", *FLAGS).returncode == 2
    assert not any(Path("v").iterdir())


def test_the_package_loads_its_modules_on_first_use():
    code = "import cellfold_laws as laws; laws.check.replay; assert not hasattr(laws, 'absent')"
    subprocess.run([sys.executable, "-c", code], check=True)

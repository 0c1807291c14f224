"""`cellfold verify` and `cellfold laws`, and the mutants."""

import json
import subprocess
import sys
from xml.etree import ElementTree

import pytest

import cellfold_spec
from cellfold_laws.cli import main
from cellfold_laws.mutants import Mutant
from cellfold_laws.reports.junit import JUnitCase, junit
from cellfold_laws.verify import inventory, mutation
from cellfold_laws.verify.evidence import Evidence, Judgement
from cellfold_laws.verify.report_formats import evidence_lines

LAW = "batched_matmul_dot_inner_error"


def test_a_run_reports_in_text_json_and_junit(tmp_path, capsys):
    files = ["--json", str(tmp_path / "new" / "r.json"), "--junit", str(tmp_path / "r.xml")]
    assert main(["verify", LAW, "--effort", "quick", "--seed", "5", "--mutants", *files]) == 0
    assert "seed 5" in capsys.readouterr().out
    report = json.loads((tmp_path / "new" / "r.json").read_text())
    (law,) = report["laws"]
    assert (report["format"], report["seed"], law["name"], law["verdict"]) == (1, 5, LAW, "proved")
    assert [piece["method"] for piece in law["evidence"]] == ["z3", "crosshair", "hypothesis"]
    assert [mutant["killed_by"] for mutant in report["mutants"]] == [[LAW]]
    suite = ElementTree.parse(tmp_path / "r.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("2", "0")


def test_checking_nothing_is_inconclusive(capsys):
    assert main(["verify", "pad_shpe"]) == 3
    assert "did you mean pad_shape" in capsys.readouterr().out
    assert main(["verify", "no_such_law"]) == 3
    assert main(["verify", LAW, "no_such_law", "--method", "z3"]) == 3


@pytest.mark.parametrize("words", [["--seed", "-1"], ["--method", "guess"], ["--json", "."]])
def test_wrong_usage_exits_with_2(words):
    with pytest.raises(SystemExit, match="2"):
        main(["verify", *words])


def test_laws_shows_a_predicate_or_suggests_one(capsys):
    assert main(["laws", LAW]) == 0
    assert f"def {LAW}(" in capsys.readouterr().out
    assert main(["laws", LAW[:-1]]) == 2
    assert f"did you mean {LAW}" in capsys.readouterr().err


def test_a_law_that_is_proved_in_part_is_only_tested():
    whole, part = Evidence("z3", "proved", "", 0, ""), Evidence("z3", "proved", "", 0, "", "bits")
    judgement = Judgement("law", [whole, part])
    assert judgement.verdict == "tested"
    assert evidence_lines(judgement)[-1] == "proved in part; only sampled: bits"


def test_one_doubt_outweighs_a_proof():
    def verdict(*verdicts):
        return Judgement("law", [Evidence("z3", v, "", 0, "") for v in verdicts]).verdict

    assert verdict() == verdict("proved", "inconclusive") == "inconclusive"
    assert verdict("proved", "inconclusive", "refuted") == "refuted"
    assert (verdict("tested"), verdict("tested", "proved")) == ("tested", "proved")


def test_text_stays_text_in_junit():
    root = ElementTree.fromstring(junit("s", [JUnitCase("g", "n", "failure", "<b>&\x00")], {}))
    assert root.find(".//failure").text == "<b>&\\x00"


def test_every_law_is_public_and_has_a_statement_evidence_and_a_mutant():
    entries = inventory.entries()
    assert {law for mutant in inventory.all_mutants() for law in mutant.laws} == {
        e.name for e in entries
    }
    for entry in entries:
        assert entry.statement, entry.name
        assert entry.obligations, entry.name
        assert getattr(cellfold_spec, entry.name) is entry.predicate


def test_every_mutant_applies_and_is_python():
    found = inventory.all_mutants()
    assert len({mutant.name for mutant in found}) == len(found)
    for mutant in found:
        compile(mutant.edited(), mutant.name, "exec")


def test_a_harmless_edit_survives_and_a_stale_one_is_inconclusive():
    harmless = Mutant(
        "harmless", "cellfold/plan/matmul.py", "a[-1] != b[-2]", "b[-2] != a[-1]", (LAW,)
    )
    assert mutation.try_mutant(harmless, ["z3"], "quick", 0).verdict == "survived"
    stale = harmless._replace(old="no such text")
    assert mutation.try_mutant(stale, ["z3"], "quick", 0).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("file", "old", "new", "law", "shown"),
    [
        (
            "plan/matmul.py",
            "output = batch + rows + columns",
            "output = batch + (columns + rows if a[-2] > 70_000 else rows + columns)",
            "batched_plan_geometry",
            "70001",
        ),
        (
            "plan/build.py",
            "number //= across",
            "number //= across + (across == 41)",
            "batched_build_covers",
            "shape = ",
        ),
        (
            "backend/matmul/gemm.py",
            "terms = min(TILE.block_depth, depth - k)",
            "terms = min(TILE.block_depth, depth - k) - (k > 5000)",
            "batched_build_cells",
            "compiled, on normal values",
        ),
    ],
)
def test_z3_refutes_edits_that_no_mutant_covers(file, old, new, law, shown):
    command = [
        sys.executable,
        "-m",
        "cellfold_laws",
        "verify",
        law,
        "--method=z3",
        "--effort=quick",
    ]
    with mutation.applied(Mutant("edit", f"cellfold/{file}", old, new, ())) as environment:
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 1, done.stdout
    assert shown in done.stdout

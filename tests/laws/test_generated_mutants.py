"""`cellfold verify --generated`: which edits are made, and what becomes of them."""

import ast
import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

import cellfold
from cellfold.backend import cache
from cellfold_laws.cli import main
from cellfold_laws.verify import inventory
from cellfold_laws.verify.generated import bench, population, report, trials
from cellfold_laws.verify.generated.edits import edits

PACKAGE = Path(cellfold.__path__[0])
SOURCE = '''
def total(shape: Shape, start: int = 0) -> int:
    """Héllo."""
    count = start
    for axis in range(len(shape)):
        if shape[axis] < 3:
            count += len("é") * shape[axis]
    return count
'''


def totals(source, shapes):
    names = {"Shape": tuple}
    exec(source, names)
    return [names["total"](shape) for shape in shapes]


def test_each_kind_of_edit_is_made_where_it_says():
    found = {edit.shown: edit for edit in edits(SOURCE, lambda node: False)}
    for shown, kind, result in [
        ("shape[axis] < 3 => shape[axis] <= 3", "comparison", 7),
        ("shape[axis] < 3 => shape[axis] < 2", "constant", 0),
        ("len('é') * shape[axis] => len('é') + shape[axis]", "operator", 6),
        ("len(shape) => len(shape) - 1", "bound", 2),
        ("never if shape[axis] < 3", "statement", 0),
    ]:
        assert found[shown].kind == kind
        assert totals(found[shown].applied_to(SOURCE), [(2, 3, 2)]) == [result]
    assert "without count = start" not in found


def test_an_edit_past_a_size_or_a_rank_changes_nothing_small():
    small, large = [(2, 3, 2), (1,) * 8, (5000, 2)], [(2, 3, 2) * 3, (5001, 2, 3, 2)]
    late = [it for it in edits(SOURCE, lambda node: False) if it.kind.startswith("past")]
    assert len(late) > 1
    for edit in late:
        assert totals(edit.applied_to(SOURCE), small) == totals(SOURCE, small)
        assert totals(edit.applied_to(SOURCE), large) != totals(SOURCE, large)


@pytest.fixture(scope="module")
def everything():
    return list(population.population(PACKAGE))


def test_mutants_have_names_of_their_own_and_are_python(everything):
    assert len({it.name for it in everything}) == len(everything) > 4000
    for mutant in population.shuffled(everything, 0)[:200]:
        source = (PACKAGE / mutant.file).read_text(encoding="utf-8")
        assert ast.dump(ast.parse(mutant.edit.applied_to(source))) != ast.dump(ast.parse(source))


def test_a_sample_follows_its_seed_and_outlives_other_code(everything):
    first = population.shuffled(everything, 1)[:30]
    assert first != population.shuffled(everything, 2)[:30]
    fewer = [it for it in reversed(everything) if it != first[0]]
    assert population.shuffled(fewer, 1)[:29] == first[1:]


@pytest.fixture(scope="module")
def court():
    laws = inventory.select(["rewrite_flip"], ["z3"])
    duties = [trials.duty_of(duty) for law in laws for duty in law.obligations]
    with bench.clean_copy() as clean:
        surveyed = trials.survey(clean, duties, "quick", 0, 1)
        yield trials.Court(clean, surveyed, dict.fromkeys(duties, -1.9), "quick", 0)


def fate_of(court, everything, text):
    mutant = next(it for it in everything if "flipped: shape[axis] - 1 => shape[axis] +" in it.name)
    return court.fate(mutant._replace(edit=mutant.edit._replace(text=text)))


@pytest.mark.parametrize(
    ("text", "verdict", "detail"),
    [
        ("shape[axis] - 2", "refuted", "shape = "),
        ("-1 + shape[axis]", "survived", "passed 2 of 2"),
        ("__import__('os').abort()", "stopped", "crashed"),
        ("max(iter(int, 1))", "stopped", "hung"),
        ("(", "invalid", "index_maps.py"),
    ],
)
def test_each_fate_is_told_apart(court, everything, text, verdict, detail):
    fate = fate_of(court, everything, text)
    assert (fate.verdict, detail in fate.detail) == (verdict, True)


def test_no_kernel_of_a_mutant_reaches_another_cache(court):
    (law,) = inventory.select(["item_needs_one_cell"], ["hypothesis"])
    file = "backend/writer.py"
    source = (PACKAGE / file).read_text().replace("%v{", "%of_a_mutant{")
    before = {*(court.clean / "cache").glob("*.kernel")}
    with bench.edited_copy(court.clean, file, source) as root, bench.bench(root, "quick", 0) as run:
        assert run(trials.duty_of(law.obligations[0]), 60).verdict == "tested"
        made = {it.name for it in (root / "cache").glob("*.kernel")} - {it.name for it in before}
    assert made
    assert {*(court.clean / "cache").glob("*.kernel")} == before
    assert not any((cache.folder() / name).exists() for name in made)


def test_the_share_leaves_out_only_what_it_says():
    verdicts = ["refuted", "stopped", "survived", "harmless", "invalid"]
    lines = report.summary([trials.Fate(f"m{n}", "", 0, it) for n, it in enumerate(verdicts)])
    assert "2 of 3 killed (66.6%), 1 with a counterexample and 1 by" in lines[0]
    assert lines[2:] == ["Survivor: m2"]


def test_survivors_are_listed_and_fail_the_run(tmp_path, capsys):
    """A law about `flip` kills no mutant of the tiles."""
    files = ["--json", str(tmp_path / "r.json"), "--junit", str(tmp_path / "r.xml")]
    words = ["rewrite_flip", "--effort=quick", "--generated=4", "--within", "cellfold\\plan\\tiles"]
    assert main(["verify", *words, *files]) == 1
    found = json.loads((tmp_path / "r.json").read_text())["generated"]
    survivors = [it["name"] for it in found["mutants"] if it["verdict"] == "survived"]
    assert (found["tried"], found["killed"], len(survivors)) == (4, 0, 4)
    assert f"Survivor: {survivors[0]}" in capsys.readouterr().out
    assert ElementTree.parse(tmp_path / "r.xml").find("testsuite").get("failures") == "4"


def test_wrong_usage_is_refused_before_anything_runs(capsys):
    assert main(["verify", "--within", "plan"]) == 2
    assert main(["verify", "--generated", "3", "--within", "torch"]) == 2
    assert "no mutant is generated in 'torch'" in capsys.readouterr().err
    with pytest.raises(SystemExit, match="2"):
        main(["verify", "--generated", "0"])

"""Every public operation gives the bits and the errors that it gave when it was released.

The cases are in `pinned/`, and their pins in `samples/pinned/`. A pin is never changed. To pin the
new cases of a file there, such as `results.txt`:

    PYTHONPATH=tests python -m impl.test_pinned_results results >> tests/samples/pinned/results.txt
"""

import base64
import contextlib
import functools
import itertools
import pickle
import re
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest

import cellfold as cf
from impl.pinned import lines, refusals, results
from impl.pinned.operands import DTYPES
from impl.pinned.outcomes import describe
from impl.pinned.ways import WAYS, WORKERS, eager, namespace, outcome

PINS = Path(__file__).resolve().parents[1] / "samples" / "pinned"

PICKLED = """
cf.tensor(P[::5, :1], dtype={"float32"; "float64"; "float16"; "bfloat16"; "int64"; "bool"})
{cf.tensor(NINE); cf.tensor(NOROWS); bands.split(COL, 1).with_workers(3).with_fill(1)}
within(lambda: {cf.flip(COL, 2); cf.tensor(COL)[9]}, errors="sticky")
caught(lambda: cf.{matmul(POINT, A); matmul(A, A); add(A, M); add(A, OTHER); full(-1, 0)})
caught(lambda: {cf.load(3); cf.compile(3); within(list, workers=-1)})
cf.MissingName("load", "w", ["u", "v"])
{bands.image_plan(2, 5, 1); bands.geometry_of((4, 6)); bands.inspect(COL)}
"""


def expand(text):
    """The cases of these lines, with each `{x; y}` multiplied out."""
    cases = []
    for line in text.strip().splitlines():
        choices = [part.split("; ") for part in re.split("[{}]", line)]
        cases += map("".join, itertools.product(*choices))
    return cases


class Group(NamedTuple):
    file: str
    cases: list[str]
    dtypes: list[str]
    ways: list[str]

    def runs(self, source):
        pairs = itertools.product(self.ways, self.dtypes)
        return [(way, dtype) for way, dtype in pairs if WAYS[way].takes(source, DTYPES[dtype])]


def groups():
    untraced = [name for name, way in WAYS.items() if way.wrap is eager and not way.split]
    for name, text in vars(results).items():
        if name.isupper():
            dtypes = ["f32"] if "ONCE" in name else list(DTYPES)
            ways = untraced if "UNTRACED" in name else list(WAYS)
            yield name.lower(), Group("results", expand(text), dtypes, ways)
    ways = ["eager", "compiled", "sticky", "compiled-sticky", "stepwise", "transposed"]
    for name, text in vars(refusals).items():
        if name.isupper():
            yield f"bad {name.lower()}", Group("refusals", expand(text), ["f32"], ways)


GROUPS = dict(groups())


@functools.cache
def pins(file):
    found = (PINS / f"{file}.txt").read_text("utf-8").splitlines()
    return {line.split("\t")[0]: line for line in found}


def cases_of(file):
    if file == "pickles":
        return expand(PICKLED)
    return [case for group in GROUPS.values() if group.file == file for case in group.cases]


def is_quick(way, dtype):
    """Float32 in every way, and one dtype of each other kind in the two main ways."""
    return dtype == "f32" or (dtype in ("bf16", "i32", "bool") and way in ("eager", "compiled"))


def require_pinned(group, quick):
    moved = []
    for source in group.cases:
        for way, dtype in group.runs(source):
            if is_quick(way, dtype) == quick:
                old = lines.read(pins(group.file)[source], way, dtype)
                if (new := outcome(source, DTYPES[dtype], WAYS[way])) != old:
                    moved.append(f"{source}  [{way}, {dtype}]\n    old: {old}\n    new: {new}")
    if moved:
        pytest.fail("\n".join([f"{len(moved)} outcomes moved:", *moved]), pytrace=False)


@pytest.mark.parametrize("name", GROUPS)
def test_outcomes_stay(name, tmp_path):
    with contextlib.chdir(tmp_path):
        require_pinned(GROUPS[name], quick=True)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in GROUPS if len(GROUPS[name].dtypes) > 1])
def test_outcomes_stay_for_every_dtype_in_every_way(name, tmp_path):
    with contextlib.chdir(tmp_path):
        require_pinned(GROUPS[name], quick=False)


@pytest.mark.parametrize("file", ["results", "refusals", "pickles"])
def test_each_case_has_one_pin_and_each_pin_a_case(file):
    assert sorted(cases_of(file)) == sorted(pins(file))


def test_no_case_is_listed_twice():
    cases = cases_of("results") + cases_of("refusals")
    assert len(cases) == len(set(cases))


def test_every_public_function_has_a_case():
    text = "\n".join(cases_of("results") + cases_of("refusals"))
    called = {f"{prefix}.{name}" for prefix, name in re.findall(r"\b(cf|bands)\.(\w+)", text)}
    public = {
        f"{prefix}.{name}"
        for prefix, module in (("cf", cf), ("bands", cf.bands))
        for name in module.__all__
        if name.islower() and name not in ("bands", "context")
    }
    assert public <= called


def value_of(source):
    with cf.context(workers=WORKERS, engine="inline"):
        return eval(compile(source, "<case>", "eval"), namespace(DTYPES["f32"]))


def unpickled(source):
    return pickle.loads(base64.b64decode(pins("pickles")[source].split("\t")[1]))


@pytest.mark.parametrize("source", expand(PICKLED))
def test_a_released_pickle_loads(source):
    old, new = unpickled(source), value_of(source)
    assert type(old) is type(new)
    assert describe(old, WAYS["eager"].status) == describe(new, WAYS["eager"].status)


def new_lines(file):
    for source in cases_of(file):
        if source in pins(file):
            continue
        if file == "pickles":
            yield f"{source}\t{base64.b64encode(pickle.dumps(value_of(source), 4)).decode()}"
            continue
        group = next(group for group in GROUPS.values() if source in group.cases)
        runs = group.runs(source)
        yield lines.write(source, {(w, d): outcome(source, DTYPES[d], WAYS[w]) for w, d in runs})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for new_line in new_lines(sys.argv[1]):
            print(new_line, flush=True)

"""The miniature lowers what could be a threshold, and the ways down find each size that is one."""

from pathlib import Path

import pytest

import cellfold
from cellfold_laws.obligations.thresholds import numbers
from cellfold_laws.provers.ways import ways


def in_miniature(tmp_path, source):
    (tmp_path / "new.py").write_text(source, encoding="utf-8")
    return numbers.lowered(source.encode(), list(numbers.numbers_in(tmp_path))).decode()


@pytest.mark.parametrize(
    ("source", "lowered"),
    [
        ("x = n > 50_000", "x = n > (2)"),
        ("x = 'é', n & (2**20 - 1)", "x = 'é', n & ((1))"),
        ("x = 1000 < n <= 2e6", "x = (2) < n <= (4.0)"),
        ("x = y[-300:]", "x = y[(-2):]"),
        ("x = (10 **\n 6, 3)\ny = 7000", "x = ((2\n), 3)\ny = (2)"),
        ("x = n * 4 + 0.125 + 7.5, f'{n:80}'", "x = n * 4 + 0.125 + 7.5, f'{n:80}'"),
    ],
)
def test_numbers_are_lowered(tmp_path, source, lowered):
    assert in_miniature(tmp_path, source) == lowered


def test_each_number_that_is_said_to_have_a_meaning_is_there(monkeypatch):
    declared = numbers.MEANINGS
    monkeypatch.setattr(numbers, "MEANINGS", {file: set() for file in declared})
    found = {(it.file, abs(it.value)) for it in numbers.numbers_in(Path(cellfold.__file__).parent)}
    assert {(file, value) for file, own in declared.items() for value in own} - found == set()


@pytest.mark.parametrize(
    ("function", "smallest"),
    [
        (lambda n: n * n + 1, [2]),
        (lambda n: min(n, 5000), [2, 5001]),
        (lambda n: n & 0xFFFF, [2, 65536]),
        (lambda n: n >> 12, [2, 4096]),
        (lambda n: isinstance(n, int) and n > 1e6 and 1, [2, 1_000_001]),
    ],
)
def test_each_way_comes_with_its_smallest_size(function, smallest):
    found = list(ways(lambda path: function(path.integer("n", 2))))
    assert sorted(sizes["n"] for sizes, why in found if why is None) == smallest


def test_a_way_that_cannot_be_followed_says_so():
    ((_, why),) = ways(lambda path: range(path.integer("n", 2)))
    assert "plain integer" in str(why)

"""Whatever strict mode accepts gives a row the same bits, however it is called."""

import functools
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")

from cellfold.torch import choices, composites, exact, mode, reproducible, rules  # noqa: E402
from impl import torch_rows  # noqa: E402
from impl.torch_cases import DTYPES  # noqa: E402
from impl.torch_rows import CASES, LAYOUTS, MODES, SHAPE, operands  # noqa: E402

# `test_torch_choices.py` has the values of these.
PYTORCH_VARIES = {"topk_unsorted", "integer_ties", "linspace", "int_mm"}
pytestmark = pytest.mark.filterwarnings("ignore:index_reduce.. is in beta")
ROWS = [slice(row, row + 1) for row in range(SHAPE[0])]


@pytest.mark.parametrize("name", CASES)
def test_a_row_has_the_same_bits_alone_in_any_layout_and_in_any_grad_mode(name):
    differing = []
    for dtype in DTYPES:
        for description, pair in operands(name, dtype).items():
            digests = functools.partial(torch_rows.row_digests, name, pair)
            expected = digests()
            # Each layout meets each grad mode, with the batch or with one of its rows.
            layouts = LAYOUTS if pair[0].dtype == pair[1].dtype else ("contiguous", "stepped")
            for turn, layout in enumerate(layouts):
                for rows, grad in zip([slice(None), *ROWS], (MODES * 3)[turn:], strict=False):
                    if digests(rows, layout, grad) != expected[rows]:
                        differing.append((dtype, description, layout, rows, grad.__name__))
    assert differing == []


def test_no_bit_depends_on_the_instruction_set():
    environment = {**os.environ, "ATEN_CPU_CAPABILITY": "default"}
    command, tests = [sys.executable, "-m", torch_rows.__name__], Path(__file__).parents[1]
    there = json.loads(subprocess.check_output(command, env=environment, cwd=tests))
    assert there.pop("capability") == "DEFAULT"
    assert there == torch_rows.all_digests()


@pytest.mark.parametrize("name", [name for name in CASES if name not in PYTORCH_VARIES])
def test_the_values_are_pytorchs(name):
    """Fixed bits could still be wrong ones."""
    x, y = operands(name, torch.float32)["random"]
    with reproducible(strict=True):
        ours = CASES[name](x, y)
    torch.testing.assert_close(ours, CASES[name](x, y), rtol=1e-4, atol=1e-4, equal_nan=True)


def test_every_accepted_operation_has_a_case(monkeypatch):
    reached, describe = set(), mode._describe

    def recording(func):
        name = func.overloadpacket.__name__
        reached.update([name, name.removesuffix("_"), name[: len("_foreach")]])
        return describe(func)

    monkeypatch.setattr(mode, "_describe", recording)
    monkeypatch.setattr(mode, "SHORTCUTS", {})
    for name in CASES:
        for grad in MODES:
            torch_rows.row_digests(name, operands(name, torch.float32)["random"], mode=grad)
    reached |= {"lstm"} & set(CASES)  # It is spelled out before the mode could see it.
    accepted = {
        *exact.ALWAYS,
        *exact.SOMETIMES,
        *choices.PINNED,
        *(name.removeprefix("complex ") for name in rules.RULES),
        *composites.RESTATED,
    }
    assert accepted - reached == set()

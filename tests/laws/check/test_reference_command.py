"""`cellfold check --reference`, as its users meet it."""

import json
import shlex
import subprocess
import textwrap
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("torch")

import torch

from cellfold_laws import assert_conforms
from cellfold_laws.check import CheckError, api, check, runner
from cellfold_laws.check.files import casefile
from cellfold_laws.check.libraries import onnx_kernels, torch_lib
from cellfold_laws.check.operations_and_laws import REFERENCED
from cellfold_laws.check.options import Options
from cellfold_laws.check.problems import standard
from laws.check import in_process, problems

SAMPLES = Path(__file__).parents[2] / "samples"
FILE = """
import torch
from torch.nn import functional as F

def reference(x):
    return x.softmax(-1)

def inputs(rows=8, columns=128):
    return (torch.randn(rows, columns),)

def softmax(x):
    padding = -x.shape[1] % 64 * (x.shape[1] > 64)
    return F.pad(x, (0, padding)).softmax(1)[:, : x.shape[1]]
"""
AGAINST = ("--reference", "k.py:reference", "--inputs", "k.py:inputs")
BENCH = """
import torch
import torch.nn as nn

class Model(nn.Module):
    def __init__(self, channels, filters, window, groups, bias_shape):
        super().__init__()
        self.conv = nn.Conv1d(channels, filters, window)
        self.norm, self.dropout = nn.GroupNorm(groups, filters), nn.Dropout(0.5)
        self.bias = nn.Parameter(torch.randn(bias_shape))

    def forward(self, x):
        return self.dropout(self.norm(self.conv(x)) + self.bias)

batch = 4096
channels = filters = 1024 * 3
window, groups = 3, 6
shape = (2**20,)
bias_shape = (filters, 1)

def get_inputs():
    return [torch.rand(batch, channels, *shape)]

def get_init_inputs():
    return [channels, filters, window, groups, bias_shape]
"""


@pytest.fixture
def here(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for module in (runner, api):
        monkeypatch.setattr(module, "opened", in_process.opened)


def sent(reference, maker, **flags):
    """The arguments of every call that a right kernel gets."""
    calls = []

    def kernel(*args):
        calls.append(args)
        return reference(*args)

    assert_conforms(kernel, reference=reference, inputs=maker, **{"effort": "quick"} | flags)
    return calls


def test_a_finding_explains_itself_and_replays_without_the_reference(cellfold):
    Path("k.py").write_text(FILE)
    outcome = cellfold("check", "k.py:softmax", *AGAINST, "--fail-fast", "--markdown", "r.md")
    assert outcome.code == 1
    assert outcome.out.startswith(textwrap.dedent("""\
        FAIL  softmax  result_is_enclosed
              rows=1, columns=65
              x: float32 (1, 65), all 0.0
              out[0, 0] is 0.0078125, and every right kernel gives 0.01538"""))  # fmt: skip
    assert "Passes with columns=64 and columns=128.\n" in outcome.out
    assert "Likely cause: a partial tile is padded" in Path("r.md").read_text()
    Path("k.py").write_text(FILE.replace("def reference", "def fixed").replace("inputs", "gone"))
    _, *replay = shlex.split(outcome.report["findings"][0]["replay"])
    assert cellfold(*replay).code == 1
    assert cellfold(*replay[:-1], "k.py:fixed").code == 0


@pytest.mark.usefixtures("here")
def test_a_saved_case_of_format_2_still_replays():
    def padded(x):
        return torch.nn.functional.pad(x, (0, 63)).softmax(1)[:, :65]

    sample = SAMPLES / "case-with-a-reference.npz"
    assert api.replay(sample, problems.softmax).findings == []
    assert [f.law for f in api.replay(sample, padded).findings] == ["result_is_enclosed"]
    members = dict(np.load(sample))
    damaged = members["case"].tobytes().replace(b'{"operand": 0}', b'{"operand": 7}')
    np.savez("damaged.npz", **members | {"case": np.frombuffer(damaged, np.uint8)})
    with pytest.raises(CheckError, match="do not fit its operands"):
        casefile.load(Path("damaged.npz"))


@pytest.mark.usefixtures("here")
def test_accepted_findings_cover_their_sizes_and_no_others(cellfold):
    Path("k.py").write_text(FILE)
    words = "check", "k.py:softmax", *AGAINST, "--xfails-file", "x.txt", "--layouts", "contiguous"
    words += ("--finite", "--max-extent", "200")
    cellfold(*words, "--write-xfails")
    assert "softmax/float32/result_is_enclosed  # covers: value where" in Path("x.txt").read_text()
    assert cellfold(*words).code == 0
    Path("k.py").write_text(FILE.replace("> 64", "> 16"))
    assert cellfold(*words).code == 1


@pytest.mark.usefixtures("here")
@pytest.mark.parametrize(
    ("old", "new", "flags", "message"),
    [
        ("x.softmax(-1)", "x.softmux(-1)", (), "the reference raises AttributeError"),
        ("x.softmax(-1)", "1.5", (), "the reference returns a float"),
        ("torch.randn(rows, columns)", "1 / 0", (), "the maker raises ZeroDivisionError"),
        ("torch.randn(rows, columns)", "rows", (), "with no tensor in it"),
        ("randn(rows, columns)", "randn(rows, columns if rows == 8 else colums)", (), "NameError"),
        ("rows=8", "rows", (), "the maker's rows needs a default"),
        (
            "def softmax(x)",
            "def softmax(x, y)",
            (),
            "the kernel takes (x, y), but is called with 1",
        ),
        ("def reference(x)", "def reference(x, y)", (), "missing 1 required positional argument"),
        ("def reference", "def other", (), "k.py has no 'reference'"),
        ("", "", ("--size", "colums=4"), "no size 'colums'; the sizes are rows, columns; did you"),
        ("", "", ("--multiple-of", "k=4"), "no size 'k'"),
        ("", "", ("--size", "rows=3", "--multiple-of", "2"), "no rows meets"),
        ("", "", ("--size", "rows"), "expected such as width=64,128"),
        ("", "", ("--layouts", "w=contiguous"), "there is no tensor 'w'; they are x"),
        ("", "", ("--range", "x=1:0"), "the lower end first"),
        ("", "", ("--op", "sum"), "--op cannot go with --reference"),
        ("", "", ("--backward", "--arrays", "numpy"), "--backward needs"),
    ],
)
def test_wrong_usage_is_no_finding(cellfold, old, new, flags, message):
    Path("k.py").write_text(FILE.replace(old, new))
    outcome = cellfold("check", "k.py:softmax", *AGAINST, "--effort", "quick", *flags)
    assert (outcome.code, outcome.out) == (2, "")
    assert message in outcome.err


def test_flags_of_a_reference_need_one(cellfold):
    assert "--size needs --reference" in cellfold("check", "numpy", "--size", "rows=3").err


def test_flags_read_alike_however_they_are_spelt():
    typed = {"size": ["a = 64, 128", "b=1 - 9"], "multiple_of": "b=2", "range": "x=-1:1"}
    keywords = {"size": {"a": [64, 128], "b": range(1, 10)}, "multiple_of": {"b": 2}}
    options = Options.parse(typed | {"reference": "r", "layouts": "w=Contiguous,offset"})
    keywords |= {"range": {"x": (-1, 1)}, "layouts": {"w": ["contiguous", "offset"]}}
    assert options == Options.parse(keywords | {"reference": "r"})
    assert options == Options.parse(json.loads(json.dumps(options.to_json())))


@pytest.mark.usefixtures("here")
def test_flags_shape_the_cases():
    flags = {"size": "m=3,40", "multiple_of": "k=16", "min_extent": 2, "max_extent": 300}
    flags |= {"layouts": "b=contiguous", "range": "a=0:1", "finite": True}
    calls = sent(problems.matmul, problems.factors, **flags)
    assert {len(a) for a, _ in calls} == {3, 40}
    assert all(len(b) % 16 == 0 and 2 <= min(b.shape) <= max(b.shape) <= 300 for _, b in calls)
    assert all(b.is_contiguous() and b.isfinite().all() for _, b in calls)
    assert all(0 <= a.min() <= a.max() <= 1 for a, _ in calls)
    assert not all(a.is_contiguous() for a, _ in calls)


@pytest.mark.usefixtures("here")
def test_max_shapes_holds_for_shrinking_too():
    shapes = set()

    def kernel(x):
        shapes.add(x.shape)
        return x[:, : x.shape[1] // 2 * 2].sum(1)

    report = check(kernel, reference=problems.row_sum, inputs=problems.matrix, max_shapes=3)
    assert report.verdict == "refuted"
    assert len(shapes) == 3
    assert (8, 128) in shapes


@pytest.mark.usefixtures("here")
def test_other_arguments_pass_through_and_indices_stay_valid():
    def reference(tables, rows, scale, dtype):
        return [(table[rows] * scale).to(dtype) for table in tables], rows + 1

    def maker(count=8, dtype=torch.bfloat16):
        tables = [torch.randn(9, 4), torch.randn(9, 2, dtype=torch.float16)]
        return tables, torch.arange(count) % 3 + 5, 0.5, dtype

    calls = sent(reference, maker)
    assert {(tables[1].dtype, *rest) for tables, _, *rest in calls} == {
        (torch.float16, 0.5, torch.bfloat16)
    }
    assert {int(row) for _, rows, *_ in calls for row in rows} == {5, 6, 7}


@pytest.mark.usefixtures("here")
def test_an_argument_that_the_reference_writes_is_a_result():
    def reference(x, residual):
        residual += x

    def maker(n=64):
        return torch.randn(n), torch.randn(n)

    assert sent(reference, maker)
    report = check(lambda x, residual: None, reference=reference, inputs=maker, fail_fast=True)
    assert "residual[0] is" in report.findings[0].message


@pytest.mark.usefixtures("here")
def test_a_file_whose_sizes_are_globals_is_scaled_down(cellfold):
    Path("problem.py").write_text(BENCH)
    solution = BENCH.replace("class Model", "class ModelNew").replace("self.bias", "self.shift")
    words = "check", "new.py:ModelNew", "--reference", "problem.py:Model", "--effort", "quick"
    Path("new.py").write_text(solution)
    outcome = cellfold(*words)
    assert outcome.code == 0
    assert "other values of window, groups: taken for settings" in outcome.out
    assert 0 < outcome.report["resolving_power"] < 0.01
    Path("new.py").write_text(solution.replace("(groups, filters)", "(groups, filters, 1e-3)"))
    assert cellfold(*words, "--fail-fast").code == 1
    Path("new.py").write_text(solution.replace("nn.Parameter", ""))
    assert "no parameter of shape" in cellfold(*words).err


@pytest.mark.usefixtures("here")
def test_what_cannot_be_judged_is_inconclusive():
    def spectrum(x):
        return torch.fft.rfft(x).abs()

    def chaotic(x):
        for _ in range(12):
            x = torch.sin(x * 7.3 + 1)
        return x

    for reference, why in (
        (spectrum, "no enclosure rule for aten._fft_r2c"),
        (chaotic, "too coarse"),
    ):
        report = check(reference, reference=reference, inputs=problems.matrix, effort="quick")
        assert (report.verdict, report.findings) == ("inconclusive", [])
        assert why in report.gaps("correct")[0]


@pytest.mark.usefixtures("here")
def test_other_values_are_tried_where_a_long_size_was_too_coarse():
    def vanishing(x):
        return torch.nn.functional.mish(x.sum(-1) - x.shape[-1] / 8)

    assert (
        check(vanishing, reference=vanishing, inputs=problems.matrix, effort="quick").verdict
        == "passed"
    )


@pytest.mark.usefixtures("here")
def test_sizes_that_would_cost_too_much_are_foreseen():
    def padded(x, border):
        return torch.nn.functional.pad(x, [border] * 6)

    def recurrence(x):
        return sum(x.unbind(), torch.zeros(2))

    calls = sent(padded, lambda border=1: (torch.randn(8, 8, 8), border))
    assert 4 < max(border for _, border in calls) < 64
    assert (
        256 < max(len(x) for (x,) in sent(recurrence, lambda steps=4: torch.randn(steps, 2))) < 999
    )


@pytest.mark.usefixtures("here")
@pytest.mark.parametrize(("per_call", "per_row"), [(1, 0), (0, 0.005)])
def test_a_slow_kernel_keeps_to_its_budget_and_its_time_out(monkeypatch, per_call, per_row):
    """The kernel's seconds are only counted, and not waited for."""
    run, taken = in_process.InProcess.run, []

    def slowly(self, cases, timeout):
        answers = run(self, cases, timeout)
        for case, replies in zip(cases, answers, strict=True):
            for call, reply in zip(case.calls, replies, strict=True):
                reply.seconds = per_call + per_row * call.operands[0].shape[0]
                taken.append(reply.seconds)
        return answers

    monkeypatch.setattr(in_process.InProcess, "run", slowly)
    flags = {"reference": problems.softmax, "inputs": problems.matrix}
    assert check(problems.softmax, **flags, budget=10).verdict == "inconclusive"
    assert sum(taken) < 13
    assert check(problems.softmax, **flags, budget=60, timeout=60).verdict == "passed"
    assert max(taken) < 60


@pytest.mark.usefixtures("here")
def test_gradients_of_a_module_and_of_its_parameters():
    reference, maker = problems.PROBLEMS["block"]
    assert_conforms(reference, reference=reference, inputs=maker, backward=True, effort="quick")

    class Frozen(reference):
        def forward(self, x):
            return torch.nn.functional.linear(
                self.norm(x), self.linear.weight.detach(), self.linear.bias
            )

    report = check(Frozen, reference=reference, inputs=maker, backward=True, fail_fast=True)
    assert "self.linear.weight.grad[" in report.findings[0].message


@pytest.mark.parametrize(
    ("kernel", "level"),
    [(lambda x: x * 3 / 7, "bitwise"), (lambda x: x * (3 / 7), "invariant")],
    ids=["bitwise", "invariant"],
)
def test_levels(kernel, level):
    flags = {"inputs": problems.matrix, "level": "invariant", "effort": "quick"}
    assert check(kernel, reference=lambda x: x * 3 / 7, **flags).level == level


@pytest.mark.usefixtures("here")
def test_a_maker_with_no_sizes_and_a_module_that_is_built():
    assert sent(torch.nn.LayerNorm(6).eval(), lambda: torch.randn(3, 6))
    calls = sent(torch.nn.Linear(48, 5), lambda rows=4, width=48: torch.randn(rows, width))
    assert {x.shape[1] for (x,) in calls} == {48}


def test_each_library_has_a_kernel_only_where_there_is_a_reference():
    names = {name.removeprefix("compiled_") for name in REFERENCED}
    page = (SAMPLES.parents[1] / "docs" / "checker-reference.md").read_text()
    assert set(standard.STANDARD) == names >= set(onnx_kernels.KERNELS)
    assert [name for name in names if f"`{name}`" not in page] == []


@pytest.mark.usefixtures("here")
@pytest.mark.parametrize(
    ("library", "op"),
    [("torch", "avg_pool2d"), ("jax", "topk"), ("onnxruntime", "topk")],
)
def test_a_library_is_held_to_a_reference(cellfold, library, op):
    pytest.importorskip(library)
    flags = "--dtype=float32", "--effort=quick", "--max-shapes=2"
    outcome = cellfold("check", library, "--op", op, *flags)
    assert (outcome.code, outcome.report["cases"] > 20) == (0, True)


@pytest.mark.usefixtures("here")
def test_a_finding_in_a_library_replays(cellfold, monkeypatch):
    monkeypatch.setattr(torch_lib.Adapter, "kernel", lambda self, op, threads: torch.relu)
    outcome = cellfold("check", "torch", "--op=gelu", "--dtype=bfloat16", "--fail-fast")
    assert cellfold("replay", outcome.report["findings"][0]["case"], "torch").code == 1
    assert cellfold("replay", outcome.report["findings"][0]["case"], "numpy").code == 2


def test_onnxruntime_is_told_the_number_of_threads(monkeypatch):
    """It reads none of the variables that other libraries do."""
    onnxruntime = pytest.importorskip("onnxruntime")
    from cellfold_laws.check.libraries.onnxruntime_lib import Adapter

    session, told = onnxruntime.InferenceSession, []

    def watched(model, options, providers):
        told.append(options.intra_op_num_threads)
        return session(model, options, providers)

    monkeypatch.setattr(onnxruntime, "InferenceSession", watched)
    Adapter().kernel("softmax", 3)(torch.ones(2, 2).numpy())
    assert told == [3]


def of_an_example(examples, name, kernel):
    path = examples / name
    return "check", f"{path}:{kernel}", f"--reference={path}:reference", f"--inputs={path}:inputs"


def test_the_triton_example(cellfold, examples, monkeypatch):
    pytest.importorskip("triton")
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    outcome = cellfold(*of_an_example(examples, "softmax.py", "softmax"), "--fail-fast")
    shown = (examples.parents[1] / "README.md").read_text().partition("FAIL ")[2].splitlines()
    assert [line for line in shown[:7] if line[:35] not in outcome.out] == []
    flags = "--effort=quick", "--size=rows=1-64"
    assert cellfold(*of_an_example(examples, "softmax.py", "fixed"), *flags).code == 0


def test_the_c_example(cellfold, examples, compiled):
    words = *of_an_example(examples, "layer_norm.py", "layer_norm"), "--layouts=contiguous"
    compiled("layer_norm", "-shared", "-fPIC")
    assert cellfold(*words, "--effort=quick").code == 0
    compiled("layer_norm", "-shared", "-fPIC", old="width + 1e-5f)", new="width + 1e-6f)")
    assert "epsilon" in cellfold(*words, "--effort=quick", "--fail-fast").out


def test_the_jax_example(cellfold, examples):
    pytest.importorskip("jax")
    words = of_an_example(examples, "jax_attention.py", "attention")
    assert (
        cellfold(*words, "--arrays=jax", "--max-shapes=3", "--effort=quick", "--backward").code == 0
    )


def test_the_compiled_example(cellfold, examples):
    if subprocess.run(["c++", "--version"], capture_output=True, check=False).returncode:
        pytest.skip("there is no C++ compiler")
    flags = "--max-shapes=1", "--layouts=contiguous", "--effort=quick", "--timeout=300"
    assert cellfold(*of_an_example(examples, "compiled.py", "swiglu"), *flags).code == 0


def test_a_compiled_kernel_never_falls_back_to_eager(tmp_path):
    def doubling(graph, examples):
        """A compiler that is wrong only for a shape that comes late."""
        return lambda *args: [y * (1 + (y.shape[1] > 4096)) for y in graph(*args)]

    def kernel(x, compiled=[]):  # noqa: B006
        compiled += [] if compiled else [torch.compile(torch.neg, backend=doubling, dynamic=False)]
        return compiled[0](x)

    flags = {"effort": "quick", "fail_fast": True, "save_dir": tmp_path}
    report = check(kernel, reference=torch.neg, inputs=problems.matrix, **flags)
    assert "columns=4097" in report.findings[0].message

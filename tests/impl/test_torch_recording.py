"""`cellfold.torch.record` writes down a run, and `cellfold diff` finds where two of them part."""

import contextlib
import json
import tracemalloc
from pathlib import Path

import pytest

import cellfold as cf
from cellfold_laws.cli import main

torch = pytest.importorskip("torch")
nn = torch.nn

from cellfold.torch import record, reproducible  # noqa: E402

SAMPLE = Path(__file__).parents[1] / "samples" / "run.jsonl"
X = (torch.arange(5 * 300).view(5, 300) % 17 - 8) / 7


def network():
    torch.manual_seed(0)
    middle = nn.Sequential(nn.Linear(64, 64), nn.LayerNorm(64))
    return nn.Sequential(nn.Linear(300, 64), nn.GELU(), middle, nn.Linear(64, 3))


@pytest.fixture
def recorded(tmp_path):
    def run(function, model=None, setting=contextlib.nullcontext):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.jsonl"
        with setting(), record(path, model):
            function()
        return path

    return run


@pytest.fixture
def diff(capsys):
    def run(*paths):
        code = main(["diff", *map(str, paths)])
        return code, "".join(capsys.readouterr())

    return run


def forward(recorded, model, **options):
    return recorded(lambda: model(X), model, **options)


@pytest.mark.parametrize("setting", [contextlib.nullcontext, torch.inference_mode, reproducible])
def test_one_changed_weight_is_found_and_named(recorded, diff, setting):
    model = network()
    first, again = (forward(recorded, model, setting=setting) for _ in range(2))
    assert diff(first, again) == (0, "SAME: 5 operations have the same bits\n")
    model[2][0].weight.data.view(torch.int32)[3, 5] ^= 1
    code, said = diff(first, forward(recorded, model, setting=setting))
    assert code == 1
    assert said.startswith("DIFFERENT from operation 3: aten.addmm in 2.0 (Linear)\n")
    assert "Its inputs differ" in said
    assert "input 2 (2.0.weight): float32[64,64] " in said


def test_an_operation_with_equal_inputs_is_the_cause(recorded, diff):
    runs = (recorded(lambda: (X * 3).sum(1), setting=it) for it in (torch.no_grad, reproducible))
    code, said = diff(*runs)
    assert code == 1
    assert "operation 2: aten.sum\n  Its inputs were equal, so this operation is the cause" in said


def test_the_order_of_the_two_blocks_and_the_grad_mode_do_not_show(recorded, diff):
    model = network()

    def inside():
        with torch.inference_mode(), reproducible(strict=True):
            model(X)

    assert diff(forward(recorded, model, setting=reproducible), recorded(inside, model))[0] == 0


@pytest.mark.parametrize("setting", [contextlib.nullcontext, reproducible])
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
@pytest.mark.parametrize("autocast", [False, True])
def test_recording_changes_no_result(recorded, setting, mode, autocast):
    model, results = network(), []
    with mode(), torch.autocast("cpu", enabled=autocast), setting():
        recorded(lambda: results.append(model(X[None])))
        assert cf.tensor(results[0]).digest() == cf.tensor(model(X[None])).digest()


def test_a_difference_in_the_backward_pass_names_its_module(recorded, diff):
    def train(setting):
        model = network()

        def step():
            loss = model(X).mul(0.1).sum()
            with setting():
                loss.backward()

        return recorded(step)

    code, said = diff(train(contextlib.nullcontext), train(reproducible))
    assert code == 1
    assert said.splitlines()[0].endswith(
        ("(Linear), in the backward pass", "(LayerNorm), in the backward pass")
    )


def test_another_seed_is_told_apart_from_another_kernel(recorded, diff):
    runs = (recorded(lambda n=n: torch.manual_seed(n) and nn.Dropout()(X)) for n in (1, 2))
    code, said = diff(*runs)
    assert code == 1
    assert "aten.bernoulli_ in Dropout\n  Its inputs were equal, but the random generator" in said


def test_what_is_overwritten_counts_and_what_was_there_does_not(recorded, diff):
    def run(before, step):
        buffer = torch.full((3,), before)
        return recorded(lambda: torch._foreach_add_([buffer.copy_(X[0, :3])], step))

    assert diff(run(1.0, 1), run(2.0, 1))[0] == 0
    code, said = diff(run(1.0, 1), run(1.0, 2))
    assert (code, said.count("aten._foreach_add_"), said.count("result 0")) == (1, 1, 1)


def test_a_layout_does_not_show(recorded, diff):
    by_columns = X.T.contiguous().T
    assert diff(recorded(lambda: X + 1), recorded(lambda: by_columns + 1))[0] == 0


@pytest.mark.parametrize(
    "x",
    [X.bool(), X.bfloat16(), X[:0], X[0, 0], X.cfloat().conj(), X.to_sparse(), X.to("meta")],
    ids=range(7),
)
def test_any_kind_of_tensor_is_recorded(recorded, diff, x):
    once, twice = (recorded(lambda n=n: x * n) for n in (1, 2))
    assert (diff(once, once)[0], diff(once, twice)[0]) == (0, 1)


def test_runs_that_take_other_paths_or_go_further_differ(recorded, diff):
    short, long, other = map(recorded, (X.abs, lambda: X.abs().neg(), X.neg))
    assert diff(long, short) == (
        1,
        f"DIFFERENT from operation 2: aten.neg\n  {short} ends here, and the other run goes on.\n",
    )
    assert diff(short, other)[0] == 1


def test_a_file_cut_off_anywhere_is_compared_as_far_as_it_goes(recorded, diff, tmp_path):
    whole, cut = forward(recorded, network()), tmp_path / "cut"
    text = whole.read_text()
    for length in range(text.index("\n", text.index('op"')), len(text) - 1, 37):
        cut.write_text(text[:length])
        code, said = diff(whole, cut)
        assert (code, said[:11]) == (0, "SAME so far")
        assert f"{cut} is cut off" in said
    assert diff(cut, recorded(X.abs))[0] == 1


def test_nothing_compared_is_not_the_same_bits(recorded, diff, tmp_path):
    header, first, *_ = SAMPLE.read_text().splitlines(keepends=True)
    for text in header, header + first[:30]:
        (cut := tmp_path / "cut").write_text(text)
        for code, said in diff(SAMPLE, cut), diff(cut, SAMPLE), diff(cut, cut):
            assert code == 2
            assert "is cut off before its first operation, so nothing was compared" in said
    idle = recorded(lambda: None)
    assert (diff(idle, idle)[0], diff(idle, SAMPLE)[0]) == (0, 1)


def test_a_run_that_raises_leaves_a_cut_off_file_and_no_hook(tmp_path, diff):
    model, path = network(), tmp_path / "run"
    with pytest.raises(RuntimeError), record(path, model):
        model(X.abs().T)
    assert diff(path, path)[1].startswith("SAME so far: 1 operations")
    assert not nn.modules.module._global_forward_hooks


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (lambda text: "", "does not begin"),
        (lambda text: "a,b\n1,2\n", "does not begin"),
        (lambda text: text.replace('"format": 1', '"format": 2'), "its format is 2"),
        (lambda text: text.replace('{"op"', "{", 1), "line 2 is not an operation"),
        (lambda text: text.replace('"inputs": [', '"inputs": [7, ', 1), "line 2 is not an"),
        (lambda text: text.replace('{"end": ', '{"end": 1'), "holds 5 of 15"),
        (lambda text: text + text, "follows the end"),
        (lambda text: "\udcff", "not text in UTF-8"),
    ],
)
def test_an_unreadable_file_exits_with_2(diff, tmp_path, change, why):
    (tmp_path / "bad").write_text(change(SAMPLE.read_text()), errors="surrogateescape")
    code, said = diff(SAMPLE, tmp_path / "bad")
    assert code == 2
    assert why in said
    assert diff(SAMPLE, tmp_path / "missing")[0] == diff(tmp_path, SAMPLE)[0] == 2


def test_a_file_that_an_editor_saved_reads_the_same(diff, tmp_path):
    (tmp_path / "saved").write_text(SAMPLE.read_text().replace("\n", "\r\n\r\n"), "utf-8-sig")
    assert diff(SAMPLE, tmp_path / "saved") == diff(SAMPLE, SAMPLE)
    (tmp_path / "cut").write_text(SAMPLE.read_text()[:-30] + "\n\n\n")
    assert diff(SAMPLE, tmp_path / "cut")[1].startswith("SAME so far: 4 operations")


def test_names_from_a_file_stay_text(diff, tmp_path):
    header = SAMPLE.read_text().splitlines()[0]
    (tmp_path / "odd").write_text(f"{header}\n{json.dumps({'op': chr(27) + '[2J'})}\n")
    assert "\\x1b[2J" in diff(tmp_path / "odd", SAMPLE)[1]


def test_a_released_record_still_matches_its_run(recorded, diff):
    with reproducible(strict=True):
        assert diff(SAMPLE, forward(recorded, network()))[0] == 0


def test_a_long_run_needs_no_more_memory(recorded, diff):
    def peak(count):
        tracemalloc.start()
        path = recorded(lambda: all(X[0].neg() is not None for _ in range(count)))
        assert diff(path, path)[0] == 0
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(2000)  # This fills Python's own lists of free objects.
    assert peak(2000) < peak(200) + 100_000


def test_record_refuses_what_it_cannot_use(tmp_path):
    with pytest.raises(cf.FileFault, match="cannot be written"), record(tmp_path / "no" / "run"):
        pass
    with pytest.raises(cf.InvalidArgument, match="a path"), record(network(), tmp_path / "run"):
        pass

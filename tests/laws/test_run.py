import shlex

import numpy as np
import pytest

import cellfold as cf
import cellfold_spec as spec
from cellfold_laws import catalogue
from cellfold_laws.cli import main

X = np.random.default_rng(0).standard_normal((4, 4)).astype(np.float32)
Y = X.T + 1
COUNTS = np.int64([1])


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)
    np.save("row.npy", X[0])
    np.save("image.npy", X[None])
    np.save("counts.npy", COUNTS)
    cf.save("pair.safetensors", {"x": X, "dense/y:0": Y})


def exit_code(command):
    try:
        return main(["run", *shlex.split(command)])
    except SystemExit as stop:
        return stop.code


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("matmul x.npy pair.safetensors:dense/y:0", spec.matmul(X, Y)),
        ("matmul x.npy pair.safetensors:dense/y:0 --fused", spec.matmul(X, Y, fused=True)),
        ("subtract pair.safetensors:dense/y:0 x.npy", Y - X),
        ("layer_norm x.npy --bias row.npy --eps 0.5", spec.layer_norm(X, None, X[0], eps=0.5)),
        ("max_pool2d image.npy --size 2 --stride 1,2", spec.max_pool2d(X[None], (2, 2), (1, 2))),
        ("sum x.npy --axis -1", spec.sum(X, -1)),
        ("transpose x.npy --order=-1,0", X.T),
        ("reshape counts.npy --shape=", np.int64(1)),
        ("slice x.npy --axis 1 --start 1 --count 2 --step 2", X[:, 1::2]),
        ("concat x.npy pair.safetensors:dense/y:0 --axis 0", np.concatenate([X, Y])),
        ("pad x.npy --before 0,1 --after 2,0 --mode edge", np.pad(X, [(0, 2), (1, 0)], "edge")),
        (f"pad counts.npy --before 0 --after 1 --value {2**53 + 1}", np.int64([1, 2**53 + 1])),
        ("astype x.npy --dtype float16", X.astype(np.float16)),
        ("astype x.npy --dtype fp16", X.astype(np.float16)),
        ("sum x.npy --axis 0,1", spec.sum(X.reshape(-1), 0)),
        ("sum x.npy --axis -2,-1", spec.sum(X.reshape(-1), 0)),
        ("max x.npy --axis None", X.max()),
        ("flip x.npy --axis [-1]", X[:, ::-1]),
        ("transpose x.npy --order -1,0", X.T),
        ("pad x.npy --before 0,1 --after 0,0 --mode EDGE", np.pad(X, [(0, 0), (1, 0)], "edge")),
        *[
            (f"reshape x.npy --shape '{shape}'", X.reshape(2, 8))
            for shape in ["2x8", "2 X 8", "(2, 8)", "[2,8]", "2 8", " 2, 8, "]
        ],
        ("reshape x.npy --shape (16,)", X.reshape(16)),
        ("reshape counts.npy --shape ()", np.int64(1)),
        *[
            (
                f"pad x.npy --before 0,1 --after 0,0 --value {value}",
                np.pad(X, [(0, 0), (1, 0)], constant_values=float(value)),
            )
            for value in ["-inf", "-Infinity", "-1e-3", "-.5E2", "-1.", "-0", "-00"]
        ],
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_it_saves_the_result_and_prints_its_digest(capsys, command, expected):
    assert exit_code(f"{command} -o out.npy") == 0
    assert capsys.readouterr().out == cf.tensor(expected).digest() + "\n"
    assert np.load("out.npy").tobytes() == expected.tobytes()


def test_defaults_are_the_functions_own_and_saving_is_optional(capsys):
    assert exit_code("softmax x.npy") == 0
    assert capsys.readouterr().out == cf.softmax(X).digest() + "\n"


def test_several_results_are_printed_in_order_and_saved_by_number(capsys):
    assert exit_code("matmul_grads x.npy x.npy x.npy -o out.npz") == 0
    expected = [cf.tensor(it).digest() for it in spec.matmul_grads(X, X, X)]
    assert capsys.readouterr().out.split() == expected
    assert [cf.load("out.npz", name).digest() for name in "01"] == expected


def test_every_operation_has_help(capsys):
    for name in ["", *(row.name for row in catalogue.rows() if row.command)]:
        assert exit_code(f"{name} --help") == 0
        assert f"usage: cellfold run {name}" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("abs absent.npz:x", "file absent.npz does not exist"),
        ("abs pair.safetensors", "the file holds dense/y:0, x"),
        ("abs pair.safetensors:z", "no tensor named z"),
        ("add x.npy counts.npy", "dtypes float32 and int64 do not match"),
        ("flip x.npy --axis 2", "invalid argument for shape [4, 4]"),
        ("flip x.npy", "required: --axis"),
        ("matmul x.npy", "required: b"),
        ("reshape x.npy --shape 2,,8", "not integers with commas"),
        ("reshape x.npy --shape (2,8]", "not integers with commas"),
        ("reshape x.npy --shape 2.8", "not integers with commas"),
        ("flip x.npy --axis 0,1", "axis is (0, 1), not an integer"),
        ("astype x.npy --dtype (2,", "dtype (2, is not supported"),
        ("astype x.npy --dtype bfloat16", "use .safetensors"),
        ("matmul_grads x.npy x.npy x.npy", ".npz"),
        ("invent x.npy", "invalid choice"),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(capsys, tmp_path, command, message):
    assert exit_code(f"{command} -o out.npy") == 2
    out, err = capsys.readouterr()
    assert (out, message in err) == ("", True)
    assert not (tmp_path / "out.npy").exists()


def test_attention_takes_three_files_and_a_name_may_have_hyphens(tmp_path, capsys):
    x = np.arange(12, dtype="float32").reshape(3, 4) / 7
    np.save(file := str(tmp_path / "x.npy"), x)
    assert main(["run", "attention", file, file, file, "--causal"]) == 0
    assert main(["run", "cumulative-sum", file, "--axis", "1", "--output", file]) == 0
    results = cf.attention(x, x, x, causal=True), cf.cumulative_sum(x, 1)
    assert capsys.readouterr().out.split() == [it.digest() for it in results]
    assert cf.load(file).digest() == results[1].digest()

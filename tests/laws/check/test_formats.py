"""The stored formats: vectors with their replies, and case files."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from cellfold_laws.check import CheckError
from cellfold_laws.check.files import casefile, vectors

SAMPLES = Path(__file__).parents[2] / "samples"
FLAGS = ("--ranks", 2, "--effort", "quick", "--max-extent", 40)


def test_vectors_are_judged_by_their_replies(cellfold, compiled):
    assert cellfold("vectors", "v", *FLAGS).code == 0
    assert cellfold("judge", "v").code == 3
    subprocess.run([compiled("driver"), "v"], check=True)
    assert cellfold("judge", "v", *FLAGS, "--level", "bitwise").code == 0
    assert "another --ranks" in cellfold("judge", "v", "--ranks", 3).err
    assert "not empty" in cellfold("vectors", "v").err

    Path("v/00040.reply.json").unlink()
    outcome = cellfold("judge", "v")
    assert outcome.code == 3
    assert "00040.reply.json" in outcome.out

    wrong = compiled("driver", old="k < a->columns;", new="k < a->columns && k < 32;")
    subprocess.run([wrong, "v"], check=True)
    outcome = cellfold("judge", "v")
    assert outcome.code == 1
    assert "every_tile_is_computed" in outcome.laws

    Path("v/00000.in.bin").write_bytes(b"")
    assert "has changed" in cellfold("judge", "v").err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"shape": [3]}, "has 8 bytes, but float32 [3] takes 12"),
        ({"shape": [-2]}, "not a list of whole numbers"),
        ({"dtype": "float"}, "is not one of"),
        ({"file": "../out.bin"}, "not the name of a file in the folder"),
        ({"file": "other.bin"}, "other.bin: No such file"),
    ],
)
def test_a_reply_that_cannot_be_read_is_missing(tmp_path, change, message):
    (tmp_path / "out.bin").write_bytes(np.array([1, 2], "<f4").tobytes())
    output = {"file": "out.bin", "dtype": "float32", "shape": [2]}
    path = tmp_path / "7.reply.json"
    path.write_text(json.dumps({"status": "ok", "outputs": [output]}), encoding="utf-8-sig")
    assert vectors.read_reply(tmp_path, "7").results[0].tolist() == [1, 2]
    path.write_text(json.dumps({"status": "ok", "outputs": [output | change]}))
    reply = vectors.read_reply(tmp_path, "7")
    assert reply.status == "missing"
    assert message in reply.message


def test_the_saved_vectors_are_still_judged_and_still_written(cellfold):
    shutil.copytree(SAMPLES / "vectors", "v")
    outcome = cellfold("judge", "v")
    assert outcome.laws == ["views_are_read_by_strides"]
    Path("again").mkdir()
    vectors.write(Path("again"), casefile.load(SAMPLES / "case.npz").case.calls)
    for written in Path("again").iterdir():
        assert written.read_bytes() == Path("v", written.name).read_bytes()


def test_the_saved_case_still_replays(cellfold, kernel):
    sample = SAMPLES / "case.npz"
    assert cellfold("replay", sample, "numpy:matmul").code == 0
    outcome = cellfold("replay", sample, kernel("return a @ b.T.reshape(b.shape)"))
    assert outcome.code == 1
    assert "b is read as if it were contiguous" in outcome.out
    assert cellfold("replay", sample, kernel("raise NotImplementedError")).code == 3


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"format": 1', b'"format": 2', "it has format 2"),
        (b'{"op": "matmul"', b'{"op": "use"', "'use' is unknown"),
        (b'"parent": [', b'"parent": [99, ', "not a cellfold case file"),
    ],
)
def test_a_damaged_case_file_is_refused(tmp_path, old, new, message):
    members = dict(np.load(SAMPLES / "case.npz"))
    members["case"] = np.frombuffer(members["case"].tobytes().replace(old, new), np.uint8)
    np.savez(tmp_path / "case.npz", **members)
    with pytest.raises(CheckError, match=message):
        casefile.load(tmp_path / "case.npz")

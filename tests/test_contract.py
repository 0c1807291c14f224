"""What programs and saved data rely on. A release may add to the samples, and may change none."""

import argparse
import dataclasses
import importlib
import inspect
import json
import pkgutil
from pathlib import Path

import numpy as np
import pytest

import cellfold as cf
from cellfold_laws import cli
from cellfold_laws.check.files.outputs import Outputs
from cellfold_laws.check.options import Options, flag
from cellfold_laws.verify import inventory

SAMPLES = Path(__file__).parent / "samples"
CONTRACT = json.loads((SAMPLES / "contract.json").read_text())


def public_names(module):
    return sorted(importlib.import_module(module).__all__)


def parameters(function):
    """As they are written in a signature, without annotations."""
    found = inspect.signature(function).parameters.values()
    marks = {inspect.Parameter.KEYWORD_ONLY: "keyword "}
    return [marks.get(p.kind, "") + str(p.replace(annotation=p.empty)) for p in found]


def flags(command):
    parser = argparse.ArgumentParser()
    importlib.import_module(f"cellfold_laws.cli.{command}").add_arguments(parser)
    return sorted(word for action in parser._actions for word in action.option_strings)


def digests():
    """The inputs are made by integer arithmetic, so they are the same on every machine."""
    numbers = np.arange(24 * 40, dtype=np.int64) * 2654435761 % 2**24 - 2**23
    x = cf.tensor(np.ldexp(numbers.astype(np.float32), -21).reshape(24, 40))
    image = cf.reshape(x, (2, 3, 10, 16))
    results = {
        "input": x,
        "matmul": x @ x.T,
        "matmul, fused": cf.matmul(x, x.T, fused=True),
        "gradient": cf.matmul_grads(image, x[:16], image @ x[:16])[1],
        "conv2d": cf.conv2d(image, image[:, :, :3, :3]),
    }
    for dtype in "float64", "float16", "bfloat16", "int32", "int64":
        results[f"matmul, {dtype}"] = x.astype(dtype) @ x.T.astype(dtype)
    for function in cf.exp, cf.tanh, cf.erf, cf.sigmoid, cf.silu, cf.gelu, cf.layer_norm:
        results[function.__name__] = function(x)
    for function in cf.sum, cf.mean, cf.max, cf.softmax:
        results[function.__name__] = function(x, 1)
    return {name: result.digest() for name, result in results.items()}


@pytest.mark.parametrize("module", CONTRACT["names"])
def test_the_public_names_are_deliberate(module):
    if module == "cellfold.torch":
        pytest.importorskip("torch")
    assert public_names(module) == CONTRACT["names"][module]


def test_parameters_stay():
    for name, promised in CONTRACT["parameters"].items():
        assert parameters(getattr(cf, name))[: len(promised)] == promised, name


@pytest.mark.parametrize("home", CONTRACT["parameters elsewhere"])
def test_parameters_elsewhere_stay(home):
    if home == "cellfold.torch":
        pytest.importorskip("torch")
    for name, promised in CONTRACT["parameters elsewhere"][home].items():
        function = getattr(pkgutil.resolve_name(home), name)
        assert parameters(function)[: len(promised)] == promised, name


def test_each_flag_of_check_is_a_keyword_too():
    keywords = {field.name for kind in (Options, Outputs) for field in dataclasses.fields(kind)}
    assert set(map(flag, keywords)) == set(CONTRACT["flags"]["check"]) - {"-h", "--help"}


def test_a_tensor_keeps_its_attributes():
    assert set(CONTRACT["tensor"]) <= set(dir(cf.Tensor))


def test_commands_keep_their_flags():
    assert {command: flags(command) for command in cli.COMMANDS} == CONTRACT["flags"]


def test_laws_keep_their_names():
    assert set(CONTRACT["laws"]) <= {entry.name for entry in inventory.entries()}


def test_fixed_inputs_keep_their_digests():
    assert digests() == CONTRACT["digests"]


def keys(value):
    """Every path to a key in a JSON value."""
    if isinstance(value, list):
        return set().union(*map(keys, value))
    if isinstance(value, dict):
        return {(key, *rest) for key, inner in value.items() for rest in {(), *keys(inner)}}
    return set()


def test_the_verify_report_keeps_its_keys(tmp_path):
    words = ["verify", "left_scalar", "--method=z3", "--effort=quick", "--mutants", "--json"]
    assert cli.main([*words, str(tmp_path / "new.json")]) == 0
    old, new = (json.loads(p.read_text()) for p in (SAMPLES / "verify.json", tmp_path / "new.json"))
    assert old["format"] == new["format"]
    assert keys(old) <= keys(new)


def test_a_saved_xfails_file_still_excuses_and_the_check_report_keeps_its_keys(tmp_path):
    kernel = SAMPLES.parents[1] / "examples" / "checker" / "kernel.py"
    words = ["check", f"{kernel}:matmul", "--ranks=2", "--effort=quick", "--max-extent=40"]
    files = {"xfails-file": SAMPLES / "xfails.txt", "save-dir": tmp_path, "json": tmp_path / "new"}
    assert cli.main([*words, *(f"--{name}={path}" for name, path in files.items())]) == 0
    old, new = (json.loads(p.read_text()) for p in (SAMPLES / "check.json", files["json"]))
    assert old["format"] == new["format"]
    assert set(old) <= set(new)
    assert keys(old["findings"]) <= keys(new["findings"])

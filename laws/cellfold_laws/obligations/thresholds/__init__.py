"""Obligations for `no_number_is_a_threshold`: test a copy of the implementation in miniature.

Code changes its method at some number in its source: a block's size, a cap, a mask. With those
numbers lowered, small tensors get to both sides of each, and can be held to their definitions.
"""

import contextlib
import functools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import cellfold
from cellfold_laws.obligations import obligation
from cellfold_laws.obligations.thresholds.numbers import Number, lowered, numbers_in
from cellfold_laws.provers.claims import Result
from cellfold_spec.scale import no_number_is_a_threshold

_PACKAGE = Path(cellfold.__file__).parent
_OTHER_LAWS = (
    *("bands_hold_their_rows", "split_then_gather_is_identity", "banding_never_shows"),
    *("constructors_keep_bits", "save_then_load_is_identity", "digest_names_the_bits"),
    *("map_reduce_is_the_fold", "totals_advance_together", "output_map_reaches_each_cell_once"),
    *("trace_keeps_bits", "buffer_programs_run_as_defined", "constants_are_told_apart"),
    *("softmax_grad_is_its_formula", "layer_norm_grads_are_their_formulas"),
    *("attention_grads_are_the_chain_rule", "conv2d_grads_are_their_folds"),
    *("elementwise_bits", "layout_keeps_bits", "rewrite_subscript"),
)


@contextlib.contextmanager
def _miniature(numbers: Sequence[Number]) -> Iterator[dict[str, str]]:
    """The environment in which a new interpreter imports the copy."""
    with tempfile.TemporaryDirectory(prefix="cellfold-miniature-") as folder:
        copy = shutil.copytree(_PACKAGE, Path(folder, "cellfold"), copy_function=shutil.copyfile)
        for file in {number.file for number in numbers}:
            own = [number for number in numbers if number.file == file]
            (copy / file).write_bytes(lowered((copy / file).read_bytes(), own))
        yield {**os.environ, "PYTHONPATH": os.pathsep.join([folder, *filter(None, sys.path)])}


def _tried(numbers: Sequence[Number], names: Sequence[str], effort: str, seed: int) -> list[str]:
    """The name that fared worst, with its verdict and detail."""
    order = json.dumps([names, effort, seed])
    with _miniature(numbers) as environment:
        command = [sys.executable, "-P", "-m", "cellfold_laws.catalogue.miniature", order]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode != 0:
        return ["", "inconclusive", f"its run failed: {done.stderr.strip()[-300:]}"]
    return json.loads(done.stdout.splitlines()[-1])  # type: ignore[no-any-return]


def _test(names: Sequence[str], seed: int, effort: str) -> Result:
    """After a failure, the numbers are halved for as long as one half is enough to cause it."""
    numbers = list(numbers_in(_PACKAGE))
    name, verdict, detail = _tried(numbers, names, effort, seed)
    if verdict == "inconclusive":
        return Result("inconclusive", f"in miniature, {name} {detail}")
    if no_number_is_a_threshold(verdict == "tested"):
        return Result("tested", f"{len(numbers)} numbers, {detail}")
    while len(numbers) > 1:
        halves = numbers[: len(numbers) // 2], numbers[len(numbers) // 2 :]
        guilty = (it for it in halves if _tried(it, [name], effort, seed)[1] == "refuted")
        if (fewer := next(guilty, None)) is None:
            break
        numbers = fewer
    culprits = ", ".join(map(str, numbers[:5])) + ", and others" * (len(numbers) > 5)
    return Result("refuted", f"with {culprits}: {name}: {detail}")


for _names, _scope in (
    ((), "every operation, with each option, on every local engine and compiled"),
    (_OTHER_LAWS, "the tests of bands, files, programs, gradients and functions of elements"),
):
    obligation(
        no_number_is_a_threshold,
        "sweep",
        f"a copy with its numbers lowered, but for the matmul kernel; {_scope}; {{effort}} effort",
        effort=("quick", "quick", "default"),
    )(functools.partial(_test, _names))

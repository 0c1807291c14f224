"""Generated functions that invite fusion: maps, views, folds and products that share values."""

import math
import random
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import cellfold as cf
from cellfold_spec.cells import Array
from cellfold_spec.shapes import Shape

Fresh = Callable[[Shape], str]
"""Gives the name of a value of that shape: an earlier one, or a new input."""


def _regrouped(rng: random.Random, shape: Shape) -> Shape:
    left, extents = math.prod(shape), []
    for _ in range(rng.randrange(3)):
        extents.append(rng.choice([n for n in range(1, left + 1) if left % n == 0]))
        left //= extents[-1]
    return (*extents, left)


def _cut(rng: random.Random, extent: int) -> str:
    return rng.choice([":", ":", "::-1", "::2", f"{extent // 2}:", f":{-(-extent // 2)}"])


def _link(rng: random.Random, x: str, shape: Shape, dtype: str, fresh: Fresh) -> str:
    """The text of one step from the value `x`."""
    rank, axis = len(shape), rng.choice([len(shape) - 1, rng.randrange(len(shape))])
    spread = tuple(rng.choice([1, extent, extent]) for extent in shape)
    fold, sign = rng.choice(["sum", "sum", "max"]), rng.choice("+-*")
    other, side = rng.choice(["float16", "float64"]), rng.choice([1, 2, 3, shape[-1]])
    links: list[Callable[[], str]] = [
        lambda: f"{x} {sign} {fresh(shape)}",
        lambda: f"{fresh(spread)} {sign} {x}",
        lambda: f"{x} {sign} {rng.choice([x, '3'])}",
        lambda: f"cf.where({x} > 0, {x}, {fresh(spread)})",
        lambda: f"{x}.astype('{other}').astype('{dtype}')",
        lambda: f"cf.{fold}({x}, {axis}, keepdims=True)",
        lambda: f"{x} {sign} cf.{fold}({x}, {axis}, keepdims=True)",
        lambda: f"{fresh(shape)} {sign} cf.{fold}({x}, -1, keepdims=True)",
        lambda: f"{x} @ {fresh((shape[-1], side))}",
        lambda: f"cf.transpose({x}, {rng.sample(range(rank), rank)})",
        lambda: f"cf.reshape({x}, {_regrouped(rng, shape)})",
        lambda: f"{x}[{', '.join(_cut(rng, extent) for extent in shape)}]",
        lambda: f"{x} {sign} cf.flip({x}, {axis})",
        lambda: f"cf.broadcast_to({x}, {(2, *shape)})",
        lambda: f"cf.concat([{x}, {fresh(shape)}], {axis})",
    ]
    if rank > 1:
        links.append(lambda: f"{x} @ {fresh((*shape[:-2], shape[-1], side))}")
        links.append(lambda: f"cf.upsample_nearest({x}, 2)")
    if rank in (3, 4) and min(shape[-2:]) > 1:
        links.append(lambda: f"cf.max_pool2d({x}, 2, stride=1)")
        links.append(lambda: f"cf.conv2d({x}, {fresh((2, shape[-3], 2, 2))})")
    if dtype != "int32":
        links.append(lambda: f"cf.layer_norm({x})")
    return rng.choice(links)()


class Chain:
    """A function whose text, which is its `repr`, and whose inputs come from a seed."""

    def __init__(self, seed: int, extents: Sequence[int], most_cells: int, dtype: str) -> None:
        rng, values = random.Random(seed), np.random.default_rng(seed)
        self.inputs: list[Array] = []
        shapes: dict[str, Shape] = {}
        self._parameters: list[str] = []
        self._lines: dict[str, str] = {}

        def fresh(shape: Shape) -> str:
            alike = [name for name, own in shapes.items() if own == shape]
            if alike and rng.random() < 0.8:
                return rng.choice(alike)
            self._parameters.append(name := f"x{len(self.inputs)}")
            self.inputs.append((3 * values.standard_normal(shape)).astype(dtype))
            shapes[name] = shape
            return name

        first = tuple(rng.choices(extents, k=rng.choice([2, 2, 3])))
        usable = [fresh(first if math.prod(first) <= most_cells else first[1:])]
        for step in range(rng.randint(3, 9)):
            x = rng.choice([usable[-1], *usable[-3:], usable[-1]])
            text = _link(rng, x, shapes[x], dtype, fresh)
            name = f"v{step}"
            self._lines[name], self._results = text, [name]
            shape = cf.trace(self, *self.inputs).results[0].shape
            if shape and math.prod(shape) <= most_cells:
                usable.append(name)
                shapes[name] = shape
            else:
                del self._lines[name]
        self._results = [usable[-1], *rng.sample(usable, rng.choice([0, 0, 1]))]

    def __call__(self, *inputs: Any) -> list[Any]:
        known = {"cf": cf, **dict(zip(self._parameters, inputs, strict=True))}
        for name, text in self._lines.items():
            known[name] = eval(text, known)
        return [known[name] for name in self._results]

    def __repr__(self) -> str:
        inputs = zip(self._parameters, self.inputs, strict=True)
        lines = [f"{name}: {x.dtype}{list(x.shape)}" for name, x in inputs]
        lines += [f"{name} = {text}" for name, text in self._lines.items()]
        return f"{'; '.join(lines)}; return {', '.join(self._results)}"

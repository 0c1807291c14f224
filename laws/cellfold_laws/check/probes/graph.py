"""Cases for every operation but the products: one move, or a chain of them built as one graph."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator

from cellfold_laws.check.cases import Call, Case, Node, Rule
from cellfold_laws.check.catalogue import ARITHMETIC, LAYOUT_OPERATIONS
from cellfold_laws.check.formats import Array, Shape, narrow
from cellfold_laws.check.layouts import View, lay_out, sliced, view_in
from cellfold_laws.check.probes import ranges
from cellfold_laws.check.probes.moves import Move, Resolved, resolve, spoil
from cellfold_laws.check.probes.probe import Scope, lesser
from cellfold_laws.check.probes.product import LARGE
from cellfold_laws.check.probes.values import full_integers, nonzero_integers, rough

_MOST_CELLS = 2**21
_SMALL = 3


@dataclass(frozen=True)
class Graph:
    scope: Scope
    shape: Shape
    moves: tuple[Move, ...]
    layout: str = "contiguous"
    other_layout: str = "contiguous"
    #: "integers", "negative", "full", "special" or "bits".
    values: str = "integers"
    #: Which way the first move is spoiled; 0 for none.
    flaw: int = 0
    vary: str = ""
    #: Whether set_slice takes its part from the buffer that it writes into.
    overlap: bool = False
    seed: int = field(default=0, compare=False)

    @cached_property
    def steps(self) -> list[Resolved]:
        """Shorter than `moves` if one of them does not fit."""
        steps: list[Resolved] = []
        for move in self.moves:
            shape = steps[-1].shape if steps else self.shape
            step = resolve(move, shape) if len(shape) <= 5 else None
            step = spoil(move, shape, step, self.flaw) if step and self.flaw else step
            if step is None:
                break
            steps.append(step)
        return steps

    @cached_property
    def operand_shapes(self) -> list[Shape]:
        return [self.shape, *(other for step in self.steps for other in step.others)]

    @property
    def op(self) -> str:
        return self.moves[0].op if len(self.moves) == 1 else "chain"

    @cached_property
    def size(self) -> tuple[int, int, int, int]:
        work = [math.prod(step.shape) * step.terms for step in self.steps]
        return 3 if self.vary else 1, 1, max(1, math.prod(self.shape), *work), 1

    @cached_property
    def law(self) -> str:
        shapes = [*self.operand_shapes, *(step.shape for step in self.steps)]
        features = {
            "bad_arguments_are_refused": self.flaw,
            f"same_bits_{self.vary}": self.vary,
            "bits_match_the_spec": self.values == "bits",
            "graph_equals_its_steps": len(self.moves) > 1,
            "empty_axes_are_accepted": any(0 in shape for shape in shapes),
            "operands_may_alias": self.overlap,
            "special_values_propagate": self.values == "special",
            "views_are_read_by_strides": any(view.strided for view in self._views()),
            "precision_is_kept": self.values == "full",
            "large_extents_are_exact": any(max(shape, default=0) > LARGE for shape in shapes),
        }
        return next((law for law, present in features.items() if present), "cells_are_exact")

    def _views(self) -> list[View]:
        layouts = [self.layout] + [self.other_layout] * len(self.operand_shapes)
        return [view_in(layouts[i], shape, i) for i, shape in enumerate(self.operand_shapes)]

    def but(self, **changes: Any) -> "Graph | None":
        """The changed probe, if the target takes it and it has one right answer."""
        g = replace(self, **changes)
        scope, options = g.scope, g.scope.options
        if not g.moves or len(g.steps) < len(g.moves):
            return None
        extents = [extent for shape in g.operand_shapes for extent in shape]
        objections = (
            not {g.layout, g.other_layout} <= set(scope.layouts),
            options.ranks and len(g.shape) not in options.ranks,
            options.ranks
            and g.op == "matmul_grads"
            and len(g.operand_shapes[1]) not in options.ranks,
            any(options.fit(extent, "n") != extent for extent in extents),
            g.flaw and options.no_refusals,
            g.vary == "any_threads" and not scope.threads,
            g.vary == "among_rows" and (len(g.shape) != 2 or options.fit(1, "n") != 1),
            scope.precision.integral and (g.values in ("special", "bits") or g.op == "divide"),
            g.values != "integers" and "broadcast" in g.layout + g.other_layout,
            g.overlap and ("window" not in scope.layouts or g.layout != "contiguous"),
            max(math.prod(shape) for shape in (g.shape, *(s.shape for s in g.steps))) > _MOST_CELLS,
            g.values != "bits" and not g._stays_exact(),
        )
        return None if any(objections) else g

    def _stays_exact(self) -> bool:
        """Whether `ranges` grants each step the largest magnitude that can reach it."""
        room, bound = 2**self.scope.precision.operands.digits - 1, _SMALL
        for move, step in zip(self.moves, self.steps, strict=True):
            terms = 2 if move.op in ("add", "subtract") else 1 if move.op == "max" else step.terms
            wish = max(terms, 1), bound, _SMALL if move.op.startswith(("mul", "mat")) else 1
            if ranges.exact_ranges(*wish, room) != wish:
                return False
            bound = math.prod(wish)
        return True

    def build(self) -> Case:
        random = self.scope.random(self.seed)
        operands = [
            narrow(self._draw(random, shape, i), self.scope.dtype)
            for i, shape in enumerate(self.operand_shapes)
        ]
        whole = self._call(operands)
        calls = [whole]
        if self.vary == "among_rows":
            alone = replace(self, shape=(1, *self.shape[1:]))._call([operands[0][:1]])
            calls = [replace(call, span=(0, 1)) for call in (whole, alone)]
        elif self.vary:
            calls = {
                "every_call": [whole] * 3,
                "any_threads": [replace(whole, threads=n) for n in (None, 1, 3)],
                "any_layout": [replace(self, layout="contiguous")._call(operands), whole],
            }[self.vary]
            calls = [replace(call, span=(0, _MOST_CELLS)) for call in calls]
        return Case(self.op, self.law, tuple(calls))

    def _call(self, operands: list[Array]) -> Call:
        layouts = [self.layout] + [self.other_layout] * len(operands)
        laid = [lay_out(operand, layouts[i], i) for i, operand in enumerate(operands)]
        buffers, views = [buffer for buffer, _ in laid], [view for _, view in laid]
        if self.overlap:
            axis = self.steps[0].arguments["axis"]
            count = operands[1].shape[axis]
            start = 0 if self.steps[0].arguments["start"] else self.shape[axis] - count
            buffers, views = (
                buffers[:1],
                [views[0], View(0, self.shape, (sliced(axis, start, count),))],
            )
        nodes: list[Node] = []
        current, unused = 0, 1
        for move, step in zip(self.moves, self.steps, strict=True):
            inputs = list(range(unused, unused + len(step.others)))
            inputs.insert(step.place, current)
            current, unused = len(views) + len(nodes), unused + len(step.others)
            nodes.append(Node(move.op, tuple(inputs), step.arguments))
        rule: Rule = "refused" if self.flaw else "exact"
        if self.values == "bits":
            rule = "free" if self.vary else "bits"
        return Call(
            tuple(buffers), tuple(views), tuple(nodes), rule, math.prod(self.steps[-1].shape)
        )

    def _draw(self, random: Generator, shape: Shape, index: int) -> Array:
        precision = self.scope.precision
        widest = 2**precision.operands.digits - 1
        moved_only = self.op in (*LAYOUT_OPERATIONS, "max")
        if self.values == "bits":
            data = np.array(rough(random, shape))
            if self.op in (*LAYOUT_OPERATIONS, *ARITHMETIC):
                data.flat[:2] = -0.0, 2.0 ** (precision.stored.low - 2)
            return data
        if self.op == "divide" and index:
            return np.asarray(nonzero_integers(random, shape, 1) << random.integers(0, 3, shape))
        if self.values == "full":
            return self._full(random, shape, index, widest)
        data = np.array(nonzero_integers(random, shape, min(widest, 999) if moved_only else _SMALL))
        if self.values == "negative":
            return -abs(data)
        if self.values == "special" and data.size:
            data = data.astype(np.float64)
            if self.op == "max":
                return np.where(random.random(shape) < 0.8, -np.inf, data)
            for value in (0, np.inf, -np.inf, np.nan):
                data.flat[random.integers(data.size)] = value
        return data

    def _full(self, random: Generator, shape: Shape, index: int, widest: int) -> Array:
        """Every digit in the first operand, and nothing in the others that would round it."""
        if self.op in ("add", "subtract"):
            return full_integers(random, shape, ranges.exact_ranges(2, widest, 1, widest)[1])
        if self.op in ("multiply", "divide") and index:
            return nonzero_integers(random, shape, 1)
        data = np.array(full_integers(random, shape, widest))
        if self.op == "sum" and data.size:
            return np.asarray(data * _one_along(random, shape, self.steps[0].arguments["axis"]))
        if self.op == "matmul_grads" and index == 2 and data.size:
            return np.asarray(np.arange(data.size) == random.integers(data.size)).reshape(shape)
        return data

    def plainer(self) -> Iterator["Graph"]:
        changes: list[dict[str, Any]] = [{"scope": self.scope.usual or self.scope}, {"vary": ""}]
        changes += [{"layout": "contiguous"}, {"other_layout": "contiguous"}, {"overlap": False}]
        changes += [{"values": "integers"}, {"shape": tuple(e or 2 for e in self.shape)}]
        for i in range(len(self.moves)):
            changes.append({"moves": self.moves[:i] + self.moves[i + 1 :]})
            changes += [{"moves": self.moves[i:], "shape": self.steps[i - 1].shape}] * bool(i)
        return self._changed(changes)

    def smaller(self) -> Iterator["Graph"]:
        shape = self.shape
        shapes = [tuple(min(e, cap) for e in shape) for cap in (1, 2, 3)]
        shapes += [shape[:i] + shape[i + 1 :] for i in range(len(shape))]
        shapes += [
            (*shape[:i], e, *shape[i + 1 :]) for i, was in enumerate(shape) for e in lesser(was)
        ]
        changes: list[dict[str, Any]] = [{"shape": shape} for shape in shapes]
        for i, move in enumerate(self.moves):
            for knob in "abc":
                was = getattr(move, knob)
                for value in range(int(knob == "b"), was) if was < 130 else lesser(was):
                    turned = replace(move, **{knob: value})  # type: ignore[arg-type]
                    changes.append({"moves": (*self.moves[:i], turned, *self.moves[i + 1 :])})
        return self._changed(changes)

    def _changed(self, changes: list[dict[str, Any]]) -> Iterator["Graph"]:
        probes = (self.but(**change) for change in changes)
        return (probe for probe in probes if probe is not None and probe != self)


def _one_along(random: Generator, shape: Shape, axis: int) -> Array:
    scores = random.random(shape)
    mask = np.zeros(shape, bool)
    np.put_along_axis(mask, scores.argmax(axis, keepdims=True), True, axis)
    return mask

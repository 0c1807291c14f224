"""Cases for every operation but the products: one move, or a chain of them built as one graph."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from numpy.random import Generator

from cellfold_laws.check.cases import THREAD_COUNTS, Case, KernelCall, Node, Rule
from cellfold_laws.check.formats import Array, Shape, narrow
from cellfold_laws.check.layouts import BufferView, lay_out, lay_out_result, sliced, view_in
from cellfold_laws.check.operations_and_laws import ARITHMETIC, EXTREMES, LAWS, REDUCTIONS, ROUNDING
from cellfold_laws.check.probes import exactness
from cellfold_laws.check.probes.graph_fitting import MOST_CELLS, fitted
from cellfold_laws.check.probes.graph_steps import Move, Resolved, resolve, spoil, takes_rank
from cellfold_laws.check.probes.graph_values import SCALED, SMALL, WIDE, Recipe
from cellfold_laws.check.probes.probe import (
    ACCUMULATOR,
    DIGITS,
    FAR_RESULT,
    FAR_TERMS,
    LARGE,
    PLAIN,
    ROUNDED,
    Kind,
    Scope,
    lesser,
    view_kinds,
)

_PLAIN = {
    "vary": "", "sequence": "", "in_place": 0, "out": "contiguous", "layout": "contiguous",
    "other_layout": "contiguous", "alias": False, "values": "integers", "turn": 0,
}  # fmt: skip


@dataclass(frozen=True)
class Graph:
    scope: Scope
    shape: Shape
    moves: tuple[Move, ...]
    layout: str = "contiguous"
    other_layout: str = "contiguous"
    out: str = "contiguous"
    #: "integers", "negative", "full", "special", "rough", "bits", or one of `SCALED` or `WIDE`.
    values: str = "integers"
    #: Where the maximum of the first row is put.
    turn: int = 0
    #: Which way the first move is spoiled; 0 for none.
    flaw: int = 0
    vary: str = ""
    #: "twice" or "refill": more calls with new data, in new arrays or in the same ones.
    sequence: str = ""
    #: Whether the second operand lies in the buffer of the first.
    alias: bool = False
    #: Which operand is `out` too, counted from 1; 0 for none.
    in_place: int = 0
    seed: int = field(default=0, compare=False)

    @cached_property
    def steps(self) -> list[Resolved]:
        """Shorter than `moves` if one of them does not fit."""
        steps: list[Resolved] = []
        options = self.scope.options
        for move in self.moves:
            shape = steps[-1].shape if steps else self.shape
            step = resolve(move, shape, options) if len(shape) <= 5 else None
            step = spoil(move, shape, step, self.flaw, options) if step and self.flaw else step
            if step is None:
                break
            steps.append(step)
        return steps

    @cached_property
    def operand_shapes(self) -> list[Shape]:
        return [self.shape, *(other for step in self.steps for other in step.others)]

    @cached_property
    def shapes(self) -> list[Shape]:
        return [*self.operand_shapes, *(step.shape for step in self.steps)]

    @property
    def op(self) -> str:
        return self.moves[0].op if len(self.moves) == 1 else "chain"

    @cached_property
    def size(self) -> tuple[int, int, int, int]:
        work = [step.work or math.prod(step.shape) * step.terms for step in self.steps]
        return 3 if self.vary or self.sequence else 1, 1, max(1, math.prod(self.shape), *work), 1

    @cached_property
    def law(self) -> str:
        features = {
            "bad_arguments_are_refused": self.flaw,
            f"same_bits_{self.vary}": self.vary,
            "bits_match_the_spec": self.values == "bits",
            "rounding_is_bounded": self.values == "rough",
            "graph_equals_its_steps": len(self.moves) > 1,
            "out_may_be_an_operand": self.in_place,
            "calls_are_independent": self.sequence,
            "empty_axes_are_accepted": any(0 in shape for shape in self.shapes),
            "operands_may_alias": self.alias,
            "special_values_propagate": self.values == "special",
            "out_is_written_by_strides": view_in(self.out, self.steps[-1].shape).strided,
            "views_are_read_by_strides": any(view.strided for view in self._views()),
            "range_is_kept": self.values in SCALED,
            "accumulator_is_wide": self.values in WIDE,
            "precision_is_kept": self.values == "full",
            "large_extents_are_exact": any(max(shape, default=0) > LARGE for shape in self.shapes),
        }
        return next((law for law, present in features.items() if present), "cells_are_exact")

    @cached_property
    def tells(self) -> frozenset[Kind]:
        name, last = LAWS[self.law].kind, self.steps[-1]
        if LAWS[self.law].level != "correct":
            rounds = self.values == "bits" or self.scope.precision.integral
            ordered = self.op == "sum" or (self.op == "matmul_grads" and self.scope.ranks != (1,))
            telling = not ordered or (rounds and self.scope.spans_blocks(last.terms, "kn"))
            return self.scope.moved_bits(name, self.size[2]) if telling else frozenset()
        if name in ("bad input", "empty axes"):
            return frozenset([Kind(name)])
        kinds = {PLAIN}
        if name == "views":
            kinds |= view_kinds(self.layout, "x") if self._views()[0].strided else set()
        elif name == "lost precision":
            kinds |= {"full": {DIGITS}, "rough": {ROUNDED}}.get(self.values, set())
            if self.values == "cancelling" and self.scope.spans_blocks(last.terms, "kn"):
                kinds.add(ACCUMULATOR)
        elif name in ("plain cases", "size thresholds", "rewritten operations"):
            parts = {"result": math.prod(last.shape), "terms": last.terms}
            if self.op == "chain":
                parts = {"extent": max(self.shape, default=0) // 8}
                kinds.add(Kind(name))
            kinds |= {Kind("size thresholds", part) for part, n in parts.items() if n > LARGE}
            kinds.update([FAR_TERMS] * (last.terms > 2**16))
            kinds.update([FAR_RESULT] * (math.prod(last.shape) > 2**16))
        elif name:
            kinds.add(Kind(name))
        return frozenset(kinds)

    def _views(self) -> list[BufferView]:
        layouts = [self.layout] + [self.other_layout] * len(self.operand_shapes)
        return [view_in(layouts[i], shape, i) for i, shape in enumerate(self.operand_shapes)]

    @cached_property
    def sparse(self) -> bool:
        """Whether `exactness` denies some step the largest magnitude that could reach it."""
        room, bound = 2**self.scope.precision.operands.digits - 1, SMALL
        for move, step in zip(self.moves, self.steps, strict=True):
            terms = (
                2 if move.op in ("add", "subtract") else 1 if move.op in EXTREMES else step.terms
            )
            wish = max(terms, 1), bound, SMALL if move.op.startswith(("mul", "mat")) else 1
            if exactness.exact_ranges(*wish, room) != wish:
                return True
            bound = math.prod(wish)
        return False

    def but(self, **changes: Any) -> "Graph | None":
        """The nearest probe to the changed one that the target takes, if there is one."""
        g = replace(self, **changes)
        return _admitted(_fitted(g)) if g.moves else None

    def build(self) -> Case:
        random = self.scope.random(self.seed)
        operands = self._draw(random)
        whole = self._call(operands)
        calls = [whole]
        if self.sequence:
            later = (self._call(self._draw(random)) for _ in range(2))
            calls += [replace(call, refill=self.sequence == "refill") for call in later]
        elif self.vary == "among_rows":
            alone = replace(self, shape=(1, *self.shape[1:]))._call([operands[0][:1]])
            calls = [replace(call, span=(0, 1)) for call in (whole, alone)]
        elif self.vary:
            calls = [whole] * 3
            if self.vary == "any_threads":
                calls = [replace(whole, threads=n) for n in THREAD_COUNTS]
            elif self.vary == "any_layout":
                calls = [replace(self, layout="contiguous")._call(operands), whole]
            calls = [replace(call, span=(0, MOST_CELLS)) for call in calls]
        return Case(self.op, self.law, tuple(calls))

    @cached_property
    def nodes(self) -> tuple[Node, ...]:
        nodes: list[Node] = []
        current, unused = 0, 1
        for move, step in zip(self.moves, self.steps, strict=True):
            inputs = list(range(unused, unused + len(step.others)))
            inputs.insert(step.place, current)
            current, unused = len(self.operand_shapes) + len(nodes), unused + len(step.others)
            nodes.append(Node(move.op, tuple(inputs), step.arguments))
        return tuple(nodes)

    def _draw(self, random: Generator) -> list[Array]:
        sparse = self.sparse and not self.flaw
        recipe = Recipe(
            self.op, self.values, self.scope.precision, self.operand_shapes, self.nodes, sparse,
            self.turn,
        )  # fmt: skip
        return [narrow(operand, self.scope.dtype) for operand in recipe.draw(random)]

    def _call(self, operands: list[Array]) -> KernelCall:
        layouts = [self.layout] + [self.other_layout] * len(operands)
        laid = [lay_out(operand, layouts[i], i) for i, operand in enumerate(operands)]
        buffers, views = [buffer for buffer, _ in laid], [view for _, view in laid]
        if self.alias:
            buffers, views = buffers[:1], [views[0], self._inside(views[0])]
        result, out = self.steps[-1].shape, None
        if self.in_place:
            out = views[self.in_place - 1]
        elif self.scope.options.out_arg:
            place = result, buffers[0].dtype, self.out, len(buffers)
            buffer, out = lay_out_result(*place, poisoned=self.seed % 2 == 1)
            buffers.append(buffer)
        rule: Rule = "refused" if self.flaw else "exact_or_refused" if self.in_place else "exact"
        if self.values in ("bits", "rough"):
            rule = "bounded" if self.values == "rough" else "free" if self.vary else "bits"
        return KernelCall(tuple(buffers), tuple(views), self.nodes, rule, math.prod(result), out)

    def _inside(self, first: BufferView) -> BufferView:
        """The first operand again, or for set_slice another part of it than the one written."""
        if self.op != "set_slice":
            return first
        axis = self.steps[0].arguments["axis"]
        count = self.operand_shapes[1][axis]
        start = 0 if self.steps[0].arguments["start"] else self.shape[axis] - count
        return BufferView(0, self.shape, (sliced(axis, start, count),))

    def plainer(self) -> Iterator["Graph"]:
        changes: list[dict[str, Any]] = [{"scope": self.scope.usual or self.scope}]
        changes += [{name: plain} for name, plain in _PLAIN.items()]
        changes.append({"shape": tuple(e or 2 for e in self.shape)})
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
        return (g for g in self._changed(changes) if math.prod(g.shape) <= math.prod(shape))

    def _changed(self, changes: list[dict[str, Any]]) -> Iterator["Graph"]:
        probes = (self.but(**change) for change in changes)
        return (probe for probe in probes if probe is not None and probe != self)


def _fitted(g: Graph) -> Graph:
    shape, first = fitted(g.shape, g.moves[0], g.scope.options)
    fit: dict[str, Any] = {"shape": shape, "moves": (first, *g.moves[1:])}
    for name in ("layout", "other_layout", "out"):
        fit[name] = getattr(g, name) if getattr(g, name) in g.scope.layouts else "contiguous"
    if not g.scope.options.out_arg or "broadcast" in g.out or g.in_place or g.flaw:
        fit["out"] = "contiguous"
    return replace(g, **fit)


def _admitted(g: Graph) -> Graph | None:
    """The probe, if the target takes it and it has one right answer."""
    if len(g.steps) < len(g.moves):
        return None
    scope, options, precision = g.scope, g.scope.options, g.scope.precision
    shapes, result = g.operand_shapes, g.steps[-1].shape
    repeats = "broadcast" in g.layout + g.other_layout
    needs_zeros = g.sparse and g.values not in ("bits", "rough", "full", *WIDE)
    pads = any(step.arguments.get("value") for step in g.steps)
    paired = len(shapes) == 3 and len({s[:-2] for s in shapes}) == 1 and min(map(len, shapes)) > 1
    objections = (
        not takes_rank(options, len(g.shape)),
        max(max(shape, default=0) for shape in shapes) > (options.max_extent or math.inf),
        max(map(math.prod, g.shapes)) > MOST_CELLS,
        g.flaw and options.no_refusals,
        g.vary == "any_threads" and not scope.threads,
        g.vary == "among_rows" and (len(g.shape) != 2 or options.fit(1, "mn") != 1),
        g.vary == "among_rows" and g.moves[0].axis % 2 == 0,
        precision.integral and (g.values in ("special", "bits", *SCALED) or g.op == "divide"),
        g.values == "rough" and (precision.integral or g.in_place or g.vary or g.flaw),
        g.values == "rough" and not any(move.op in ROUNDING for move in g.moves),
        g.values == "rough" and g.op == "matmul_grads" and len(result) > 2 and not paired,
        g.values in WIDE and precision.accumulator.digits <= precision.stored.digits,
        g.values in WIDE and not (g.op == "sum" or (g.op == "matmul_grads" and paired)),
        g.values == "ones" and g.steps[0].terms >= 2**precision.accumulator.digits,
        # The spec widens halves for one operation, and a chain rounds them after each.
        g.values == "bits" and g.op == "chain" and not g.vary and precision.stored.digits < 24,
        g.values in (*WIDE, *SCALED) and (g.op == "chain" or 0 in g.shape),
        g.values == "rough" and any(0 in shape for shape in g.shapes),
        repeats and (g.values not in ("integers", "ones") or needs_zeros),
        needs_zeros and pads,
        g.sequence == "refill" and g.op not in (*ARITHMETIC, *REDUCTIONS, "matmul_grads"),
        g.alias and g.op == "set_slice" and "window" not in scope.layouts,
        g.alias and g.op == "set_slice" and g.layout != "contiguous",
        g.alias and g.op != "set_slice" and shapes != [g.shape] * 2,
        g.in_place and (options.no_in_place or not options.out_arg or repeats),
        g.in_place and shapes[g.in_place - 1 : g.in_place] != [result],
    )
    return None if any(objections) else g

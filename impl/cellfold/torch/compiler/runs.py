"""A run of a graph's nodes, as one validated program that takes and gives PyTorch's tensors."""

import itertools
import operator
import warnings
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch.fx import Node
from torch.fx.node import map_aggregate, map_arg
from torch.utils._pytree import tree_leaves

import cellfold as cf
from cellfold.base.errors import CellfoldError
from cellfold.ir.buffer_program import Alloc
from cellfold.program import Lowered, Program
from cellfold.torch.bridge import adopt, borrowed
from cellfold.torch.compiler import packed
from cellfold.torch.compiler.elements import converted
from cellfold.torch.compiler.layouts import Layout, undoing, viewer
from cellfold.torch.compiler.options import Options, Prover
from cellfold.torch.compiler.stand_in import TO_NUMPY, StandIn, expect
from cellfold.torch.compiler.tracing import Tracer


@dataclass(frozen=True)
class Slot:
    """A value of a run: the inputs are numbered first, and then the steps' results."""

    number: int


@dataclass
class Run:
    """It names no node, so the layers of a model are equal runs."""

    takes: list[Layout]
    steps: list[tuple[Any, Any, Any]]
    gives: list[tuple[Slot, Layout]]
    packs: dict[int, int] = field(default_factory=dict)
    """The inputs that its program takes in panels, each with its axis of columns."""

    @staticmethod
    def of(
        inputs: Sequence[Node],
        nodes: Sequence[Node],
        outputs: Sequence[Node],
        facts: dict[Node, Any],
    ) -> "Run":
        """`facts` has the layout of each tensor, and the value of each size."""
        slots = {node: Slot(number) for number, node in enumerate((*inputs, *nodes))}
        steps = [
            (node.target, *map_arg((node.args, node.kwargs), lambda it: slots.get(it, facts[it])))
            for node in nodes
        ]
        return Run([facts[it] for it in inputs], steps, [(slots[it], facts[it]) for it in outputs])

    @property
    def key(self) -> Hashable:
        """The text tells 1 from 1.0, and 0.0 from -0.0."""
        return tuple(step[0] for step in self.steps), repr(self)

    def results(self, inputs: Sequence[Any], call: Callable[..., Any]) -> list[Any]:
        values = list(inputs)

        def value(it: Any) -> Any:
            return values[it.number] if isinstance(it, Slot) else it

        for target, *arguments in self.steps:
            args, kwargs = map_aggregate(arguments, value)
            values.append(
                target(*args) if target is operator.getitem else call(target, args, kwargs)
            )
        return [value(slot) for slot, _ in self.gives]

    def traced(self) -> Program:
        """Its parameters and results have their axes as they lie in memory."""

        def graph(*parameters: Any) -> tuple[Any, ...]:
            with Tracer():
                inputs = [
                    StandIn.of(packed.unpacked(value, self.packs[number]))
                    if number in self.packs
                    else StandIn.of(value).permute(undoing(self.takes[number].order))
                    for number, value in enumerate(parameters)
                ]
                results = self.results(inputs, _on_stand_ins)
                stored = []
                for x, (_, layout) in zip(results, self.gives, strict=True):
                    expect((x.shape, x.dtype) == (layout.shape, layout.dtype), "its type differs")
                    stored.append(converted(x.permute(layout.order), x.dtype))
            return tuple(stored)

        def example(number: int, x: Layout) -> np.ndarray:
            axis = self.packs.get(number)
            shape = x.stored if axis is None else packed.panels_shape(x.shape, axis)
            return np.broadcast_to(np.zeros((), TO_NUMPY[x.dtype]), shape)

        return cf.trace(graph, *itertools.starmap(example, enumerate(self.takes)))


def _on_stand_ins(op: Any, args: Any, kwargs: Any) -> Any:
    """A step on constants alone runs now. In any other, they are stand-ins too."""
    like = next((x for x in tree_leaves((args, kwargs)) if isinstance(x, StandIn)), None)

    def lifted(x: Any) -> Any:
        if like is None or type(x) is not torch.Tensor:
            return x
        return StandIn.of(like.constant(converted(x, x.dtype)))

    args, kwargs = map_aggregate((args, kwargs), lifted)
    return op(*args, **kwargs)


def lower(program: Program, options: Options, prove: Prover) -> Lowered | None:
    lowered = cf.bufferize(program, fusion=True)
    if options.validate and not (verdict := prove(program, lowered)).ok:
        why = f"a compiled program is not proved, so its part runs as in the block: {verdict}"
        warnings.warn(why, RuntimeWarning, stacklevel=1)
        return None
    return lowered


def caller(run: Run, lowered: Lowered, otherwise: Callable[..., Any]) -> Callable[..., Any]:
    """The run as a function of tensors, for one place in a graph.

    A weight stays at its address, so the array that looks at that address is kept.
    """
    promised = [
        (x.shape, x.strides, x.dtype, False)
        if x.is_dense and all(x.shape) and number not in run.packs
        else None
        for number, x in enumerate(run.takes)
    ]
    kept: list[tuple[int, Any]] = [(0, None)] * len(promised)
    viewers = list(map(viewer, run.takes))
    layouts = [layout for _, layout in run.gives]
    own = {it.buffer for it in lowered.instructions if isinstance(it, Alloc)}
    shared = [it not in own or it in lowered.results[:n] for n, it in enumerate(lowered.results)]

    def program(*tensors: torch.Tensor) -> Any:
        arrays = []
        for number, x in enumerate(tensors):
            if (x.shape, x.stride(), x.dtype, x.is_neg()) == promised[number]:
                address, array = kept[number]
                if address != (now := x.data_ptr()):
                    kept[number] = now, (array := viewers[number](now))
            elif (x.shape, x.dtype) != (run.takes[number].shape, run.takes[number].dtype):
                return otherwise(*tensors)  # The graph's types are only PyTorch's forecast.
            elif number in run.packs:
                array = packed.panels_of(x, run.packs[number])
            else:
                array = np.ascontiguousarray(borrowed(x.permute(run.takes[number].order)))
            arrays.append(array)
        try:
            results = lowered.run(arrays)
        except CellfoldError:  # such as an index out of range: the caller gets the block's error
            return otherwise(*tensors)
        return list(map(_delivered, results, layouts, shared))

    return program


def _delivered(result: cf.Tensor, layout: Layout, shared: bool) -> torch.Tensor:
    """An empty tensor is PyTorch's own, so that `out=` can make it grow."""
    x = adopt(result)
    return (x.clone() if shared or not x.numel() else x).as_strided(layout.shape, layout.strides)

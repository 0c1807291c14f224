"""A forward or backward graph, ready to be called at any sizes."""

import collections
import functools
import itertools
import operator
import threading
from collections.abc import Callable, Sequence
from typing import Any

import sympy
import torch
from torch._C import DispatchKey, DispatchKeySet
from torch.fx import Graph, GraphModule
from torch.utils._python_dispatch import _disable_current_modes

from cellfold.torch import attention, composites
from cellfold.torch.compiler.options import Options, Prover
from cellfold.torch.compiler.plan import Plan
from cellfold.torch.compiler.singly import AS_WRITTEN

aten = torch.ops.aten

KEPT = 8
"""For how many sizes a graph keeps a plan, and how many calls back it looks for a repeat."""

_ABOVE_THE_BLOCK = (
    DispatchKeySet(DispatchKey.AutogradFunctionality)
    .add(DispatchKey.AutogradOther)
    .add(DispatchKey.ADInplaceOrView)
    .add(DispatchKey.AutocastCPU)
)
"""What has had its turn when the block sees an operation. The graph was traced through these."""


class Compiled:
    """Sizes that have just been seen get a plan of their own, which is usually one program.

    Any others share a plan in which only what does not depend on them is compiled. So a sequence
    that grows compiles nothing as it goes.
    """

    def __init__(self, options: Options, prove: Prover, module: GraphModule, _: Any = None) -> None:
        self._boxed_call = True  # It takes a list, and empties it so that arguments can be freed.
        _simplify(module.graph)
        inputs = module.graph.find_nodes(op="placeholder")
        self._options, self._symbols = options, _symbols_of([it.meta.get("val") for it in inputs])
        self._plan = functools.partial(Plan, module, options=options, prove=prove)
        self._recent: collections.deque[tuple[int, ...]] = collections.deque(maxlen=KEPT)
        self._own: dict[tuple[int, ...], Plan] = {}
        self._lock = threading.Lock()

    def __call__(self, arguments: list[Any]) -> Any:
        with (
            _disable_current_modes(),
            torch._C.DisableTorchFunction(),
            torch._C._ExcludeDispatchKeyGuard(_ABOVE_THE_BLOCK),
            composites.suspended(),
            self._options.arithmetic(),
        ):
            sizes = tuple([read(arguments[number]) for _, number, read in self._symbols])
            with self._lock:
                plan = self._plan_for(sizes)
            return plan.call(arguments)

    def _plan_for(self, sizes: tuple[int, ...]) -> Plan:
        plan = self._own.pop(sizes, None)
        if plan is None and sizes and sizes not in self._recent:
            self._recent.append(sizes)
            return self._general
        if plan is None:
            symbols = (symbol for symbol, *_ in self._symbols)
            plan = self._plan(dict(zip(symbols, map(sympy.Integer, sizes), strict=True)))
            self._own = dict(list(self._own.items())[1 - KEPT :])
            self._recent = collections.deque((it for it in self._recent if it != sizes), KEPT)
        self._own[sizes] = plan
        return plan

    @functools.cached_property
    def _general(self) -> Plan:
        return self._plan({})


def _simplify(graph: Graph) -> None:
    """Drop what the graph's own types have settled, and results that nothing reads."""
    for node in list(graph.nodes):
        if node.target is aten._assert_tensor_metadata.default:
            graph.erase_node(node)
        elif node.target in AS_WRITTEN:
            node.target = AS_WRITTEN[node.target]
        elif node.target is aten._scaled_dot_product_flash_attention_for_cpu.default:
            dropout = node.args[3:4] or [node.kwargs.get("dropout_p")]
            unread = [user for user in node.users if user.args[1] == 1]
            if not any(dropout) and not any(user.users for user in unread):
                node.target = attention.flash_result
                for user in unread:
                    graph.erase_node(user)


def _symbols_of(examples: Sequence[Any]) -> list[tuple[Any, int, Callable[[Any], int]]]:
    """Each symbol of a graph, with the argument that gives its value, and how to read that."""
    found: dict[Any, tuple[Any, int, Callable[[Any], int]]] = {}
    for number, x in enumerate(examples):
        places: list[tuple[Any, Callable[[Any], int]]] = [(x, int)]
        if isinstance(x, torch.Tensor) and x.layout is torch.strided and not x.is_nested:
            for what, axis in itertools.product(("size", "stride"), range(x.ndim)):
                places.append((getattr(x, what)(axis), operator.methodcaller(what, axis)))
        for size, read in places:
            if isinstance(size, torch.SymInt) and size.node.expr.is_Symbol:
                found.setdefault(size.node.expr, (size.node.expr, number, read))
    return list(found.values())

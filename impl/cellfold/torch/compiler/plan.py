"""Cut an ATen graph into programs, and nodes that run one by one between them."""

import functools
import itertools
import logging
import operator
from collections.abc import Callable, Hashable, Iterator
from typing import Any

from torch._ops import HigherOrderOperator
from torch.fx import Graph, GraphModule, Node
from torch.fx.graph import _BoxedCodeGen
from torch.fx.node import map_arg

from cellfold.program import Lowered
from cellfold.torch.compiler import packed
from cellfold.torch.compiler.layouts import SYMBOLIC, Layout, Sizes, known
from cellfold.torch.compiler.options import Options, Prover
from cellfold.torch.compiler.runs import Run, caller, lower
from cellfold.torch.compiler.singly import Singly
from cellfold.torch.compiler.tracing import Tracer, is_view

_log = logging.getLogger("cellfold.torch.compiler")


class Plan:
    """For some known sizes. A node whose shapes depend on any other is in no program.

    A view or a constant is no program's result. It is traced again in each program that reads it,
    and PyTorch makes it for any other reader, so it shares memory as the graph says.
    """

    def __init__(self, module: GraphModule, sizes: Sizes, options: Options, prove: Prover) -> None:
        self._options, self._prove, self._singly = options, prove, Singly(options)
        self._facts: dict[Node, Any] = {}
        for node in module.graph.nodes:
            self._learn(node, sizes)
        self._tried: dict[Hashable, bool] = {}
        self._lowered: dict[Hashable, Lowered | None] = {}
        self._graph, self._made = Graph(), dict[Node, Any]()
        self.programs: list[Lowered] = []
        """One for each call of a program, so a shared one is there several times."""
        self.singles: list[Any] = []
        """The operations, other than views, that are in no program."""

        nodes = [node for node in module.graph.nodes if not self._is_size(node)]
        calls = [node for node in nodes if node.op == "call_function"]
        constants = self._constants(calls)
        self._traced = set(constants)
        for node in calls:
            if node not in constants and self._can_trace(node):
                self._traced.add(node)
        self._free = constants | {it for it in self._traced if is_view(_whole(it).target)}
        rest = (node for node in nodes if node not in self._free and node.op != "get_attr")
        for traced, group in itertools.groupby(rest, self._traced.__contains__):
            run = list(group)
            if not (traced and self._add_program(run)):
                for node in run:
                    self._add_single(node)
        self._graph.set_codegen(_BoxedCodeGen())
        self.call: Callable[[list[Any]], Any] = GraphModule(module, self._graph).forward
        _log.info(
            "%d calls of %d programs, and %d operations by themselves",
            *(len(self.programs), len(set(map(id, self.programs))), len(self.singles)),
        )

    def _learn(self, node: Any, sizes: Sizes) -> None:
        """A tensor's layout or a number's value, or None if it is not known."""
        example = node.meta.get("val")
        if not isinstance(example, (int, *SYMBOLIC)):
            self._facts[node] = Layout.of(example, sizes)
        elif (operands := node.all_input_nodes) and all(map(self._is_number, operands)):
            self._facts[node] = node.target(*map_arg(node.args, self._facts.__getitem__))
        else:
            self._facts[node] = known(example, sizes)

    def _is_number(self, node: Node) -> bool:
        return isinstance(self._facts[node], int | float)

    def _is_size(self, node: Node) -> bool:
        return node.op == "call_function" and self._is_number(node)

    def _constants(self, calls: list[Node]) -> set[Node]:
        """What depends on no argument, and is covered and not random. Programs hold its values."""
        values = {it: self._facts[it] for it in filter(self._is_number, self._facts)}

        def compute(node: Any) -> Any:
            args, kwargs = map_arg((node.args, node.kwargs), values.__getitem__)
            with Tracer():
                return node.target(*args, **kwargs)

        for node in calls:
            is_plain = getattr(node.target, "namespace", None) == "aten" and self._facts[node]
            if is_plain and all(values.get(it) is not None for it in node.all_input_nodes):
                values[node] = _attempt(functools.partial(compute, node), node.target)
        return {node for node in calls if values.get(node) is not None}

    def _can_trace(self, node: Node) -> bool:
        """Found by tracing the node alone. A result that is picked goes with its operation."""
        if node.target is operator.getitem:
            return node.args[0] in self._traced
        if isinstance(node.target, HigherOrderOperator):
            return False
        picks = [user for user in node.users if user.target is operator.getitem]
        outputs = [it for it in picks or [node] if it.meta.get("val") is not None]
        inputs = [it for it in node.all_input_nodes if not self._is_number(it)]
        if not inputs or not outputs:
            return False
        if not all(isinstance(self._facts[it], Layout) for it in inputs + outputs):
            return False
        if not is_view(node.target) and not all(self._facts[it].is_dense for it in outputs):
            return False
        run = Run.of(inputs, [node, *picks], outputs, self._facts)
        if (key := run.key) not in self._tried:
            self._tried[key] = _attempt(run.traced, node.target) is not None
        return self._tried[key]

    def _add_program(self, nodes: list[Node]) -> bool:
        own, inputs, steps = set(nodes), dict[Node, None](), dict[Node, None]()

        def visit(node: Node) -> None:
            if node in steps or self._is_number(node):
                return
            if node in own or node in self._free:
                for operand in node.all_input_nodes:
                    visit(operand)
                steps[node] = None
            else:
                inputs[node] = None

        for node in nodes:
            visit(node)
        outputs = [node for node in nodes if not own.issuperset(self._readers(node))]
        run = Run.of(list(inputs), list(steps), outputs, self._facts)
        for number, node in enumerate(inputs if self._options.frozen else ()):
            if (axis := packed.columns_axis(node, self._facts, steps)) is not None:
                run.packs[number] = axis
        if (key := run.key) not in self._lowered:
            program = _attempt(run.traced, "a run of operations")
            self._lowered[key] = program and lower(program, self._options, self._prove)
        if (lowered := self._lowered[key]) is None:
            return False
        self.programs.append(lowered)
        function = caller(run, lowered, functools.partial(self._singly.run, run))
        results = self._graph.call_function(function, tuple(map(self._value, inputs)))
        for number, node in enumerate(outputs):
            self._made[node] = self._graph.call_function(operator.getitem, (results, number))
        return True

    def _readers(self, node: Node) -> Iterator[Node]:
        for user in node.users:
            if user in self._free:
                yield from self._readers(user)
            elif not self._is_size(user):
                yield user

    def _add_single(self, node: Node) -> None:
        made = self._made[node] = self._graph.node_copy(node, self._value)
        if node.op == "call_function":
            made.target = self._singly.function(node)
            if made.target is not node.target:
                self.singles.append(node.target)

    def _value(self, node: Node) -> Any:
        if self._is_size(node):
            return self._facts[node]
        if node not in self._made:
            self._add_single(node)
        return self._made[node]


def _whole(node: Node) -> Any:
    return node.args[0] if node.target is operator.getitem else node


def _attempt(trace: Callable[[], Any], what: Any) -> Any:
    """A rule may raise anything on tensors with no values. If it is at fault, it will again."""
    try:
        return trace()
    except Exception as problem:
        _log.info("%s is in no program: %s: %s", what, type(problem).__name__, problem)
        return None

"""Instructions that are ready to run. Kernels that follow one another make one native call."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cellfold.backend.native import address
from cellfold.base.errors import CannotBufferize, InvalidArgument
from cellfold.engine import crew, schedule, settings
from cellfold.execute.blocks import Member, blocked_step
from cellfold.execute.job import allocate
from cellfold.execute.steps import locate, step_for
from cellfold.execute.strided import Step
from cellfold.execute.sweeps import Native, Round
from cellfold.execute.windows import Layout
from cellfold.ir import buffer_program as buffers
from cellfold.ir.buffer_program import Buffer, BufferView, Instruction
from cellfold.ir.map_reduce import MapReduce
from cellfold.ir.operations import Broadcast, Concat, Operation, Type
from cellfold.plan.shapes import count_of

Memory = dict[int, np.ndarray]
"""The dense array of each buffer, by number. Each call has its own, so threads share none."""

Action = Callable[[Memory, int], object]
"""An instruction that is ready to run, on some memory and with a worker count."""

_SMALL_BYTES = 2**14
"""A buffer smaller than this may be freed late, so that it does not end a native call."""


class _Kernel:
    """A step, and its output and inputs."""

    def __init__(self, step: Step, *operands: BufferView) -> None:
        self.step, self.operands = step, operands
        self.native: Native | None = getattr(step, "native", None)
        self._target, *self._sources = map(_opener, operands)

    def __call__(self, arrays: Memory, workers: int) -> None:
        self.step([it(arrays) for it in self._sources], workers, self._target(arrays))


class _Order(NamedTuple):
    """Rounds for the runner. At each of the `places` goes the address of one of the `buffers`."""

    words: np.ndarray
    places: np.ndarray
    buffers: np.ndarray
    room: int


class _Run:
    """Kernels, with the allocations among them made first and the frees last."""

    def __init__(self, pairs: Sequence[tuple[Instruction, Action]]) -> None:
        self.actions = [action for _, action in pairs]
        self.first = [it for of, it in pairs if isinstance(of, buffers.Alloc | buffers.Init)]
        self.last = [it for of, it in pairs if isinstance(of, buffers.Free)]
        self.kernels = [
            (it, it.native) for it in self.actions if isinstance(it, _Kernel) and it.native
        ]
        self.seconds = sum(native.seconds for _, native in self.kernels)
        used = dict.fromkeys(view.buffer for it, _ in self.kernels for view in it.operands)
        self.places = {buffer: place for place, buffer in enumerate(used)}
        self.expected = [(buffer.number, buffer.count, buffer.dtype) for buffer in used]
        self._orders: dict[tuple[int, bool], list[_Order]] = {}

    def __call__(self, arrays: Memory, workers: int) -> None:
        if not (chosen := settings.current()).local:
            for action in self.actions:
                action(arrays, workers)
            return
        for action in self.first:
            action(arrays, workers)
        found = []
        for number, count, dtype in self.expected:
            if (array := arrays[number]).size != count or array.dtype != dtype:
                raise CannotBufferize("a view is not of its buffer", f"b{number}")
            found.append(address(array))
        key = schedule.choose(workers, self.seconds).workers, chosen.always_split
        if key not in self._orders:
            self._orders[key] = list(self._plan(*key))
        addresses = np.array(found, np.int64)
        for template, places, which, room in self._orders[key]:
            words = template.copy()
            words[places] = addresses[which]
            crew.run(words.tobytes(), key[0], room)
        for action in self.last:
            action(arrays, workers)

    def _plan(self, workers: int, always_split: bool) -> Iterator[_Order]:
        """Python sees Ctrl-C only between orders."""
        waiting: list[tuple[_Kernel, Round]] = []
        seconds = 0.0
        for kernel, native in self.kernels:
            alone = schedule.is_slight(native.seconds) and not always_split
            for round in native.rounds(1 if alone else workers):
                if waiting and seconds + round.seconds > schedule.LONGEST_TASK:
                    yield self._order(waiting)
                    waiting, seconds = [], 0.0
                waiting.append((kernel, round))
                seconds += round.seconds
        if waiting:
            yield self._order(waiting)

    def _order(self, rounds: Sequence[tuple[_Kernel, Round]]) -> _Order:
        words, places, which = bytearray(), [], []
        for kernel, round in rounds:
            words += round.head
            for view in kernel.operands:
                places.append(len(words) // len(crew.END))
                which.append(self.places[view.buffer])
                words += crew.END
        template = np.frombuffer(words + crew.END, np.int64)
        return _Order(template, np.array(places), np.array(which), max(it.room for _, it in rounds))


def actions_of(instructions: Sequence[Instruction]) -> list[Action]:
    actions: list[Action] = []
    run: list[tuple[Instruction, Action]] = []
    freed: set[int] = set()

    def end_run() -> None:
        actions.extend([_Run(run)] if run else [])
        run.clear()
        freed.clear()

    for instruction in instructions:
        action = _action(instruction)
        match instruction:
            case buffers.Alloc(made) | buffers.Init(BufferView(made)) if made.number not in freed:
                run.append((instruction, action))
            case buffers.Free(buffer) if buffer.nbytes < _SMALL_BYTES:
                run.append((instruction, action))
                freed.add(buffer.number)
            case _ if isinstance(action, _Kernel) and action.native:
                run.append((instruction, action))
            case _:
                end_run()
                actions.append(action)
    end_run()
    return actions


def _action(instruction: Instruction) -> Action:
    match instruction:
        case buffers.Alloc(buffer):
            number, room = buffer.number, Type(buffer.shape, buffer.dtype)
            return lambda arrays, _: arrays.__setitem__(number, allocate(room))
        case buffers.Free(buffer):
            return lambda arrays, _: arrays.pop(buffer.number)
        case buffers.Init(out, values):
            literal = values.reshape(out.buffer.shape)
            return lambda arrays, _: arrays.__setitem__(out.buffer.number, literal)
        case buffers.Check(scalar, extent):
            read = _opener(scalar)
            return lambda arrays, _: _check(int(read(arrays)), extent)
        case buffers.Copy(out, source):
            return _compute(out, Broadcast(out.shape), (source,))
        case buffers.Compute(out, operation, inputs):
            return _compute(out, operation, inputs)
        case buffers.Blocks():
            return _blocks(instruction)
        case buffers.Concat(out, parts, axis, starts):
            ends = itertools.accumulate((part.shape[axis] for part in parts[:-1]), initial=0)
            if starts != tuple(ends):
                raise CannotBufferize("parts do not lie end to end", f"b{out.buffer.number}")
            return _compute(out, Concat(axis), parts)
        case buffers.Write(out, operation, inputs):
            target, new, *computed = map(_opener, (out, *inputs))

            fixed = None if computed else locate(operation, out.shape, ())

            def write(arrays: Memory, _: int) -> None:
                at = fixed or locate(operation, out.shape, [it(arrays) for it in computed])
                target(arrays)[at] = new(arrays)

            return write
    raise TypeError(f"{instruction!r} is not a buffer instruction")


def _compute(out: BufferView, operation: Operation, inputs: Sequence[BufferView]) -> Action:
    _require_typed(out, operation, inputs)
    return _Kernel(
        step_for(operation, tuple(Layout.dense(*it.type) for it in inputs)), out, *inputs
    )


def _blocks(blocks: buffers.Blocks) -> Action:
    last, local = blocks.body[-1], dict.fromkeys(blocks.scratch)
    reads = [view for it in blocks.body for view in it.inputs if view.buffer not in local]
    scratch: dict[Buffer, int] = {}
    inputs, members = itertools.count(1), []

    def number(view: BufferView) -> int:
        if view.buffer not in local:
            return next(inputs)
        return scratch.setdefault(view.buffer, 1 + len(reads) + len(scratch))

    for it in blocks.body:
        if not isinstance(it.operation, MapReduce) or (it.out.buffer in local) == (it is last):
            why = "blocks are of map_reduces, and all but the last write scratch"
            raise CannotBufferize(why, f"b{it.out.buffer.number}")
        _require_typed(it.out, it.operation, it.inputs)
        operands = 0 if it is last else number(it.out), *map(number, it.inputs)
        members.append(Member(it.operation, operands, tuple(x.type for x in (it.out, *it.inputs))))
    return _Kernel(blocked_step(blocks.grid, tuple(members), len(reads)), last.out, *reads)


def _require_typed(out: BufferView, operation: Operation, inputs: Sequence[BufferView]) -> None:
    if operation.result(*(it.type for it in inputs)) != out.type:
        raise CannotBufferize("a result is not of its buffer's type", f"b{out.buffer.number}")
    for view in (out, *inputs):
        _opener(view)


def _opener(operand: BufferView) -> Callable[[Memory], np.ndarray]:
    number, (shape, dtype) = operand.buffer.number, operand.type
    if count_of(shape) != operand.buffer.count:
        raise CannotBufferize("a view is not of its buffer", f"b{number}")

    def opened(arrays: Memory) -> np.ndarray:
        array = arrays[number]
        if array.dtype != dtype:
            raise CannotBufferize("a view is not of its buffer", f"b{number}")
        return array if array.shape == shape else array.reshape(shape)

    return opened


def _check(position: int, extent: int) -> None:
    if not 0 <= position < extent:
        raise InvalidArgument("get or set", (extent,), f"index {position} is out of range")

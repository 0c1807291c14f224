"""The proof: step through the buffer program, knowing at each step what every buffer holds.

When an instruction says that it completes a source value, Z3 proves, at an arbitrary index, that
the cell it stores is the cell that the source defines. From then on the buffer is known to hold
that value. A buffer that is overwritten or recycled too early holds some other value when it is
next read, and that reader's proof fails. At the end each result must hold the source's.
"""

import contextlib
import functools
import math
from collections.abc import Iterator

from cellfold.ir import buffer_program
from cellfold.program import Lowered, Program
from cellfold.program.text import show_instruction
from cellfold_laws.validation import meanings
from cellfold_laws.validation.blocks import prove_independent
from cellfold_laws.validation.dtypes import (
    lines_of,
    require_one_type_each,
    require_runnable,
    require_same_boundary,
    require_same_shapes,
    require_typed,
)
from cellfold_laws.validation.points import any_point
from cellfold_laws.validation.result import Failure
from cellfold_laws.validation.source import Source
from cellfold_laws.validation.steps import Bounds, Steps
from cellfold_laws.validation.symbolic import (
    Formulas,
    Reader,
    Row,
)
from cellfold_spec.buffer_programs import (
    Alloc,
    Blocks,
    Check,
    Compute,
    Copy,
    Free,
    Init,
    Instruction,
    Write,
)
from cellfold_spec.tensor_programs import (
    NOTHING,
    Scatter,
    Take,
)


class Simulation(Steps):
    unchecked: set[str]
    """The values that may refuse their indices, and have not been computed yet."""

    def __init__(self, program: Program, lowered: Lowered) -> None:
        super().__init__()
        self.program, self.lowered = program, lowered
        self.read_only: dict[str, str] = {}

    def run(self) -> None:
        """Returning is the proof. Otherwise this raises a `Failure`."""
        require_same_boundary(self.program, self.lowered)
        require_one_type_each(self.lowered)
        for number, instruction in enumerate(self.lowered.instructions):
            with _blamed(number, instruction):
                for line in lines_of(instruction):
                    require_typed(line)
                    require_same_shapes(line)
        domain = Formulas()
        source = meanings.tensor_program(self.program, domain)
        target = meanings.buffer_program(self.lowered, domain)
        hints = [
            [getattr(x, "holds", None) for x in lines_of(it)] for it in self.lowered.instructions
        ]
        names = [[meanings.operand(hint).name if hint else "" for hint in own] for own in hints]
        self.source = Source(source, self.prover, {name for own in names for name in own})
        self.unchecked = {
            it.name for it, how in source.definitions if isinstance(how, Take | Scatter)
        }
        for value, buffer in zip(source.parameters, target.parameters, strict=True):
            self.create(buffer.name, self.source.rows[value.name])
            self.read_only[buffer.name] = "an input"
        for number, instruction in enumerate(self.lowered.instructions):
            with _blamed(number, instruction):
                self.step(target.instructions[number], *names[number])
        for number, (value, buffer) in enumerate(zip(source.results, target.results, strict=True)):
            proof = functools.partial(self.prove_result, number, value, buffer)
            self.patiently(proof, None, value.name)
        self.prove_same_refusals()
        require_runnable(self.lowered)

    def step(self, instruction: Instruction, value: str = "", *others: str) -> None:
        if isinstance(instruction, Free | Write | Copy | Compute):
            name = instruction.out.name
            Reader(self.memory).row(instruction.out)
            if name in self.read_only:
                raise Failure(f"it overwrites {name}, {self.read_only[name]}", certain=True)
        match instruction:
            case Blocks(_, scratch, body):
                for made in scratch:
                    self.step(made)
                for line, name in zip(body, (value, *others), strict=True):
                    self.step(line, name)
                prove_independent(self.prover, instruction)
                for made in scratch:
                    del self.memory[made.name]
            case Alloc(name, count):
                self.create(name, Row("nothing", count, lambda _: NOTHING))
            case Free(out):
                del self.memory[out.name]
            case Init(out, literal):
                self.create(out.name, Row(value, math.prod(out.shape), literal.word_at))
                self.read_only[out.name] = "a literal"
            case Check(scalar, extent):
                reader = Reader(self.memory)
                word = reader.read(scalar, ())
                self.prove(any_point("i", ()), reader.legal(), reader)
                self.checked.add(word, extent)
            case Copy(out, source):
                reader, point = Reader(self.memory), any_point("i", out.shape)
                reader.read(source, point.at)
                if source.shape != out.shape:
                    raise Failure("it copies between different shapes", certain=False)
                self.prove(point, reader.legal(), reader)
                self.memory[out.name] = self.memory[source.name]
            case Write(out) | Compute(out):
                self.patiently(lambda: self.prove_stored(instruction, value), instruction, value)
                self.memory[out.name] = self.source.rows[value]
                self.unchecked.discard(value)

    def create(self, name: str, row: Row) -> None:
        if name in self.memory:
            raise Failure(f"{name} exists already", certain=True)
        self.memory[name] = row

    def prove_same_refusals(self) -> None:
        if self.unchecked:
            raise Failure(f"it never checks the indices of {min(self.unchecked)}", certain=False)
        demanded = Bounds()
        for word, extent in self.source.demands:
            demanded.add(word, extent)
        for known, wanted, reason in (
            (self.checked, demanded, "it accepts a position that the source refuses"),
            (demanded, self.checked, "it refuses a position that the source accepts"),
        ):
            for word, extent in wanted.limits.values():
                if self.prover.counter_model(known.about([word]), word < extent) is not None:
                    raise Failure(reason, certain=False)


@contextlib.contextmanager
def _blamed(number: int, instruction: buffer_program.Instruction) -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        failure.instruction = number
        failure.reason += f"\n  instruction {number}: {show_instruction(instruction)}"
        raise

"""`cellfold diff A B`: the first operation at which two recorded runs part."""

import argparse
import itertools
from collections.abc import Iterator

from cellfold.base.errors import FileFault
from cellfold.files.records import TRANSPOSED, Reader, Step
from cellfold_laws.cli.shared import OK, REFUTED
from cellfold_laws.reports.terminal import printable, show

_MOST_SHOWN = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("first", metavar="A", help="a file that cellfold.torch.record wrote")
    parser.add_argument("second", metavar="B", help="another")


def run(args: argparse.Namespace) -> int:
    readers, count = (Reader(args.first), Reader(args.second)), 0
    for a, b in itertools.zip_longest(*readers):
        if a and b:
            lines = list(_differences(a, b))
        elif (ended := readers[0] if b else readers[1]).whole:
            lines = [f"{ended.path} ends here, and the other run goes on."]
        else:
            return _same(count, [ended])
        if lines:
            heading = f"DIFFERENT from operation {count + 1}: {_place(a or b)}"
            show("\n  ".join(map(printable, [heading, *lines])))
            return REFUTED
        count += 1
    return _same(count, [reader for reader in readers if not reader.whole])


def _same(count: int, cut_off: list[Reader]) -> int:
    if cut_off and not count:
        why = "is cut off before its first operation, so nothing was compared"
        raise FileFault("diff", cut_off[0].path, why)
    show(f"SAME{' so far' * bool(cut_off)}: {count} operations have the same bits")
    for reader in cut_off:
        show(printable(f"  {reader.path} is cut off there, so the rest was not compared."))
    return OK


def _place(step: Step) -> str:
    module = f" in {step.module}" if step.module else ""
    return step.op + module + ", in the backward pass" * step.backward


def _differences(a: Step, b: Step) -> Iterator[str]:
    if a.op != b.op:
        yield f"The second run calls {_place(b)} here, so the two took different paths."
        return
    inputs = list(itertools.zip_longest(a.inputs, b.inputs, fillvalue="absent"))
    unknown = [n for n, pair in enumerate(inputs) if _only_lie_differently(*pair)]
    changed = [n for n, (x, y) in enumerate(inputs) if x != y and n not in unknown]
    if changed:
        yield "Its inputs differ, so the cause is data or weights that no earlier operation made."
    elif a.outputs == b.outputs:
        return
    elif unknown:
        yield "An input lies by rows in one run and by columns in the other. The rest are equal."
    elif a.generator != b.generator:
        yield "Its inputs were equal, but the random generator was in another state."
    else:
        yield "Its inputs were equal, so this operation is the cause."
    for n in (changed + unknown)[:_MOST_SHOWN]:
        name = f" ({a.names[str(n)]})" if str(n) in a.names else ""
        yield f"input {n}{name}: {' against '.join(inputs[n])}"
    outputs = enumerate(itertools.zip_longest(a.outputs, b.outputs, fillvalue="absent"))
    differing = (f"result {n}: {x} against {y}" for n, (x, y) in outputs if x != y)
    yield from itertools.islice(differing, _MOST_SHOWN)


def _only_lie_differently(a: str, b: str) -> bool:
    return a.endswith(TRANSPOSED) != b.endswith(TRANSPOSED) and a.split(" ")[0] == b.split(" ")[0]

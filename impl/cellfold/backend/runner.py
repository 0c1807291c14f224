"""The runner: native code that makes many launches in one call, on one thread or several.

It does no arithmetic on elements. What it reads is rows of 64-bit words:

    order    board, seat, workers, scratch, scratch bytes for each seat, rounds..., 0
    round    table, tasks, 1 + operands, the operands' addresses...
    task     script, how far each operand is shifted...          (a row of the table)
    script   launches..., 0
    launch   kernel, addresses, words, the operand of each address (0 is scratch)..., the words...

A round's tasks are independent, and all end before the next round starts. The caller has seat 0. It
posts each round on its board, and takes tasks itself, so it waits only for helpers that are at
work. A helper's order is just a board and a seat: it takes tasks until none has come for a while.
"""

import ctypes
import functools
import os
from collections.abc import Iterable
from typing import NamedTuple

from cellfold.backend import native, processor
from cellfold.backend.launch import Launch

TICKET, FINISHED, ORDER, ROUND, YIELD, SEATS = 0, 8, 16, 17, 18, 24
"""Places on a board. The ticket is the workers, times 2^32, plus the tasks that are left. A seat's
word is 1 while a helper has it."""

_PAUSES, _PATIENCE = 64, 512
"""A waiting thread offers its core after so many pauses. A helper leaves after so many offers,
which is about a millisecond."""

_SOURCE = """
{declare_pause}
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)

define internal ptr @at(ptr %row, i64 %place) {{
  %at = getelementptr i64, ptr %row, i64 %place
  ret ptr %at
}}
define internal i64 @word(ptr %row, i64 %place) {{
  %at = call ptr @at(ptr %row, i64 %place)
  %word = load i64, ptr %at
  ret i64 %word
}}
define internal ptr @pointer(ptr %row, i64 %place) {{
  %word = call i64 @word(ptr %row, i64 %place)
  %pointer = inttoptr i64 %word to ptr
  ret ptr %pointer
}}

; Fill in one launch's addresses and call its kernel. Gives the next launch.
define internal ptr @launch(ptr %launch, ptr %task, ptr %round, i64 %scratch) noinline {{
start:
  %addresses = call i64 @word(ptr %launch, i64 1)
  %count = call i64 @word(ptr %launch, i64 2)
  %operands = call ptr @at(ptr %launch, i64 3)
  %own = call ptr @at(ptr %operands, i64 %addresses)
  %words = alloca i64, i64 %count
  %bytes = mul i64 %count, 8
  call void @llvm.memcpy.p0.p0.i64(ptr %words, ptr %own, i64 %bytes, i1 false)
  %bases = call ptr @at(ptr %round, i64 2)
  br label %fill
fill:
  %n = phi i64 [0, %start], [%next, %fill]
  %operand = call i64 @word(ptr %operands, i64 %n)
  %base = call i64 @word(ptr %bases, i64 %operand)
  %shift = call i64 @word(ptr %task, i64 %operand)
  %shifted = add i64 %base, %shift
  %is_scratch = icmp eq i64 %operand, 0
  %origin = select i1 %is_scratch, i64 %scratch, i64 %shifted
  %offset = call i64 @word(ptr %own, i64 %n)
  %address = add i64 %origin, %offset
  %to = call ptr @at(ptr %words, i64 %n)
  store i64 %address, ptr %to
  %next = add i64 %n, 1
  %more = icmp ult i64 %next, %addresses
  br i1 %more, label %fill, label %run
run:
  %kernel = call ptr @pointer(ptr %launch, i64 0)
  call void %kernel(ptr %words)
  %following = call ptr @at(ptr %own, i64 %count)
  ret ptr %following
}}

define internal void @task(ptr %order, ptr %round, i64 %number, i64 %seat) {{
start:
  %table = call ptr @pointer(ptr %round, i64 0)
  %width = call i64 @word(ptr %round, i64 2)
  %row = mul i64 %number, %width
  %task = call ptr @at(ptr %table, i64 %row)
  %script = call ptr @pointer(ptr %task, i64 0)
  %rooms = call i64 @word(ptr %order, i64 3)
  %room = call i64 @word(ptr %order, i64 4)
  %skipped = mul i64 %seat, %room
  %scratch = add i64 %rooms, %skipped
  br label %test
test:
  %launch = phi ptr [%script, %start], [%following, %run]
  %kernel = call i64 @word(ptr %launch, i64 0)
  %ended = icmp eq i64 %kernel, 0
  br i1 %ended, label %end, label %run
run:
  %following = call ptr @launch(ptr %launch, ptr %task, ptr %round, i64 %scratch)
  br label %test
end:
  ret void
}}

; Do a task of the posted round, if one is left for this seat. The round is read only once the task
; is ours, as it cannot end before then.
define internal i1 @take(ptr %board, i64 %seat) {{
start:
  br label %look
look:
  %ticket = load atomic i64, ptr %board monotonic, align 8
  %left = and i64 %ticket, 4294967295
  %workers = lshr i64 %ticket, 32
  %any = icmp ne i64 %left, 0
  %wanted = icmp ult i64 %seat, %workers
  %open = and i1 %any, %wanted
  br i1 %open, label %claim, label %none
claim:
  %fewer = sub i64 %ticket, 1
  %outcome = cmpxchg ptr %board, i64 %ticket, i64 %fewer acquire monotonic
  %ours = extractvalue {{i64, i1}} %outcome, 1
  br i1 %ours, label %work, label %look
work:
  %order = call ptr @pointer(ptr %board, i64 {ORDER})
  %round = call ptr @pointer(ptr %board, i64 {ROUND})
  %tasks = call i64 @word(ptr %round, i64 1)
  %number = sub i64 %tasks, %left
  call void @task(ptr %order, ptr %round, i64 %number, i64 %seat)
  %finished = call ptr @at(ptr %board, i64 {FINISHED})
  atomicrmw add ptr %finished, i64 1 release
  ret i1 true
none:
  ret i1 false
}}

; Wait for a moment. Takes and gives the number of moments so far.
define internal i64 @idle(ptr %board, i64 %waited) {{
  {pause}
  %longer = add i64 %waited, 1
  %since = urem i64 %longer, {PAUSES}
  %due = icmp eq i64 %since, 0
  br i1 %due, label %offer, label %end
offer:
  %yield = call ptr @pointer(ptr %board, i64 {YIELD})
  call i32 %yield()
  br label %end
end:
  ret i64 %longer
}}

define internal void @share(ptr %board, ptr %order, ptr %round, i64 %tasks, i64 %workers) {{
start:
  %order.at = call ptr @at(ptr %board, i64 {ORDER})
  %round.at = call ptr @at(ptr %board, i64 {ROUND})
  %finished = call ptr @at(ptr %board, i64 {FINISHED})
  store ptr %order, ptr %order.at
  store ptr %round, ptr %round.at
  store atomic i64 0, ptr %finished monotonic, align 8
  %high = shl i64 %workers, 32
  %ticket = or i64 %high, %tasks
  store atomic i64 %ticket, ptr %board release, align 8
  br label %work
work:
  %worked = call i1 @take(ptr %board, i64 0)
  br i1 %worked, label %work, label %test
test:
  %waited = phi i64 [0, %work], [%longer, %wait]
  %done = load atomic i64, ptr %finished acquire, align 8
  %all = icmp eq i64 %done, %tasks
  br i1 %all, label %end, label %wait
wait:
  %longer = call i64 @idle(ptr %board, i64 %waited)
  br label %test
end:
  ret void
}}

define internal void @lead(ptr %board, ptr %order) {{
start:
  %workers = call i64 @word(ptr %order, i64 2)
  %first = call ptr @at(ptr %order, i64 5)
  br label %test
test:
  %round = phi ptr [%first, %start], [%following, %next]
  %table = call i64 @word(ptr %round, i64 0)
  %ended = icmp eq i64 %table, 0
  br i1 %ended, label %end, label %choose
choose:
  %tasks = call i64 @word(ptr %round, i64 1)
  %several = icmp ugt i64 %tasks, 1
  %helped = icmp ugt i64 %workers, 1
  %shared = and i1 %several, %helped
  br i1 %shared, label %together, label %alone
together:
  call void @share(ptr %board, ptr %order, ptr %round, i64 %tasks, i64 %workers)
  br label %next
alone:
  %number = phi i64 [0, %choose], [%later, %alone]
  call void @task(ptr %order, ptr %round, i64 %number, i64 0)
  %later = add i64 %number, 1
  %more = icmp ult i64 %later, %tasks
  br i1 %more, label %alone, label %next
next:
  %width = call i64 @word(ptr %round, i64 2)
  %length = add i64 %width, 2
  %following = call ptr @at(ptr %round, i64 %length)
  br label %test
end:
  ret void
}}

define internal void @help(ptr %board, i64 %seat) {{
start:
  %seats = call ptr @at(ptr %board, i64 {SEATS})
  %own = call ptr @at(ptr %seats, i64 %seat)
  %was = atomicrmw xchg ptr %own, i64 1 acquire
  %free = icmp eq i64 %was, 0
  br i1 %free, label %work, label %end
work:
  %waited = phi i64 [0, %start], [0, %work], [%longer, %wait]
  %worked = call i1 @take(ptr %board, i64 %seat)
  br i1 %worked, label %work, label %wait
wait:
  %longer = call i64 @idle(ptr %board, i64 %waited)
  %patient = icmp ult i64 %longer, {MOMENTS}
  br i1 %patient, label %work, label %leave
leave:
  store atomic i64 0, ptr %own release, align 8
  br label %end
end:
  ret void
}}

define void @body(ptr %order) {{
  %board = call ptr @pointer(ptr %order, i64 0)
  %seat = call i64 @word(ptr %order, i64 1)
  %leads = icmp eq i64 %seat, 0
  br i1 %leads, label %caller, label %helper
caller:
  call void @lead(ptr %board, ptr %order)
  ret void
helper:
  call void @help(ptr %board, i64 %seat)
  ret void
}}
"""


class _Recipe(NamedTuple):
    name: str = "runner"

    def source(self) -> str:
        declare_pause, pause = processor.pause_source(processor.host().triple)
        places = {"FINISHED": FINISHED, "ORDER": ORDER, "ROUND": ROUND, "YIELD": YIELD}
        waits = {"SEATS": SEATS, "PAUSES": _PAUSES, "MOMENTS": _PAUSES * _PATIENCE}
        return _SOURCE.format(declare_pause=declare_pause, pause=pause, **places, **waits)


@functools.cache
def runner() -> native.Kernel:
    return native.kernel(_Recipe())


def yield_address() -> int:
    """The system's function by which a thread offers its core to another."""
    if os.name == "nt":
        return _address(ctypes.CDLL("kernel32").SwitchToThread)
    return _address(ctypes.CDLL(None).sched_yield)


def script(launches: Iterable[Launch]) -> bytes:
    parts = []
    for kernel, addresses, words, _ in launches:
        operands, offsets = zip(*addresses, strict=True)
        head = _address(kernel), len(addresses), len(addresses) + len(words) // 8
        parts += [native.pack([*head, *(number + 1 for number in operands), *offsets]), words]
    return b"".join([*parts, native.pack([0])])


def _address(function: object) -> int:
    return ctypes.c_size_t.from_address(ctypes.addressof(function)).value  # type: ignore[arg-type]

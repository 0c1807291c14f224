"""Mutants of the code that writes loop nests as LLVM IR."""

from cellfold_laws.mutants import Mutant

_WRITER = "cellfold/backend/writer.py"
_LAWS = ("rendered_code_is_its_nest",)

MUTANTS = [
    Mutant(
        "loop_counts_in_16_bits",
        _WRITER,
        'self._branch(self.let(f"icmp slt i64 {turn}, {stop}"), body, done)',
        'short = self.let(f"trunc i64 {stop} to i16")\n'
        '        stop = self.let(f"zext i16 {short} to i64")\n'
        '        self._branch(self.let(f"icmp slt i64 {turn}, {stop}"), body, done)',
        _LAWS,
    ),
    Mutant(
        "odometer_wraps_at_24_bits",
        _WRITER,
        'following = self.let(f"add i64 {old}, 1")',
        'following = self.let(f"add i64 {old}, 1")\n'
        '        following = self.let(f"and i64 {following}, 16777215")',
        _LAWS,
    ),
    Mutant(
        "indexed_loops_stop_at_24_bits",
        "cellfold/ir/loop_nests.py",
        "(0, walk.extents[loop]) if loop",
        "(0, min(walk.extents[loop], 2**24)) if loop",
        ("nest_computes_each_cell",),
    ),
    Mutant("odometer_has_16_wheels", _WRITER, "MAX_LOOPS = 128", "MAX_LOOPS = 16", _LAWS),
    Mutant(
        "group_is_transposed_once_too_few", _WRITER, "bit_length() - 1", "bit_length() - 2", _LAWS
    ),
    Mutant("negative_index_is_let_through", _WRITER, "icmp ule", "icmp sle", _LAWS),
]

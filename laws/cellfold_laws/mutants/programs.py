"""Mutants of the tracer, the pass and the runner."""

from cellfold_laws.mutants import Mutant

_LOWERING = "cellfold/program/bufferize.py"
_LIVENESS = "cellfold/program/liveness.py"
_HAZARDS = ("lowering_avoids_known_hazards",)

WRONG_PASSES = [
    Mutant(
        "write_in_place_while_the_old_value_lives",
        _LOWERING,
        "if self.reuse and dead and ours",
        "if self.reuse and ours",
        _HAZARDS,
    ),
    Mutant(
        "write_through_an_alias",
        _LIVENESS,
        "        for value in results:\n            self._last_use[self.owner(value)] =",
        "        for value in results:\n            self._last_use[value] =",
        _HAZARDS,
    ),
    Mutant(
        "buffer_recycled_while_in_use",
        _LOWERING,
        "{self.home(it): self.liveness.dies_at(it, self.step) for it in involved}",
        "{self.home(it): it != value for it in involved}",
        _HAZARDS,
    ),
    Mutant(
        "transposed_operand_overwritten",
        _LOWERING,
        "reads_own_cell(operation, number, other.shape)",
        "other.count == value.count",
        _HAZARDS,
    ),
    Mutant(
        "concat_offsets_do_not_add_up",
        _LOWERING,
        "tuple(itertools.accumulate(extents[:-1], initial=0))",
        "(0, *extents[:-1])",
        _HAZARDS,
    ),
    Mutant(
        "wrong_axis_folded",
        _LOWERING,
        "index=fold(tensor.shape, operation.index)",
        "index=operation.index[tensor.shape.count(1) :]",
        _HAZARDS,
    ),
    Mutant(
        "input_overwritten",
        _LOWERING,
        "ours = self.pool.owns(self.home(operand))",
        "ours = True",
        (*_HAZARDS, "lowering_keeps_bits"),
    ),
    Mutant(
        "computed_position_unchecked",
        _LOWERING,
        "        self.instructions += checks\n",
        "        self.instructions += [replace(it, extent=it.extent + 1) for it in checks]\n",
        _HAZARDS,
    ),
]

MUTANTS = [
    *WRONG_PASSES,
    Mutant(
        "set_forgets_the_element",
        "cellfold/execute/steps.py",
        "out[at] = new",
        "out[at] = np.maximum(out[at], new)",
        ("get_and_set_touch_one_cell",),
    ),
    Mutant(
        "remainder_taken_as_the_dividend",
        "cellfold/ir/counters.py",
        "Counter(self.index % _divisor(other))",
        "Counter((self.index + 1) % _divisor(other))",
        ("map_reduce_is_the_fold",),
    ),
    Mutant(
        "output_map_may_repeat_a_cell",
        "cellfold/ir/map_reduce.py",
        "it.in_order or 0 in it.loops or",
        "True or",
        ("output_map_reaches_each_cell_once",),
    ),
    Mutant(
        "traced_operands_exchanged",
        "cellfold/program/recorder.py",
        "operation, inputs, source_line())",
        'operation, tuple(sorted(inputs, key=lambda it: -it.number)), "")',
        ("trace_keeps_bits",),
    ),
    Mutant(
        "traced_fold_narrows_its_initial_value",
        "cellfold/program/recorder.py",
        "        result = self.new(of)\n",
        "        if fold := getattr(operation, 'fold', None):\n"
        "            fold = fold._replace(initial=tuple(n >> 13 << 13 for n in fold.initial))\n"
        "            operation = __import__('dataclasses').replace(operation, fold=fold)\n"
        "        result = self.new(of)\n",
        ("trace_keeps_bits",),
    ),
    Mutant(
        "last_instruction_not_run",
        "cellfold/program/lowered.py",
        "for action in self.actions:",
        "for action in self.actions[:-1]:",
        ("buffer_programs_run_as_defined",),
    ),
    Mutant(
        "result_aliases_a_borrowed_input",
        "cellfold/program/lowered.py",
        "array.copy() if buffer.number in borrowed else array",
        "array",
        ("calls_share_no_memory",),
    ),
    Mutant(
        "idle_buffers_never_freed",
        "cellfold/program/pool.py",
        "        self._shed()\n",
        "",
        ("reuse_holds_only_what_is_live",),
    ),
    Mutant(
        "dense_splat_stored",
        "cellfold/base/bits.py",
        "if first == words.flat[-1] == words.min() == words.max() else None",
        "if words.size == 1 else None",
        ("splats_are_not_stored",),
    ),
    Mutant(
        "unit_axes_kept",
        _LOWERING,
        "strict=True) if extent != 1)",
        "strict=True))",
        ("buffers_have_no_unit_axes",),
    ),
    Mutant(
        "branch_on_a_traced_tensor_taken",
        "cellfold/tensor/traced.py",
        'raise refusal("Python branch on a traced tensor; use cf.where", self)',
        "return True",
        ("lowering_has_no_fallback",),
    ),
]

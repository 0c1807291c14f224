"""Mutants of sticky errors, and of what a result takes from its operands."""

from cellfold_laws.mutants import Mutant

_OPERATION = "cellfold/ops/operation.py"
_TENSOR = "cellfold/tensor/tensor.py"
_ERRORS = "cellfold/base/errors.py"

MUTANTS = [
    Mutant(
        "last_failure_wins",
        _OPERATION,
        "for value in _parts(in_order(args, kwargs))",
        "for value in _parts(in_order(args, kwargs))[::-1]",
        ("first_failure_wins",),
    ),
    Mutant(
        "failure_loses_the_values",
        _OPERATION,
        "    if isinstance(value, Tensor):\n        return Tensor(value._storage,",
        "    if isinstance(value, Tensor):\n"
        "        return Tensor(np.zeros(value.shape, value.dtype),",
        ("failure_writes_nothing", "histories_follow_the_model"),
    ),
    Mutant(
        "sticky_errors_are_dropped",
        _OPERATION,
        "with_problem(first, problem.with_traceback(None))",
        "with_problem(first, None)",
        ("sticky_is_raised_later",),
    ),
    Mutant(
        "failed_values_can_be_read",
        _TENSOR,
        "return self.expect()._storage.dense()",
        "return self._storage.dense()",
        ("failed_tensors_cannot_be_read",),
    ),
    Mutant(
        "shapes_print_without_spaces",
        _ERRORS,
        "', '.join(map(_show, shape))",
        "','.join(map(_show, shape))",
        ("problem_text",),
    ),
    Mutant(
        "result_takes_the_fewest_workers",
        "cellfold/ops/bind.py",
        "if x._workers > workers:",
        "if not 0 < workers < x._workers:",
        ("result_inherits_workers_and_fill",),
    ),
    Mutant(
        "with_workers_clears_a_failure",
        _TENSOR,
        "Tensor(self._storage, workers, self._problem, self._fill)",
        "Tensor(self._storage, workers, None, self._fill)",
        ("histories_follow_the_model",),
    ),
]

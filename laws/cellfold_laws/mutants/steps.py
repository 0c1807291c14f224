"""Mutants of the executor, which are right until some size."""

from cellfold_laws.mutants import Mutant

_LAWS = ("step_does_the_operations_work",)

MUTANTS = [
    Mutant(
        "many_terms_fold_in_another_order",
        "cellfold/execute/folds.py",
        "    views = tuple(\n",
        "    terms = terms[::-1] if terms and terms[-1].extent > 3_000_000 else terms\n"
        "    views = tuple(\n",
        _LAWS,
    ),
    Mutant(
        "shared_out_products_are_never_fused",
        "cellfold/execute/products.py",
        "(what.instruction_set, what.fused))",
        "(what.instruction_set, what.fused and plan.left[-1] < 10**7))",
        _LAWS,
    ),
    Mutant(
        "long_scans_are_cut",
        "cellfold/execute/along_axis.py",
        "views, axes=-1)",
        "views, axes=-1 if result.shape[scan.axis] < 2**22 else None)",
        _LAWS,
    ),
    Mutant(
        "a_job_drops_a_tasks_later_boxes",
        "cellfold/execute/job.py",
        "for box in boxes]",
        "for box in boxes[:1]]",
        ("tasks_share_out_the_cells",),
    ),
]

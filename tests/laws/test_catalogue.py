"""The catalogue has a row for each public operation, and each row is true to it."""

import fnmatch
import functools

import pytest

import cellfold as cf
from cellfold.base import dtypes
from cellfold_laws import catalogue
from cellfold_laws.obligations.common.outcomes import error_of
from cellfold_laws.provers.sampling import sample
from cellfold_spec import LAWS, operation_compiles_to_itself

NOT_OPERATIONS = {"bands", "bufferize", "compile", "context", "load", "save", "trace"}


def test_each_public_operation_has_one_row():
    operations = set(filter(str.islower, cf.__all__)) - NOT_OPERATIONS
    assert sorted(row.name for row in catalogue.rows()) == sorted(operations)


@pytest.mark.parametrize("row", catalogue.rows(), ids=lambda row: row.name)
def test_a_row_names_real_laws_and_calls_its_own_operation(row):
    assert [pattern for pattern in row.laws if not fnmatch.filter(LAWS, pattern)] == []
    assert sample(lambda draw: row.case(draw)[0].name.split()[0] == row.name, 3, 0)[0] == "tested"


@pytest.mark.parametrize("row", catalogue.rows(), ids=lambda row: row.name)
def test_a_row_lists_the_dtypes_that_its_operation_takes(row):
    def is_listed_rightly(dtype, draw):
        call, operands = row.case(draw, dtype=dtype)
        run = functools.partial(call.run, cf)
        traces = operation_compiles_to_itself not in row.exempt
        error = error_of(lambda: cf.trace(run, *operands) if traces else run(*operands))
        return isinstance(error, cf.DTypeMismatch) == (dtype not in row.dtypes)

    results = {it: sample(functools.partial(is_listed_rightly, it), 1, 0) for it in dtypes.ALL}
    assert [dtype for dtype, result in results.items() if result.verdict != "tested"] == []

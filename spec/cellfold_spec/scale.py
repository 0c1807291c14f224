"""Scale: what holds of small tensors holds past the sizes at which code changes its method."""

from collections.abc import Mapping

import numpy as np

from cellfold_spec.cells import Array
from cellfold_spec.law import law
from cellfold_spec.operations import Answer, agree

SMALL = 4


def is_small(sizes: Mapping[str, int]) -> bool:
    return all(size <= SMALL for size in sizes.values())


@law
def no_size_is_special(smallest: Mapping[str, int], defined: Answer, given: Answer) -> bool:
    """Each way from a public function down to the core is one that small sizes take too.

    So a long call is made of the same core operations as a short one, which can be held to its
    definition. `smallest` are the least sizes that take some way, and the answers are theirs.
    A size is small up to 4.
    """
    return is_small(smallest) and agree(given, defined)


@law
def size_changes_no_result(expected: Array, result: Array) -> bool:
    """On long axes, many cells and high ranks, an operation still gives its definition's bits.

    The definitions are too slow there. So the result is known from a closed form on small integers,
    where no step rounds, or from running the core operations one element at a time.
    """
    alike = (expected.shape, expected.dtype) == (result.shape, result.dtype)
    return alike and np.asarray(expected).tobytes() == np.asarray(result).tobytes()


@law
def no_number_is_a_threshold(keeps_the_laws: bool) -> bool:
    """No result depends on a block's size, a cap or a mask: with those lowered, the laws hold.

    A fault that waits for a large number then shows on tensors that the definitions can judge.
    """
    return keeps_the_laws

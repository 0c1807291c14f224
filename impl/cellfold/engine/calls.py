"""The unit of work that every engine runs."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np


class Call(NamedTuple):
    """`function(out, *inputs, *args)`, where `out` and `inputs` are views that an engine may move.

    The function writes all of `out` and reads nothing that an earlier try of it wrote, so it can be
    run again after a worker has died. The function and `args` are picklable.
    """

    function: Callable[..., None]
    out: np.ndarray
    inputs: tuple[np.ndarray, ...]
    args: tuple[Any, ...] = ()


Task = Sequence[Call]


def run_task(task: Task) -> None:
    for call in task:
        call.function(call.out, *call.inputs, *call.args)

"""A back end for Hypothesis that deals each small choice from a shuffled deck.

Hypothesis's own spends most of a short run on near copies of a few cases. Here no case is made
from another, and every option of a choice comes up before any comes up again.
"""

import collections
import contextlib
import math
import random
import struct
from collections.abc import Iterator
from typing import Any, ClassVar

from hypothesis.internal.conjecture.providers import AVAILABLE_PROVIDERS, PrimitiveProvider

_LARGEST_DECK = 128
_SPECIAL = (0.0, 0.5, 1.0, 5e-324, 1.7976931348623157e308, math.inf, math.nan)


def backend(seed: int) -> str:
    """The name under which Hypothesis finds a dealer with this seed."""
    AVAILABLE_PROVIDERS["cellfold"] = type("Seeded", (Dealer,), {"seed": seed})
    return "cellfold"


class Dealer(PrimitiveProvider):
    """A case's first choice among n options has one deck, its second among n another, and so on."""

    seed: ClassVar[int]

    def __init__(self, data: Any, /) -> None:
        super().__init__(data)
        self._random = random.Random(self.seed)
        self._decks = collections.defaultdict[tuple[int, int], list[int]](list)
        self._turns = collections.Counter[int]()

    @contextlib.contextmanager
    def per_test_case_context_manager(self) -> Iterator[None]:
        self._turns.clear()
        yield

    def _deal(self, options: int) -> int:
        self._turns[options] += 1
        if not (deck := self._decks[options, self._turns[options]]):
            deck += self._random.sample(range(options), options)
        return deck.pop()

    def draw_boolean(self, p: float = 0.5) -> bool:
        return bool(self._deal(2)) if p == 0.5 else self._random.random() < p

    def draw_integer(
        self, min_value: int | None = None, max_value: int | None = None, **_: Any
    ) -> int:
        """From a wide range: an end, a number of any size near zero, or any at all."""
        low = min(max_value or 0, 0) - 2**64 if min_value is None else min_value
        high = max(low, 0) + 2**64 if max_value is None else max_value
        if high - low < _LARGEST_DECK:
            return low + self._deal(high - low + 1)
        if (way := self._deal(8)) == 0:
            return self._random.choice((low, high))
        reach = 2 ** self._random.randint(4, (high - low).bit_length()) if way < 4 else high - low
        origin = min(max(low, 0), high)
        return self._random.randint(max(low, origin - reach), min(high, origin + reach))

    def draw_float(
        self,
        *,
        min_value: float = -math.inf,
        max_value: float = math.inf,
        allow_nan: bool = True,
        smallest_nonzero_magnitude: float,
    ) -> float:
        """A special value, any bits at all, or a number of a size that narrower formats hold."""
        value: float = (
            self._random.choice((-1, 1))
            * (
                self._random.choice(_SPECIAL),
                struct.unpack("d", self._random.randbytes(8))[0],
                self._random.random() * 2.0 ** self._random.randint(-150, 129),
                self._random.random() * 2.0 ** self._random.randint(-25, 17),
            )[self._deal(4)]
        )
        if math.isnan(value) and allow_nan:
            return value
        if not min_value < value < max_value:
            share = self._random.random()
            between = min_value * (1 - share) + max_value * share
            value = between if math.isfinite(between) else (min_value, max_value)[value > 0]
        if 0 < abs(value) < smallest_nonzero_magnitude:
            return max(min_value, min(0.0, max_value))
        return value

    def draw_string(self, intervals: Any, *, min_size: int = 0, max_size: int = 2**32) -> str:
        places = range(len(intervals))
        size = self._size(min_size, max_size) if places else 0
        return "".join(chr(intervals[place]) for place in self._random.choices(places, k=size))

    def draw_bytes(self, min_size: int = 0, max_size: int = 2**32) -> bytes:
        return self._random.randbytes(self._size(min_size, max_size))

    def _size(self, least: int, most: int) -> int:
        return self.draw_integer(least, min(most, least + 20))

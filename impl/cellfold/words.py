"""Elements as words: their bit patterns, read as unsigned integers."""

import numpy as np


def bits(array: np.ndarray) -> np.ndarray:
    """The words of an array in native byte order, as a view."""
    return array.view(f"u{array.itemsize}")


def element(word: int, dtype: np.dtype) -> np.ndarray:
    """An array of rank 0 with these bits."""
    return np.array(word, f"u{dtype.itemsize}").view(dtype)


def repeated_word(array: np.ndarray) -> int | None:
    """The word in every cell, if they all have the same."""
    if array.size == 0:
        return 0
    words = bits(array)
    first = words.flat[0]
    return int(first) if first == words.flat[-1] == words.min() == words.max() else None

"""Elements as words: their bit patterns, read as unsigned integers."""

import numpy as np


def bits(array: np.ndarray) -> np.ndarray:
    """The words of an array in native byte order, as a view."""
    return array.view(f"u{array.itemsize}")


def compact(array: np.ndarray) -> np.ndarray:
    """The array without its repeats: an axis of stride 0 keeps one element."""
    return array[(*(slice(None if stride else 1) for stride in array.strides), ...)]


def canonical(array: np.ndarray) -> np.ndarray:
    """Foreign data with one word for each value: any byte but 0 is a true bool, and becomes 1."""
    if array.dtype != np.bool_ or array.size == 0:
        return array
    stored = bits(compact(array))
    return array if stored.max() <= 1 else np.broadcast_to(stored != 0, array.shape)


def sealed(array: np.ndarray) -> np.ndarray:
    """A dense array that can never be written to: this one, if it lies on a read-only buffer."""
    owner: object = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    fixed = isinstance(owner, bytes) or (isinstance(owner, memoryview) and owner.readonly)
    if fixed and array.flags.c_contiguous:
        return array
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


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

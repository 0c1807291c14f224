"""Rough seconds of work on one core. They steer the choice of route, and nothing else."""

BYTE = 4e-11
"""To read or write one byte."""

NODE = 4e-11
"""For one node of an expression on one element, in a vector loop."""

INDEXED_POINT = 3e-9
"""For one point of a loop whose offsets have to be computed."""

_TERM_BYTE = 6e-12


def of_product(terms: int, touched: int, item: int) -> float:
    """For that many terms, among `touched` elements of `item` bytes."""
    return (terms * _TERM_BYTE + touched * BYTE) * item

"""Plans: pure integer functions for shapes, errors, offsets and splits.

The provers run these functions on symbolic integers. So they never ask an integer for its type,
hash it or convert it, and they touch no data.
"""

"""Obligations for `cellfold_spec.matmul`."""

"""Obligations for `cellfold_spec.primitives`."""

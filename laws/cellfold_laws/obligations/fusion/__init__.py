"""Obligations for `cellfold_spec.fusion`."""

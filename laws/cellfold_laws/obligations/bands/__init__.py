"""Obligations for `cellfold_spec.bands`."""

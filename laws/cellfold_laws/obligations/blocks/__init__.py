"""Obligations for `cellfold_spec.blocks`."""

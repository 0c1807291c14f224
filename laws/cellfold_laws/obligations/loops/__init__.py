"""Obligations for `cellfold_spec.loops`: from index maps to loops, and from loops to nests."""

"""Obligations for `cellfold_spec.build`. Together they follow a cell from the split to the store.

splits.py        every cell lies in exactly one box of one task
addresses.py     a box's call hands the kernel the matrices that the cell is defined by
kernel.py        the kernel folds those matrices, by induction (symbolic_execution.py, contracts.py)
bounded_runs.py  the same on plain integers, within bounds, and the replay of counterexamples
compiled.py      the same laws, tested on the compiled kernels and the real tasks
"""

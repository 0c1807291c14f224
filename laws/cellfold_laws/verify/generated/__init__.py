"""Mutants that nobody chose: generated from the source, sampled by a seed, and tried on the laws.

`edits`, `population`    which mutants there are
`probes`, `bench`        the process in which obligations meet an edited or a probed copy
`trials`, `report`       which obligations each mutant meets, and what becomes of it
"""

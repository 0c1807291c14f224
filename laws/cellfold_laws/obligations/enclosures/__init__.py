"""That the enclosure rules enclose: their algebra under Z3, and right kernels under Hypothesis."""

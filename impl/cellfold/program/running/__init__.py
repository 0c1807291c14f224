"""From a program to calls of the loop and matmul kernels, on an engine."""

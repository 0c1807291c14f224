"""Kernels: compiled loops over buffers, and the machinery that compiles and caches them."""

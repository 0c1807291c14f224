"""From loop nests to machine code, by way of LLVM and a cache on disk."""

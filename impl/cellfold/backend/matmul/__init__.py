"""The matmul kernel: Python source that the solvers prove and LLVM compiles."""

"""The only package that imports Numba: decorators, vectors, intrinsics and the kernel cache.

Only `numba_internals` uses Numba's private API, and only `cuda` imports the CUDA compiler.
"""

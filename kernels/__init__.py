"""Triton and Numba kernels."""

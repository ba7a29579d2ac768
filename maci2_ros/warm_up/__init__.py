"""Compiling the kernels ahead of the first start."""

"""Compiles the kernels when the package is installed, and calls them without the compiler.

The libraries lie in this folder, one for each of the package's folders that exports a kernel.
"""

"""Compiles the kernels when the package is installed, and calls them without the compiler.

The libraries lie in this folder, and there are several so that they compile side by side.
"""

"""What `@` compiles to. numba's own calls SciPy's BLAS, which takes 30 MB and a seventh of a second to load.

This is twice as fast on 3x3 matrices, and skips the zeros that Jacobians and triangular factors are full of.
"""

import operator
from typing import Any

import numpy as np
from numba.extending import overload

from maci2_ros.base.numerics import Array

_index = np.uint64  # Spares the test for negative indices, which would stop vectorization.


def replace_matmul(options: dict[str, Any]) -> None:
    def matmul(a: Any, b: Any) -> Any:
        if (a.ndim, b.ndim) == (2, 2) and b.layout != "C":
            return lambda a, b: a @ b.copy()
        if (a.ndim, b.ndim) == (1, 2):
            return lambda a, b: b.T @ a
        return {(1, 1): _inner, (2, 1): _times_vector, (2, 2): _times_matrix}[a.ndim, b.ndim]

    # An overload for the CPU takes precedence over numba's, which is for any target.
    overload(operator.matmul, target="cpu", jit_options=options | {"forceinline": False}, strict=False)(
        matmul
    )


def _inner(a: Array, b: Array) -> float:
    assert len(a) == len(b)
    total = 0.0
    for k in range(len(a)):
        total += a[k] * b[k]
    return total


def _times_vector(a: Array, b: Array) -> Array:
    assert a.shape[1] == len(b)
    result = np.empty(len(a))
    for i in range(len(a)):
        total = 0.0
        for k in range(len(b)):
            total += a[i, k] * b[k]
        result[i] = total
    return result


def _times_matrix(a: Array, b: Array) -> Array:
    """Two rows of `a` by four of `b` at a time, which fills the registers. At an edge, the last repeats."""
    assert a.shape[1] == len(b)
    result, one = np.zeros((len(a), b.shape[1])), _index(1)
    rows, depth = _index(len(a)), _index(len(b))
    for upper in range(_index(0), rows, _index(2)):
        lower = min(upper + one, rows - one)
        for k0 in range(_index(0), depth, _index(4)):
            k1 = min(k0 + one, depth - one)
            k2 = min(k1 + one, depth - one)
            k3 = min(k2 + one, depth - one)
            p = a[upper, k0], a[upper, k1] * (k1 > k0), a[upper, k2] * (k2 > k1), a[upper, k3] * (k3 > k2)
            q = a[lower, k0], a[lower, k1] * (k1 > k0), a[lower, k2] * (k2 > k1), a[lower, k3] * (k3 > k2)
            if p == q == (0.0, 0.0, 0.0, 0.0):
                continue
            for j in range(_index(b.shape[1])):
                w, x, y, z = b[k0, j], b[k1, j], b[k2, j], b[k3, j]
                result[upper, j], result[lower, j] = (
                    result[upper, j] + p[0] * w + p[1] * x + p[2] * y + p[3] * z,
                    result[lower, j] + q[0] * w + q[1] * x + q[2] * y + q[3] * z,
                )
    return result

"""Products for code that wakes for each sample. With cold caches, a call into BLAS costs more than these."""

import numpy as np

from maci2_ros.base.numerics import Array, Vector3
from maci2_ros.compiled.kernels import kernel


@kernel
def product(a: Array, b: Array) -> Array:
    """`a @ b`. Zeros in `a` are skipped."""
    result = np.zeros((a.shape[0], b.shape[1]))
    for i in range(a.shape[0]):
        for k in range(a.shape[1]):
            if a[i, k] != 0.0:
                for j in range(b.shape[1]):
                    result[i, j] += a[i, k] * b[k, j]
    return result


@kernel
def transposed(matrix: Array) -> Array:
    result = np.empty((matrix.shape[1], matrix.shape[0]))
    for i in range(matrix.shape[0]):
        for j in range(matrix.shape[1]):
            result[j, i] = matrix[i, j]
    return result


@kernel
def sandwich(jacobian: Array, covariance: Array) -> Array:
    """`jacobian @ covariance @ jacobian.T`."""
    return product(jacobian, transposed(product(jacobian, covariance)))


@kernel
def vector(values: Array) -> Vector3:
    """The first three."""
    return values[0], values[1], values[2]

"""Array types, and the linear algebra that compiled code shares."""

from collections.abc import Callable
from typing import Annotated, Any, cast

import numpy as np
from numpy.typing import NDArray

from maci2_ros.compiled.arguments import Layout
from maci2_ros.compiled.kernels import exported, kernel

Array = NDArray[Any]
Vector = Annotated[Array, Layout(np.float64, 1)]
Matrix = Annotated[Array, Layout(np.float64, 2)]
Matrices = Annotated[Array, Layout(np.float64, 3)]
Indices = Annotated[Array, Layout(np.int64, 1)]
IndexRows = Annotated[Array, Layout(np.int64, 2)]
Singles = Annotated[Array, Layout(np.float32, 1)]
SingleRows = Annotated[Array, Layout(np.float32, 2)]
Grey = Annotated[Array, Layout(np.uint8, 2)]
Vector3 = tuple[float, float, float]
"""Compiled inner loops pass tuples, which cost no allocation."""

NS_PER_S = 1_000_000_000
single = cast(Callable[[Any], float], np.float32)
"""Keeps compiled arithmetic in single precision, where twice as many numbers fit in a register."""


def middle(values: Array) -> float:
    """The median of a short vector, in a tenth of `np.median`'s time."""
    ordered = np.sort(values)
    return float(ordered[len(values) // 2] + ordered[(len(values) - 1) // 2]) / 2


@kernel
def put(matrix: Array, row: int, column: int, block: Array, scale: float = 1.0) -> None:
    """Add `scale * block` at (row, column). Slice assignment compiles and runs far slower."""
    for i in range(block.shape[0]):
        for j in range(block.shape[1]):
            matrix[row + i, column + j] += scale * block[i, j]


@kernel
def put_vector(vector: Array, start: int, values: Array) -> None:
    """Overwrite part of a vector."""
    for i in range(len(values)):
        vector[start + i] = values[i]


@kernel
def cholesky(matrix: Array) -> None:
    """Overwrite the lower triangle with its Cholesky factor; NaN if not positive definite."""
    inverse = 0.0
    for j in range(len(matrix)):
        for i in range(np.uint64(j), np.uint64(len(matrix))):
            total = matrix[i, j]
            for k in range(j):
                total -= matrix[i, k] * matrix[j, k]
            if i == j:
                inverse = 1.0 / np.sqrt(total)
            matrix[i, j] = total * inverse


@kernel
def cholesky_solve(factor: Array, vector: Array) -> None:
    """Overwrite `vector` with the solution of `factor @ factor.T @ x = vector`."""
    size = len(vector)
    for i in range(size):
        total = vector[i]
        for k in range(i):
            total -= factor[i, k] * vector[k]
        vector[i] = total / factor[i, i]
    for i in range(size - 1, -1, -1):
        value = vector[i] / factor[i, i]
        vector[i] = value
        for k in range(i):
            vector[k] -= factor[i, k] * value


@kernel
def fill_whitener(whitener: Array, covariance: Array) -> None:
    """Set the upper left block's lower triangle to the inverse of the covariance's Cholesky factor."""
    factor = covariance.copy()
    cholesky(factor)
    for i in range(len(factor)):
        for j in range(i + 1):
            total = 1.0 if i == j else 0.0
            for k in range(j, i):
                total -= factor[i, k] * whitener[k, j]
            whitener[i, j] = total / factor[i, i]


@exported
def inverse_positive(matrix: Matrix) -> Array:
    """Of a small positive definite matrix, in a fifth of `np.linalg.inv`'s time; NaN for any other."""
    whitener = np.zeros(matrix.shape)
    fill_whitener(whitener, matrix)
    return whitener.T @ whitener


@kernel
def principal_axes(scatter: Array) -> tuple[Vector3, Array]:
    """A symmetric 3x3 matrix's eigenvalues, and its eigenvectors as columns, by Jacobi's rotations."""
    axes = np.eye(3)
    for step in range(15):  # Five sweeps reach rounding.
        i, j, turn = step % 3, (step + 1) % 3, np.eye(3)
        spread = scatter[i, i] - scatter[j, j]
        angle = np.arctan2(2 * scatter[i, j] * np.copysign(1.0, spread), abs(spread)) / 2
        turn[i, i] = turn[j, j] = np.cos(angle)
        turn[j, i], turn[i, j] = np.sin(angle), -np.sin(angle)
        scatter, axes = turn.T @ scatter @ turn, axes @ turn
    return (scatter[0, 0], scatter[1, 1], scatter[2, 2]), axes


@kernel
def vector(values: Array) -> Vector3:
    """The first three."""
    return values[0], values[1], values[2]


@kernel
def dot(a: Vector3, b: Vector3) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel
def cross(a: Vector3, b: Vector3) -> Vector3:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@kernel
def blend(s: float, a: Vector3, t: float, b: Vector3) -> Vector3:
    """`s * a + t * b`."""
    return s * a[0] + t * b[0], s * a[1] + t * b[1], s * a[2] + t * b[2]


@kernel
def unit(a: Vector3) -> Vector3:
    scale = 1.0 / np.sqrt(dot(a, a))
    return scale * a[0], scale * a[1], scale * a[2]


@kernel
def rotate(T: Array, a: Vector3) -> Vector3:
    """Apply the upper left 3x3 block of `T`."""
    return (
        T[0, 0] * a[0] + T[0, 1] * a[1] + T[0, 2] * a[2],
        T[1, 0] * a[0] + T[1, 1] * a[1] + T[1, 2] * a[2],
        T[2, 0] * a[0] + T[2, 1] * a[1] + T[2, 2] * a[2],
    )


@kernel
def translation(T: Array) -> Vector3:
    return T[0, 3], T[1, 3], T[2, 3]

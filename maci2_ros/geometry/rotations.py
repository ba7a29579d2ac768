"""Rotations as 3x3 matrices and rigid transforms as 4x4 matrices. Quaternions are Hamilton's."""

import numpy as np

from maci2_ros.base.numerics import Array, Matrix, Vector
from maci2_ros.compiled.kernels import exported, kernel


@exported
def hat(v: Vector) -> Array:
    """The matrix of the cross product with `v`."""
    matrix = np.zeros((3, 3))
    matrix[0, 1], matrix[0, 2], matrix[1, 2] = -v[2], v[1], -v[0]
    matrix[1, 0], matrix[2, 0], matrix[2, 1] = v[2], -v[1], v[0]
    return matrix


@kernel
def _series(v: Array, first: float, second: float) -> Array:
    """`I + first * hat(v) + second * hat(v) @ hat(v)`."""
    matrix = hat(v)
    diagonal = 1.0 - second * (v[0] * v[0] + v[1] * v[1] + v[2] * v[2])
    for i in range(3):
        for j in range(3):
            matrix[i, j] = first * matrix[i, j] + second * v[i] * v[j]
        matrix[i, i] += diagonal
    return matrix


@kernel
def _angle(v: Array) -> float:
    """The norm, kept just large enough that the ratios below stay at their limits."""
    return max(np.sqrt(v[0] * v[0] + v[1] * v[1] + v[2] * v[2]), 1e-9)


@exported
def exp(v: Vector) -> Array:
    """The rotation about `v` by its length in radians."""
    angle = _angle(v)
    return _series(v, np.sin(angle) / angle, 2.0 * (np.sin(angle / 2) / angle) ** 2)


@kernel
def right_jacobian(v: Array) -> Array:
    """J with `exp(v + d) = exp(v) @ exp(J @ d)` for small d."""
    angle = _angle(v)
    return _series(v, -2.0 * (np.sin(angle / 2) / angle) ** 2, (angle - np.sin(angle)) / angle**3)


@kernel
def right_jacobian_inverse(v: Array) -> Array:
    angle = _angle(v)
    return _series(v, 0.5, (1.0 - 0.5 * angle / np.tan(angle / 2)) / angle**2)


@exported
def to_xyzw(R: Matrix) -> Array:
    """The unit quaternion with w >= 0."""
    xyzw = np.empty(4)
    trace = R[0, 0] + R[1, 1] + R[2, 2]
    i = 0 if R[0, 0] >= max(R[1, 1], R[2, 2]) else 1 if R[1, 1] >= R[2, 2] else 2
    if trace >= R[i, i]:
        xyzw[0], xyzw[1], xyzw[2] = R[2, 1] - R[1, 2], R[0, 2] - R[2, 0], R[1, 0] - R[0, 1]
        xyzw[3] = 1.0 + trace
    else:  # Near half a turn, w is too small to build on.
        j, k = (i + 1) % 3, (i + 2) % 3
        xyzw[i], xyzw[j], xyzw[k] = 1.0 + 2 * R[i, i] - trace, R[i, j] + R[j, i], R[i, k] + R[k, i]
        xyzw[3] = R[k, j] - R[j, k]
    norm = np.copysign(np.sqrt(xyzw[0] ** 2 + xyzw[1] ** 2 + xyzw[2] ** 2 + xyzw[3] ** 2), xyzw[3])
    for i in range(4):
        xyzw[i] /= norm
    return xyzw


@exported
def from_xyzw(xyzw: Vector) -> Array:
    """The rotation of a unit quaternion."""
    return _series(xyzw[:3], 2.0 * xyzw[3], 2.0)


@exported
def log(R: Matrix) -> Array:
    """The rotation vector, of length at most pi."""
    xyzw = to_xyzw(R)
    sine = _angle(xyzw)
    return xyzw[:3] * (2.0 * np.arctan2(sine, xyzw[3]) / sine)


def angle_between(a: Array, b: Array) -> float:
    """The angle between two vectors, in radians."""
    return float(np.arctan2(np.linalg.norm(hat(a) @ b), a @ b))


def level(up_in_body: Array) -> Array:
    """`R_world_body`: the smallest rotation that takes `up_in_body` to the world's z axis."""
    x, y, z = up_in_body
    horizontal = np.hypot(x, y)
    axis = np.array([y, -x, 0.0]) / horizontal if horizontal > 0 else np.array([1.0, 0.0, 0.0])
    return exp(axis * np.arctan2(horizontal, z))


def transform(R: Array, t: Array) -> Array:
    """The 4x4 matrix that maps x to `R @ x + t`. Leading axes are kept."""
    T = np.zeros((*R.shape[:-2], 4, 4))
    T[..., :3, :3], T[..., :3, 3], T[..., 3, 3] = R, t, 1.0
    return T


@exported
def invert(T: Matrix) -> Array:
    """The inverse of a rigid transform."""
    inverse = np.eye(4)
    for i in range(3):
        for j in range(3):
            inverse[i, j] = T[j, i]
            inverse[i, 3] -= T[j, i] * T[j, 3]
    return inverse

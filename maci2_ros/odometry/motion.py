"""The result at one IMU sample."""

from typing import NamedTuple

import numpy as np

from maci2_ros.base.errors import InputError
from maci2_ros.base.numerics import (
    NS_PER_S,
    Array,
    Matrix,
    Vector,
    blend,
    cross,
    put,
    put_vector,
    rotate,
    translation,
    vector,
)
from maci2_ros.compiled.arguments import InPlace
from maci2_ros.compiled.kernels import exported
from maci2_ros.geometry.rotations import from_xyzw, hat, to_xyzw

_POSE, _TWIST, _BETWEEN, NUMBERS = 0, 43, 85, 121
MESSAGE = slice(_POSE, _BETWEEN)
"""Of an `Odometry`'s numbers: all that nav_msgs/Odometry has, in its order."""
_BLOCKS = np.arange(36).reshape(6, 6)
_COVARIANCE = np.block(
    [[_POSE + 7 + _BLOCKS, _BETWEEN + _BLOCKS], [_BETWEEN + _BLOCKS.T, _TWIST + 6 + _BLOCKS]]
)


class Odometry(NamedTuple):
    """A body's pose and twist, as nav_msgs/Odometry has them. The body is the IMU, unless it was changed."""

    stamp_ns: int
    """On the IMU's clock."""
    numbers: Array
    """What the properties read. One array is quick to fill and to send."""

    @classmethod
    def of(cls, stamp_ns: int, pose: Array, twist: Array, covariance: Array) -> "Odometry":
        """From a 4x4 pose, (6,) velocity and angular velocity, and their 12x12 covariance."""
        numbers = np.empty(NUMBERS)
        fill(numbers, pose[:3, 3], pose[:3, :3], twist[:3], twist[3:], covariance)
        return cls(stamp_ns, numbers)

    @property
    def position(self) -> Array:
        """In the world, m."""
        return self.numbers[:3]

    @property
    def orientation(self) -> Array:
        """Body to world, xyzw."""
        return self.numbers[3:7]

    @property
    def velocity(self) -> Array:
        """In the body's frame, m/s."""
        return self.numbers[_TWIST : _TWIST + 3]

    @property
    def angular_velocity(self) -> Array:
        """In the body's frame, rad/s."""
        return self.numbers[_TWIST + 3 : _TWIST + 6]

    @property
    def covariance(self) -> Array:
        """12x12, of those four. The orientation's error is about the world's axes: `exp(error) @ R`."""
        return self.numbers[_COVARIANCE]

    def of_base(self, T_base_imu: Array) -> "Odometry":
        """That of a rigid body which carries the IMU at this 4x4 pose."""
        if np.shape(T_base_imu) != (4, 4):
            raise InputError(f"T_base_imu must be a 4x4 matrix, not one of shape {np.shape(T_base_imu)}")
        numbers = self.numbers.copy()
        _move_to_base(numbers, T_base_imu)
        return Odometry(self.stamp_ns, numbers)

    def to_tum(self) -> str:
        """`t x y z qx qy qz qw`."""
        seconds, nanoseconds = divmod(abs(self.stamp_ns), NS_PER_S)
        pose = " ".join(f"{value:.9f}" for value in self.numbers[:7].tolist())
        return f"{'-' * (self.stamp_ns < 0)}{seconds}.{nanoseconds:09d} {pose}"


@exported
def fill(
    numbers: InPlace[Vector], position: Vector, R: Matrix, velocity: Vector, rate: Vector, covariance: Matrix
) -> None:
    put_vector(numbers, _POSE, position)
    put_vector(numbers, _POSE + 3, to_xyzw(R))
    put_vector(numbers, _TWIST, velocity)
    put_vector(numbers, _TWIST + 3, rate)
    for i in range(12):
        for j in range(12):
            numbers[_COVARIANCE[i, j]] = covariance[min(i, j), max(i, j)]


@exported
def _move_to_base(numbers: InPlace[Vector], T_base_imu: Matrix) -> None:
    R_base_imu, lever = np.zeros((3, 3)), translation(T_base_imu)
    put(R_base_imu, 0, 0, T_base_imu[:3, :3], 1.0)
    R_world_base = from_xyzw(numbers[3:7]) @ R_base_imu.T
    reach, rate = rotate(R_world_base, lever), rotate(R_base_imu, vector(numbers[_TWIST + 3 :]))
    position = blend(1.0, vector(numbers), -1.0, reach)
    velocity = blend(1.0, rotate(R_base_imu, vector(numbers[_TWIST:])), 1.0, cross(lever, rate))
    jacobian, covariance = np.zeros((12, 12)), np.empty((12, 12))
    put(jacobian, 0, 0, np.eye(6), 1.0)
    put(jacobian, 0, 3, hat(np.array(reach)), 1.0)
    put(jacobian, 6, 6, R_base_imu, 1.0)
    put(jacobian, 6, 9, hat(np.array(lever)) @ R_base_imu, 1.0)
    put(jacobian, 9, 9, R_base_imu, 1.0)
    for i in range(12):
        for j in range(12):
            covariance[i, j] = numbers[_COVARIANCE[i, j]]
    fill(
        numbers,
        np.array(position),
        R_world_base,
        np.array(velocity),
        np.array(rate),
        jacobian @ covariance @ jacobian.T,
    )

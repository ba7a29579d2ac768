"""The result at one IMU sample."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from maci2_ros.base.numerics import NS_PER_S, Array, kernel, put
from maci2_ros.geometry.rotations import from_xyzw, hat, to_xyzw


@dataclass(frozen=True, eq=False)
class Odometry:
    """A body's pose and twist, as nav_msgs/Odometry has them. The body is the IMU, unless it was changed."""

    stamp_ns: int
    """On the IMU's clock."""
    position: Array
    """In the world, m."""
    orientation: Array
    """Body to world, xyzw."""
    velocity: Array
    """In the body's frame, m/s."""
    angular_velocity: Array
    """In the body's frame, rad/s."""
    covariance: Array
    """12x12, of those four. The orientation's error is about the world's axes: `R_true = exp(error) @ R`."""

    def of_base(self, T_base_imu: Array) -> Self:
        """That of a rigid body which carries the IMU at this 4x4 pose."""
        own = self.position, self.orientation, self.velocity, self.angular_velocity, self.covariance
        return type(self)(self.stamp_ns, *_of_base(own, np.ascontiguousarray(T_base_imu, float)))

    def to_tum(self) -> str:
        """`t x y z qx qy qz qw`."""
        seconds, nanoseconds = divmod(abs(self.stamp_ns), NS_PER_S)
        numbers = " ".join(f"{value:.9f}" for value in (*self.position, *self.orientation))
        return f"{'-' * (self.stamp_ns < 0)}{seconds}.{nanoseconds:09d} {numbers}"


@kernel
def _of_base(
    imu: tuple[Array, Array, Array, Array, Array], T_base_imu: Array
) -> tuple[Array, Array, Array, Array, Array]:
    position, orientation, velocity, rate, covariance = imu
    R_base_imu, lever = T_base_imu[:3, :3].copy(), T_base_imu[:3, 3].copy()
    R_world_base = from_xyzw(orientation) @ R_base_imu.T
    reach, sweep = R_world_base @ lever, hat(lever) @ R_base_imu
    jacobian = np.zeros((12, 12))
    put(jacobian, 0, 0, np.eye(6), 1.0)
    put(jacobian, 0, 3, hat(reach), 1.0)
    put(jacobian, 6, 6, R_base_imu, 1.0)
    put(jacobian, 6, 9, sweep, 1.0)
    put(jacobian, 9, 9, R_base_imu, 1.0)
    twist = R_base_imu @ velocity + sweep @ rate, R_base_imu @ rate
    return position - reach, to_xyzw(R_world_base), twist[0], twist[1], jacobian @ covariance @ jacobian.T

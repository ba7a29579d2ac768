"""The product's result."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from maci2_ros.base.numerics import Array
from maci2_ros.estimator.layout import ROTATION, VELOCITY


@dataclass(frozen=True, eq=False)
class State:
    """The IMU's state at one keyframe. It holds only at its stamp."""

    stamp_ns: int
    """On the IMU's clock."""
    epoch: int
    """Rises whenever the world frame restarts."""
    gravity: Array
    """In the IMU frame, m/s², pointing down."""
    velocity: Array
    """Of the IMU, in the IMU frame, m/s."""
    orientation: Array
    """IMU to world, xyzw."""
    position: Array
    """Of the IMU in the world, m."""
    gyro_bias: Array
    """To subtract from the raw samples, rad/s."""
    accel_bias: Array
    """To subtract from the raw samples, m/s²."""
    T_imu_cam: Array
    """4x4, of the left camera."""
    time_offset: float
    """`t_imu = t_cam + time_offset`, in seconds."""
    covariance: Array
    """22x22, in the order and frames that InitState.msg gives."""
    angular_velocity: Array
    """In the IMU frame, bias removed, rad/s: one sample."""
    angular_velocity_variance: Array
    """(3,)."""
    imu_rate: float
    """In Hz."""
    keyframe_stamps_ns: Array
    """(N,): the window's keyframes, on the IMU's clock. The last is `stamp_ns`."""
    keyframe_positions: Array
    """(N, 3)."""
    keyframe_velocities: Array
    """(N, 3): each in the IMU frame at its own time."""
    keyframe_orientations: Array
    """(N, 3): IMU to world, as rotation vectors."""
    imu_intrinsics: Array = field(default_factory=lambda: np.eye(6))
    """6x6, given and estimated together: `corrected = imu_intrinsics @ (sample - bias)`."""
    baseline_scale: float = 1.0
    """The true stereo baseline over the given one."""

    @property
    def gravity_sigma_deg(self) -> float:
        """The expected RMS error of gravity's direction."""
        return float(np.degrees(np.sqrt(self.covariance.diagonal()[ROTATION : ROTATION + 2].sum())))

    @property
    def velocity_sigma(self) -> float:
        """The expected RMS error of the velocity vector, in m/s."""
        return float(np.sqrt(self.covariance.diagonal()[VELOCITY : VELOCITY + 3].sum()))

    def to_json(self) -> dict[str, Any]:
        """The line that `maci2 run --json` prints."""
        keys = (
            "stamp_ns", "gravity", "velocity", "orientation", "position", "epoch", "gyro_bias",
            "accel_bias", "T_imu_cam", "time_offset", "gravity_sigma_deg", "velocity_sigma",
        )  # fmt: skip
        return {key: np.asarray(getattr(self, key)).tolist() for key in keys}

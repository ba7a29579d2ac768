"""The sensors and how they are mounted."""

from dataclasses import dataclass, field

import numpy as np

from maci2_ros.base.numerics import Array
from maci2_ros.geometry.camera import Camera


@dataclass(frozen=True, eq=False)
class Stereo:
    """Two cameras. `T_right_left` (4x4) maps points from the left camera's frame to the right's."""

    left: Camera
    right: Camera
    T_right_left: Array

    @property
    def baseline(self) -> float:
        """The distance between the cameras, in metres."""
        return float(np.linalg.norm(self.T_right_left[:3, 3]))

    def halved(self) -> "Stereo":
        return Stereo(self.left.halved(), self.right.halved(), self.T_right_left)


@dataclass(frozen=True)
class ImuNoise:
    """Continuous-time noise densities as Kalibr states them. The defaults suit a MEMS IMU."""

    gyroscope_noise_density: float = 2e-4  # rad/s/√Hz
    accelerometer_noise_density: float = 2e-3  # m/s²/√Hz
    gyroscope_random_walk: float = 2e-5  # rad/s²/√Hz
    accelerometer_random_walk: float = 3e-3  # m/s³/√Hz


@dataclass(frozen=True, eq=False)
class Rig:
    """`T_imu_cam` (4x4) is of the left camera. In seconds, `t_imu = t_cam + time_offset`."""

    stereo: Stereo
    T_imu_cam: Array
    time_offset: float = 0.0
    imu_noise: ImuNoise = field(default_factory=ImuNoise)
    accel_bias: Array | None = None
    """(2, 3): the raw accelerometer's bias and its sigma, as a calibration found them."""

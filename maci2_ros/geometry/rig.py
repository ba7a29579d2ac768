"""The sensors and how they are mounted."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from maci2_ros.base.numerics import Array
from maci2_ros.geometry.camera import Camera


def _sigmas(metres: float, degrees: float, seconds: float) -> Array:
    sigmas = np.array([metres] * 3 + [np.radians(degrees)] * 3 + [seconds])
    sigmas.flags.writeable = False
    return sigmas


# How far a camera-IMU calibration is trusted, by its source, in the order of `Rig.calibration_covariance`.
TARGET_SIGMAS = _sigmas(0.004, 0.15, 5e-4)
"""Measured with a target, as Kalibr does."""
DRIVER_SIGMAS = _sigmas(0.01, 1.0, 0.01)
"""A driver's transform, from the housing's drawings."""
GUESS_SIGMAS = _sigmas(0.05, 5.0, 0.01)
"""A rough guess, by ruler and eye."""


def with_unknown_offset(sigmas: Array) -> Array:
    """For a calibration whose time offset nobody has measured."""
    return np.append(sigmas[:6], max(sigmas[6], DRIVER_SIGMAS[6]))


@dataclass(frozen=True, eq=False)
class Stereo:
    """Two cameras. `T_right_left` (4x4) maps points from the left camera's frame to the right's."""

    left: Camera
    right: Camera
    T_right_left: Array

    @staticmethod
    def single(camera: Camera) -> "Stereo":
        """One camera is a pair with no baseline."""
        return Stereo(camera, camera, np.eye(4))

    @property
    def mono(self) -> bool:
        return not self.baseline

    @cached_property
    def baseline(self) -> float:
        """The distance between the cameras, in metres."""
        return float(np.linalg.norm(self.T_right_left[:3, 3]))

    def scaled(self, factor: float) -> "Stereo":
        """With a baseline that is longer by `factor`."""
        T_right_left = self.T_right_left.copy()
        T_right_left[:3, 3] *= factor
        return Stereo(self.left, self.right, T_right_left)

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
    calibration_covariance: Array = field(default_factory=lambda: np.diag(TARGET_SIGMAS**2))
    """7x7: `T_imu_cam`'s translation in the IMU frame (m), its rotation, perturbed on the left and so
    about the IMU's axes (rad), and `time_offset` (s)."""
    imu_intrinsics: Array = field(default_factory=lambda: np.eye(6))
    """6x6: `corrected = imu_intrinsics @ sample`, for a (gyro, accelerometer) sample in SI units and
    the IMU frame's axes. The upper right block removes the gyro's g-sensitivity."""

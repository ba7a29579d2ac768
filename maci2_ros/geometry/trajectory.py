"""Recorded poses, and smooth motion that can be sampled at any time."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.interpolate import BSpline, make_interp_spline
from scipy.spatial.transform import Rotation

from maci2_ros.base.numerics import NS_PER_S, Array
from maci2_ros.geometry.rotations import transform
from maci2_ros.geometry.splines import SplineBasis, smooth

GRAVITY = 9.81


@dataclass(frozen=True, eq=False)
class Poses:
    """N poses of the IMU in a world frame, with what else the ground truth holds."""

    stamps_ns: Array
    positions: Array
    xyzw: Array
    velocities: Array | None = None
    """(N, 3), in the world frame."""
    biases: Array | None = None
    """(N, 6): gyro, then accelerometer."""

    def __getitem__(self, which: Array | slice) -> "Poses":
        columns: dict[str, Any] = {k: None if rows is None else rows[which] for k, rows in vars(self).items()}
        return Poses(**columns)

    @property
    def times(self) -> Array:
        """Seconds from the first pose."""
        return (self.stamps_ns - self.stamps_ns[0]) / NS_PER_S

    def moved_to(self, T_body_imu: Array) -> "Poses":
        """For poses that are of some other body: those of the IMU on it."""
        rotations = Rotation.from_quat(self.xyzw)
        xyzw = (rotations * Rotation.from_matrix(T_body_imu[:3, :3])).as_quat()
        return replace(self, positions=self.positions + rotations.apply(T_body_imu[:3, 3]), xyzw=xyzw)


@dataclass(frozen=True, eq=False)
class Trajectory:
    """The IMU's motion in the world. Times are seconds from `start_ns`, from 0 to `duration`."""

    start_ns: int
    duration: float
    position: BSpline
    xyzw: BSpline

    def seconds(self, stamps_ns: Array | int) -> Array:
        return (np.asarray(stamps_ns) - self.start_ns) / NS_PER_S

    def rotation(self, times: Array | float) -> Rotation:
        return Rotation.from_quat(self.xyzw(times))

    def pose(self, times: Array | float) -> Array:
        """`T_world_imu`, 4x4 for each time."""
        return transform(self.rotation(times).as_matrix(), self.position(times))

    def velocity(self, times: Array | float) -> Array:
        """In the world frame."""
        return np.asarray(self.position(times, 1))

    def imu(self, times: Array) -> Array:
        """(N, 6): the angular rate and specific force that a perfect IMU reads, if z is up."""
        step = 1e-4
        rate = (self.rotation(times - step).inv() * self.rotation(times + step)).as_rotvec() / (2 * step)
        return np.hstack(
            [rate, self.rotation(times).inv().apply(self.position(times, 2) + np.array([0, 0, GRAVITY]))]
        )

    def sample(self, stamps_ns: Array) -> Poses:
        times = self.seconds(stamps_ns)
        return Poses(stamps_ns, self.position(times), self.rotation(times).as_quat(), self.velocity(times))


def continuous(xyzw: Array) -> Array:
    """With signs chosen so that each quaternion is near the one before."""
    flips = np.cumprod(np.where(np.sum(xyzw[1:] * xyzw[:-1], axis=1) < 0, -1.0, 1.0))
    return xyzw * np.append(1.0, flips)[:, None]


def smooth_poses(poses: Poses, cutoff_hz: float) -> Trajectory:
    """For poses that come without an IMU. Motion above `cutoff_hz` is taken for noise."""
    times, time_constant = poses.times, 1 / (2 * np.pi * cutoff_hz)
    basis = SplineBasis(0.0, times[-1], min(time_constant, 0.05))
    position = smooth(basis, times, poses.positions, time_constant, 3)
    xyzw = smooth(basis, times, continuous(poses.xyzw), time_constant, 3)
    return Trajectory(int(poses.stamps_ns[0]), float(times[-1]), position, xyzw)


def interpolate(poses: Poses) -> Trajectory:
    """For poses that are smooth already."""
    position, xyzw = (
        make_interp_spline(poses.times, values, k=3) for values in (poses.positions, continuous(poses.xyzw))
    )
    return Trajectory(int(poses.stamps_ns[0]), float(poses.times[-1]), position, xyzw)

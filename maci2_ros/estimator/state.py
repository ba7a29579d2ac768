"""The product's result."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from maci2_ros.base.numerics import NS_PER_S, Array
from maci2_ros.estimator.handoff import fix_of
from maci2_ros.estimator.rivals import mixture_covariance
from maci2_ros.estimator.scale import with_true_scale_error
from maci2_ros.estimator.smoother.factors import baseline_scale
from maci2_ros.estimator.smoother.fixed_lag import Smoother, mounting_sigma
from maci2_ros.estimator.smoother.layout import (
    ACCEL_BIAS,
    BIASES,
    GAINS,
    GYRO_BIAS,
    KEYFRAME,
    NEWEST,
    ROTATION,
    SHARED,
    TIME_SHIFT,
    VELOCITY,
    gain,
    inverse_gain,
    pose,
    retract,
    rotation,
)
from maci2_ros.estimator.smoother.solver import ACCEL, VISION
from maci2_ros.geometry.relative_pose import TURNING_ERRORS
from maci2_ros.geometry.rig import Rig
from maci2_ros.geometry.rotations import to_xyzw
from maci2_ros.inertial.preintegration import Signal
from maci2_ros.odometry.fix import Fix

CALIBRATION = slice(KEYFRAME, KEYFRAME + SHARED)
"""Of a state's covariance: the lever arm, the mounting's rotation and the time offset."""
_PUPIL_SIGMA = (
    0.0025  # Metres: a lens's centre, as the images show it, moves with the part of the view in use.
)
_TURNING = KEYFRAME + SHARED + np.array(TURNING_ERRORS)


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
    """To subtract from the raw samples, m/s². It includes what the gain's error makes of gravity."""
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
    imu_intrinsics: Array
    """6x6, given and estimated together: `truth = imu_intrinsics @ (sample - offset)`."""
    accel_offset: Array
    """(2, 3): the accelerometer's part of that offset, and its sigma."""
    baseline_scale: float
    """The true stereo baseline over the given one. With one camera, the poses' unit in metres."""
    fix: Fix
    """The same keyframe, for the odometry to start from."""

    @property
    def gravity_sigma_deg(self) -> float:
        """The expected RMS error of gravity's direction."""
        return float(np.degrees(np.sqrt(self.covariance.diagonal()[ROTATION : ROTATION + 2].sum())))

    @property
    def velocity_sigma(self) -> float:
        """The expected RMS error of the velocity vector, in m/s."""
        return float(np.sqrt(self.covariance.diagonal()[VELOCITY : VELOCITY + 3].sum()))

    @property
    def mounting_sigma(self) -> float:
        """The expected RMS error of `T_imu_cam`'s rotation, in radians."""
        return mounting_sigma(self.covariance)

    def to_json(self) -> dict[str, Any]:
        """The line that `maci2 run --json` prints."""
        keys = (
            "stamp_ns", "gravity", "velocity", "orientation", "position", "epoch", "gyro_bias",
            "accel_bias", "T_imu_cam", "time_offset", "gravity_sigma_deg", "velocity_sigma", "covariance",
        )  # fmt: skip
        return {key: np.asarray(getattr(self, key)).tolist() for key in keys}


def state_of(
    smoothers: list[Smoother], signal: Signal, rig: Rig, epoch: int, gravity: float, learned: bool = False
) -> State:
    """The first smoother's newest keyframe. `signal` is the last interval's, and `rig` is the given one.

    `learned` is whether the learned IMU model made the signal.
    """
    smoother = smoothers[0]
    keyframes, own, offset_ns = smoother.keyframes, smoother.rig, round(rig.time_offset * NS_PER_S)
    newest, R_world_imu, gains = keyframes[-1], rotation(keyframes[-1]), gain(own)
    solved, mixed = smoother.solution.covariance, mixture_covariance(smoothers)
    if smoother.prior.mono:
        mixed = with_true_scale_error(
            mixed, own[SHARED], smoother.solution.redundancy[:, [ACCEL, VISION]].sum()
        )

    # The mounting must go with the given intrinsics, so it takes over the lens errors that mimic a rotation.
    lenses = np.linalg.solve(solved[_TURNING[:, None], _TURNING], own[_TURNING - KEYFRAME])
    change = np.zeros(NEWEST)
    change[CALIBRATION] = -solved[CALIBRATION, _TURNING] @ lenses
    calibration = retract(own, change[KEYFRAME:])

    # A program that knows only of biases must find gravity right.
    force, published = gravity * R_world_imu[2], np.eye(KEYFRAME + SHARED, NEWEST)
    published[np.arange(ACCEL_BIAS, KEYFRAME)[:, None], KEYFRAME + GAINS[3:]] = force
    bias = newest[BIASES] + signal.correction
    bias[3:] += gains[3:, 3:] @ force - force
    covariance = published @ (mixed + np.outer(change, change)) @ published.T

    covariance[CALIBRATION, CALIBRATION][:ROTATION, :ROTATION] += _PUPIL_SIGMA**2 * np.eye(3)

    rate = float((len(signal.times) - 1) / (np.ptp(signal.times) or 1.0))
    correct = inverse_gain(own)
    rate_variance = signal.noise[-1, :3] * smoother.noise.scales[0] * rate
    given = rig.imu_intrinsics[3:, 3:]
    by_model = (signal.raw @ rig.imu_intrinsics.T - signal.corrected)[:, 3:].mean(axis=0)
    offset = np.linalg.solve(given, newest[ACCEL_BIAS:] + by_model)
    return State(
        stamp_ns=smoother.stamps_ns[-1] + offset_ns,
        epoch=epoch,
        gravity=-force,
        velocity=newest[VELOCITY:GYRO_BIAS].copy(),
        orientation=to_xyzw(R_world_imu),
        position=newest[:ROTATION].copy(),
        gyro_bias=bias[:3],
        accel_bias=bias[3:],
        T_imu_cam=pose(calibration),
        time_offset=rig.time_offset + float(calibration[TIME_SHIFT]),
        covariance=(covariance + covariance.T) / 2,
        angular_velocity=(correct @ (signal.corrected[-1] - newest[BIASES]))[:3],
        angular_velocity_variance=covariance.diagonal()[GYRO_BIAS:ACCEL_BIAS] + rate_variance,
        imu_rate=rate,
        keyframe_stamps_ns=np.array(smoother.stamps_ns) + offset_ns,
        keyframe_positions=keyframes[:, :ROTATION].copy(),
        keyframe_velocities=keyframes[:, VELOCITY:GYRO_BIAS].copy(),
        keyframe_orientations=keyframes[:, ROTATION:VELOCITY].copy(),
        imu_intrinsics=correct @ rig.imu_intrinsics,
        accel_offset=np.array([offset, np.sqrt(mixed.diagonal()[ACCEL_BIAS:KEYFRAME])]),
        baseline_scale=float(baseline_scale(own)),
        fix=fix_of(smoother, mixed, smoother.stamps_ns[-1] + offset_ns, epoch, learned),
    )

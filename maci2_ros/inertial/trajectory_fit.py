"""A smooth trajectory through ground-truth poses, with the recorded IMU filling in between.

Below about 1 Hz it follows the poses, and keeps their world frame. Above, and across gaps, it
follows the IMU.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.interpolate import BSpline
from scipy.ndimage import median_filter, uniform_filter1d
from scipy.sparse.linalg import splu
from scipy.spatial.transform import Rotation

from maci2_ros.base.errors import InputError
from maci2_ros.base.numerics import NS_PER_S, Array, Matrix, Vector, put_vector
from maci2_ros.compiled.kernels import exported
from maci2_ros.geometry.rotations import exp, to_xyzw
from maci2_ros.geometry.splines import SplineBasis, robust_weights, smooth
from maci2_ros.geometry.trajectory import GRAVITY, Poses, Trajectory, continuous
from maci2_ros.inertial.samples import ImuSamples

_MIN_JUMP = 0.015  # Metres.
_ORIENTATION_TIME_CONSTANT = 0.4
_POSE_PERIOD = 0.05  # Poses closer than this are not independent.
_MIN_POSITION_SIGMA, _LAG_SIGMA = 1.5e-3, 0.01
_ACCEL_DENSITY, _VIBRATION_SHARE = 0.004, 0.3
_ACCEL_WALK, _ACCEL_BIAS_SIGMA = 3e-3, 0.5


@dataclass(frozen=True, eq=False)
class Fit:
    trajectory: Trajectory
    gravity: Array
    """In the poses' world frame, as the accelerometer has it."""
    gyro_bias: Array
    accel_bias: Array
    """The mean over the recording."""
    jumps_ns: Array
    """Where the positions stepped. The steps are taken out of the trajectory."""


def fit_trajectory(poses: Poses, imu: ImuSamples) -> Fit:
    poses = poses[(poses.stamps_ns >= imu.stamps_ns[0]) & (poses.stamps_ns <= imu.stamps_ns[-1])]
    if len(poses.stamps_ns) < 20 or poses.times[-1] < 1.0:
        raise InputError("the ground truth and the IMU share less than a second: are they on one clock?")
    start_ns, times = int(poses.stamps_ns[0]), poses.times
    imu = imu[
        (imu.stamps_ns >= start_ns)
        & (imu.stamps_ns <= poses.stamps_ns[-1])
        & np.isfinite(imu.values).all(axis=1)
    ]
    imu_times = (imu.stamps_ns - start_ns) / NS_PER_S
    xyzw, gyro_bias = _fit_orientation(times, Rotation.from_quat(poses.xyzw), imu_times, imu.values[:, :3])
    steps = position_jumps(poses)
    positions = poses.positions - np.cumsum(steps, axis=0)
    position, gravity, accel_bias = _fit_position(
        times, positions, imu_times, Rotation.from_quat(xyzw(imu_times)), imu.values[:, 3:]
    )
    trajectory = Trajectory(start_ns, float(times[-1]), position, xyzw)
    return Fit(trajectory, gravity, gyro_bias, accel_bias, poses.stamps_ns[steps.any(axis=1)])


def position_jumps(poses: Poses) -> Array:
    """(N, 3): the step that each position takes beyond the motion around it; zero where none."""
    periods, moves = np.diff(poses.times)[:, None], np.diff(poses.positions, axis=0)
    steps = moves - periods * median_filter(moves / np.maximum(periods, 1e-9), (9, 1), mode="reflect")
    sizes = np.linalg.norm(steps, axis=1)
    jumped = (sizes > max(_MIN_JUMP, 8 * np.quantile(sizes, 0.95))) & (
        periods[:, 0] < 1.5 * np.median(periods)
    )
    return np.vstack([np.zeros(3), steps * jumped[:, None]])


@exported
def _integrate_gyro(times: Vector, rates: Matrix) -> Array:
    xyzw, R = np.zeros((len(times), 4)), np.eye(3)
    xyzw[0, 3] = 1.0
    for k in range(1, len(times)):
        R = R @ exp((rates[k - 1] + rates[k]) * ((times[k] - times[k - 1]) / 2))
        put_vector(xyzw[k], 0, to_xyzw(R))
    return xyzw


def _fit_orientation(
    times: Array, rotations: Rotation, imu_times: Array, rates: Array
) -> tuple[BSpline, Array]:
    """The gyro's own attitude, times the slowly changing rotation that takes it to the poses'."""
    basis, bias = SplineBasis(0.0, times[-1], 0.02), np.zeros(3)
    lag = max(1, round(0.25 / np.median(np.diff(times))))
    for last in (False, False, True):
        attitude = smooth(basis, imu_times, continuous(_integrate_gyro(imu_times, rates - bias)), 0.003, 2)
        felt = Rotation.from_quat(attitude(times))
        if not last:
            drift = (rotations[:-lag].inv() * rotations[lag:]).inv() * (felt[:-lag].inv() * felt[lag:])
            bias = bias + np.median(drift.as_rotvec() / (times[lag:] - times[:-lag])[:, None], axis=0)
    offsets = continuous((rotations * felt.inv()).as_quat())
    correction = smooth(SplineBasis(0.0, times[-1], 0.1), times, offsets, _ORIENTATION_TIME_CONSTANT, 1)
    fused = Rotation.from_quat(correction(imu_times)) * Rotation.from_quat(attitude(imu_times))
    return smooth(basis, imu_times, continuous(fused.as_quat()), 0.003, 2), bias


def _fit_position(
    times: Array, positions: Array, imu_times: Array, rotations: Rotation, forces: Array
) -> tuple[BSpline, Array, Array]:
    """Linear least squares for the position, a drifting accelerometer bias, and gravity."""
    path, drift = SplineBasis(0.0, times[-1], 0.04), SplineBasis(0.0, times[-1], 4.0)

    def per_axis(matrix: sparse.spmatrix) -> sparse.spmatrix:
        return sparse.kron(matrix, sparse.identity(3), format="csr")

    count = len(imu_times)
    turn = sparse.bsr_matrix((rotations.as_matrix(), np.arange(count), np.arange(count + 1)))
    period, shake = np.median(np.diff(imu_times)), np.square(np.diff(forces, 2, axis=0)).mean(axis=1) / 6
    vibration = uniform_filter1d(np.pad(shake, 1, "edge"), round(0.5 / period)) * period
    felt = sparse.diags(np.repeat(np.sqrt(period / (_ACCEL_DENSITY**2 + _VIBRATION_SHARE**2 * vibration)), 3))
    motion = sparse.bmat(
        [
            [
                felt @ per_axis(path.at(imu_times, 2)),
                felt @ turn @ per_axis(drift.at(imu_times)),
                -felt @ per_axis(np.ones((count, 1))),
            ],
            [None, per_axis(drift.roughness(1)) / _ACCEL_WALK, None],
            [None, per_axis(drift.at(times[:1])) / _ACCEL_BIAS_SIGMA, None],
            [per_axis(path.roughness(3)) * 1e-3, None, None],
        ],
        format="csr",
    )
    normal, gradient = motion.T @ motion, motion[: 3 * count].T @ (felt @ rotations.apply(forces).ravel())
    # A position tracker's clock may lag: by 7 ms in EuRoC's Machine Hall. The last unknown is that lag.
    normal, gradient = sparse.block_diag([normal, [[_LAG_SIGMA**-2]]]), np.append(gradient, 0.0)
    seen = per_axis(path.at(times))
    seen.resize(3 * len(times), normal.shape[0] - 1)
    seen = sparse.hstack(
        [seen, -smooth(path, times, positions, 0.05, 3)(times, 1).reshape(-1, 1)], format="csr"
    )
    share = min(np.median(np.diff(times)) / _POSE_PERIOD, 1.0)
    sigma = _MIN_POSITION_SIGMA
    weights = np.ones(len(times))
    for _ in range(3):
        weighted = seen.T @ sparse.diags(np.repeat(weights * share / sigma**2, 3))
        factor = splu((normal + weighted @ seen).tocsc(), "NATURAL", diag_pivot_thresh=0.0)
        solution = factor.solve(gradient + weighted @ positions.ravel())
        errors = (seen @ solution).reshape(-1, 3) - positions
        sigma = max(float(np.median(np.linalg.norm(errors, axis=1))), _MIN_POSITION_SIGMA)
        weights = robust_weights(errors, 3 * _MIN_POSITION_SIGMA)
    rows = solution[:-1].reshape(-1, 3)
    gravity = GRAVITY * rows[-1] / np.linalg.norm(rows[-1])
    return path.spline(rows[: path.size]), gravity, drift.spline(rows[path.size : -1])(imu_times).mean(axis=0)

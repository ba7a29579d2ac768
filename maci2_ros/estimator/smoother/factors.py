"""The two residuals that tie a keyframe to the next, with analytic Jacobians.

Both return one matrix: the Jacobian's columns (start keyframe, end keyframe, rig), then the
residual as the last column. docs/method.md derives them. The rig's columns are taken at the link's
`excited_*` fields, which are the motion without its noise; `excitation` fills them.
"""

from typing import Annotated

import numpy as np

from maci2_ros.base.numerics import Array, Matrix, Vector, put, put_vector
from maci2_ros.compiled.arguments import Layout
from maci2_ros.compiled.kernels import exported, kernel
from maci2_ros.estimator.smoother.layout import (
    GAINS,
    GYRO_BIAS,
    KEYFRAME,
    POSITION,
    RIG,
    ROTATION,
    SHARED,
    TIME_SHIFT,
    TURN_ON,
    VELOCITY,
    gain,
    rotation,
)
from maci2_ros.geometry.relative_pose import BASELINE_SIGMA, SHARED_ERRORS
from maci2_ros.geometry.rotations import exp, hat, log, right_jacobian, right_jacobian_inverse

COLUMNS = 2 * KEYFRAME + RIG
"""Of the Jacobian; the residual's column comes after."""

LINK = np.dtype(
    [
        ("start", float),  # Seconds, on the clock of the smoother's samples.
        ("duration", float),
        ("bias", float, 6),  # This and the gain's errors are those at which the deltas were integrated.
        ("gain", float, (6, 3)),
        ("delta_position", float, 3),
        ("delta_rotation", float, (3, 3)),
        ("delta_velocity", float, 3),
        ("bias_jacobian", float, (9, 6)),
        ("inertial_whitener", float, (KEYFRAME, KEYFRAME)),
        ("imu_variance", float, 2),  # Of the interval's mean rate and mean force, summed over the axes.
        ("seen", np.bool_),  # False where the IMU bridges the interval alone.
        ("camera_position", float, 3),
        ("camera_rotation", float, (3, 3)),
        ("match_covariance", float, (6, 6)),
        ("visual_whitener", float, (6, 6)),
        ("shared_jacobian", float, (6, SHARED_ERRORS)),
        ("matches", float, (SHARED_ERRORS + 1, SHARED_ERRORS + 1)),  # Their quadratic in the shared errors.
        ("excited_signal", float, 6),  # The IMU's mean rate and force.
        ("excited_motion", float, 6),  # The camera's translation and rotation vector.
        ("excited_change", np.bool_),  # Whether that motion changes, which alone shows the time shift.
        ("excited_unit", float),
        ("excited_shared", float, (6, SHARED_ERRORS)),
    ],
    align=True,
)
"""One interval's measurements. A whitener W has `W @ covariance @ W.T = I`."""
Link = Annotated[np.void, Layout(LINK, 0)]
Links = Annotated[Array, Layout(LINK, 1)]

BIAS_MEMORY_S = 300.0
"""A bias wanders, but not without bound: this is its correlation time, as in a MEMS IMU's Allan plot."""
SLIGHT_SHIFT_S = 0.01
"""Over less, the IMU's errors are nothing, and its signal is known even beyond its samples."""
_SHIFTED_TURN = 0.01  # Radians. Less over a time shift may be noise, and would seem to show the rig.


@kernel
def _put_residual(rows: Array, row: int, values: Array) -> None:
    for i in range(len(values)):
        rows[row + i, COLUMNS] = values[i]


@kernel
def inertial(start: Array, end: Array, rig: Array, link: np.void, gravity: float) -> Array:
    """Position, rotation and velocity against the preintegration, then the biases' change."""
    rows, dt = np.zeros((KEYFRAME, COLUMNS + 1)), link["duration"]
    R_start_world, R_world_end = rotation(start).T.copy(), rotation(end)
    R_start_end, identity = R_start_world @ R_world_end, np.eye(3)
    by_bias, signal, offset = link["bias_jacobian"], link["excited_signal"], start[GYRO_BIAS:] - link["bias"]
    for i in range(6):  # Over one interval, an error of gain acts as a bias does.
        for j in range(3):
            offset[i] += (rig[GAINS[i, j]] - link["gain"][i, j]) * signal[i // 3 * 3 + j]
    correction = by_bias @ offset
    start_velocity, end_velocity = start[VELOCITY:GYRO_BIAS], end[VELOCITY:GYRO_BIAS]

    travel = end[:3] - start[:3]
    travel[2] += 0.5 * gravity * dt * dt
    _put_residual(
        rows, POSITION, R_start_world @ travel - dt * start_velocity - link["delta_position"] - correction[:3]
    )
    put(rows, POSITION, POSITION, R_start_world, -1.0)
    put(rows, POSITION, ROTATION, R_start_world @ hat(travel), 1.0)
    put(rows, POSITION, VELOCITY, identity, -dt)
    put(rows, POSITION, GYRO_BIAS, by_bias[:3], -1.0)
    put(rows, POSITION, KEYFRAME + POSITION, R_start_world, 1.0)

    turn = (link["delta_rotation"] @ exp(correction[3:6])).T @ R_start_end
    angle = log(turn)
    inverse = right_jacobian_inverse(angle)
    _put_residual(rows, ROTATION, angle)
    by_end = inverse @ R_world_end.T
    put(rows, ROTATION, ROTATION, by_end, -1.0)
    put(rows, ROTATION, KEYFRAME + ROTATION, by_end, 1.0)
    put(rows, ROTATION, GYRO_BIAS, inverse @ turn.T @ right_jacobian(correction[3:6]) @ by_bias[3:6], -1.0)

    reached = R_world_end @ end_velocity
    put(rows, VELOCITY, KEYFRAME + ROTATION, R_start_world @ hat(reached), -1.0)
    reached[2] += gravity * dt
    _put_residual(
        rows, VELOCITY, R_start_world @ reached - start_velocity - link["delta_velocity"] - correction[6:]
    )
    put(rows, VELOCITY, ROTATION, R_start_world @ hat(reached), 1.0)
    put(rows, VELOCITY, VELOCITY, identity, -1.0)
    put(rows, VELOCITY, GYRO_BIAS, by_bias[6:], -1.0)
    put(rows, VELOCITY, KEYFRAME + VELOCITY, R_start_end, 1.0)

    kept = np.exp(-dt / BIAS_MEMORY_S)
    for i in range(6):
        row = GYRO_BIAS + i
        for j in range(3):
            for k in range(GYRO_BIAS):
                rows[k, 2 * KEYFRAME + GAINS[i, j]] += rows[k, row] * signal[i // 3 * 3 + j]
        rows[row, row], rows[row, KEYFRAME + row], rows[row, 2 * KEYFRAME + TURN_ON + i] = (
            -kept,
            1.0,
            kept - 1,
        )
        rows[row, COLUMNS] = end[row] - kept * start[row] - (1 - kept) * rig[TURN_ON + i]
    return rows


@exported
def predict(start: Vector, link: Link, gravity: float) -> Array:
    """The end keyframe to which the IMU leads."""
    dt, R_world_start = link["duration"], rotation(start)
    correction = link["bias_jacobian"] @ (start[GYRO_BIAS:] - link["bias"])
    R_start_end = link["delta_rotation"] @ exp(correction[3:6])
    fall, velocity = -gravity * dt * R_world_start[2], start[VELOCITY:GYRO_BIAS]
    travel = dt * (velocity + fall / 2) + link["delta_position"] + correction[:3]
    end = start.copy()
    put_vector(end, POSITION, start[:3] + R_world_start @ travel)
    put_vector(end, ROTATION, log(R_world_start @ R_start_end))
    put_vector(end, VELOCITY, R_start_end.T @ (velocity + fall + link["delta_velocity"] + correction[6:]))
    return end


@exported
def camera(keyframe: Vector, rig: Vector, exposure: Vector) -> tuple[Array, Array]:
    """The camera's offset from the keyframe when it took the image, and its rotation, in the world.

    `exposure` is as `signals.exposures` gives it. The fall over the time shift is left out, since it is
    the same at every keyframe.
    """
    R_world_keyframe, turn = rotation(keyframe), rotation(exposure)
    offset = keyframe[VELOCITY:GYRO_BIAS] * rig[TIME_SHIFT] + exposure[:3] + turn @ rig[:3]
    return R_world_keyframe @ offset, R_world_keyframe @ turn @ rotation(rig)


@kernel
def _camera_jacobian(keyframe: Array, rig: Array, exposure: Array, offset: Array, column: int) -> Array:
    """Six rows: by the keyframe that starts at `column`, the time shift, and the IMU's errors over that."""
    R_world_keyframe, jacobian = rotation(keyframe), np.zeros((6, COLUMNS + 1))
    R_world_imu = R_world_keyframe @ rotation(exposure)
    spin = R_world_imu @ exposure[9:]
    sweep = R_world_keyframe @ (keyframe[6:9] + exposure[6:9]) + hat(spin) @ (R_world_imu @ rig[:3])
    put(jacobian, POSITION, column + ROTATION, hat(offset), -1.0)
    put(jacobian, POSITION, column + VELOCITY, R_world_keyframe, rig[TIME_SHIFT])
    by_deltas, shift = np.zeros((6, 6)), rig[TIME_SHIFT]  # By the turn over the shift, and by the travel.
    put(by_deltas, POSITION, 0, hat(R_world_imu @ rig[:3]) @ R_world_imu, -1.0)
    put(by_deltas, ROTATION, 0, R_world_imu, 1.0)
    put(by_deltas, POSITION, 3, R_world_imu, 1.0)
    for k in range(6 * (abs(shift) > SLIGHT_SHIFT_S)):
        for i in range(6):
            jacobian[k, column + GYRO_BIAS + i] = -by_deltas[k, i] * (shift if i < 3 else shift**2 / 2)
            for j in range(3):
                jacobian[k, 2 * KEYFRAME + GAINS[i, j]] -= by_deltas[k, i] * exposure[3 + j if i < 3 else j]
    for i in range(6):
        jacobian[i, column + i] = 1.0
        jacobian[i, 2 * KEYFRAME + TIME_SHIFT] = sweep[i] if i < 3 else spin[i - 3]
    return jacobian


@kernel
def baseline_scale(rig: Array) -> float:
    """The true baseline over the given one."""
    return np.exp(BASELINE_SIGMA * rig[SHARED])


@kernel
def visual(start: Array, end: Array, rig: Array, link: np.void, exposures: Array) -> Array:
    """The camera's motion against the frontend's, in the error convention of `RelativePose`."""
    start_offset, R_world_start = camera(start, rig, exposures[0])
    end_offset, R_world_end = camera(end, rig, exposures[1])
    R_measured_world = (R_world_start @ link["camera_rotation"]).T.copy()
    travel, angle = end[:3] + end_offset - start[:3] - start_offset, log(R_measured_world @ R_world_end)
    shrink, inverse = 1 / baseline_scale(rig), right_jacobian_inverse(angle)

    to_residual, swing = np.zeros((6, 6)), np.zeros((6, 6))
    put(to_residual, POSITION, POSITION, R_measured_world, shrink)
    put(to_residual, ROTATION, ROTATION, inverse @ R_world_end.T, 1.0)
    put(swing, POSITION, ROTATION, R_measured_world @ hat(travel), shrink)
    rows = to_residual @ _camera_jacobian(end, rig, exposures[1], end_offset, KEYFRAME)
    put(rows, 0, 0, (swing - to_residual) @ _camera_jacobian(start, rig, exposures[0], start_offset, 0), 1.0)

    first, motion, R_measured_start = 2 * KEYFRAME, link["excited_motion"], link["camera_rotation"].T.copy()
    R_cam_imu, turn, identity = rotation(rig).T.copy(), rotation(motion), np.eye(3)
    # About the axis that the gyro reads. An estimated one would wobble, and so seem to show all of the arm.
    felt = exp(link["duration"] * (gain(rig) @ link["excited_signal"])[:3])
    # The images' interval is a time shift later than the link's.
    later = rotation(exposures[0]).T @ felt @ rotation(exposures[1])
    if np.abs(later - felt).max() > _SHIFTED_TURN:
        felt = later
    put(rows, POSITION, first + POSITION, R_measured_start @ R_cam_imu @ (felt - identity), shrink)
    put(rows, POSITION, first + ROTATION, R_measured_start @ hat(motion[:3]) @ R_cam_imu, shrink)
    put(rows, ROTATION, first + ROTATION, inverse @ (identity - turn).T @ R_cam_imu, 1.0)
    # One camera's motion is taken in its own unit. In metres it would lag the scale, and so seem to show it.
    by_scale = (
        R_measured_start
        @ motion[:3]
        * (BASELINE_SIGMA * (1 / link["excited_unit"] if link["excited_unit"] else shrink))
    )
    put(rows, 0, first + SHARED, link["excited_shared"], -1.0)
    for i in range(6):
        rows[i, first + TIME_SHIFT] *= link["excited_change"]
        rows[i, first + SHARED] = -by_scale[i] if i < 3 else 0.0

    lenses = rig[SHARED : SHARED + SHARED_ERRORS].copy()
    lenses[0] = 0.0
    shared = link["shared_jacobian"] @ lenses
    measured = R_measured_start @ link["camera_position"]
    _put_residual(rows, POSITION, R_measured_world @ travel * shrink - measured - shared[:3])
    _put_residual(rows, ROTATION, angle - shared[3:])
    return rows


@exported
def whitened(
    unknowns: Vector, links: Links, exposures: Matrix, weights: Vector, gravity: float
) -> tuple[Array, float]:
    """Each link's inertial and visual rows, times their `weights`; and the whitening's log determinant."""
    rig, log_determinant = unknowns[len(unknowns) - RIG :], 0.0
    rows = np.zeros((len(links), KEYFRAME + 6, COLUMNS + 1))
    for k in range(len(links)):
        first, link, whitener = k * KEYFRAME, links[k], np.zeros((KEYFRAME + 6, KEYFRAME + 6))
        start, end = unknowns[first : first + KEYFRAME], unknowns[first + KEYFRAME : first + 2 * KEYFRAME]
        plain = np.zeros((KEYFRAME + 6, COLUMNS + 1))
        put(plain, 0, 0, inertial(start, end, rig, link, gravity), 1.0)
        put(whitener, 0, 0, link["inertial_whitener"], 1.0)
        if link["seen"]:
            put(plain, KEYFRAME, 0, visual(start, end, rig, link, exposures[k : k + 2]), 1.0)
            put(whitener, KEYFRAME, KEYFRAME, link["visual_whitener"], 1.0)
        for i in range(KEYFRAME + 6 * link["seen"]):
            for j in range(i + 1):
                whitener[i, j] *= weights[i]
            log_determinant += np.log(whitener[i, i])
        put(rows[k], 0, 0, whitener @ plain, 1.0)
    return rows, log_determinant

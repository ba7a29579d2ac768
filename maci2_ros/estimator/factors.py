"""The two residuals that tie a keyframe to the next, with analytic Jacobians.

Both return one matrix: the Jacobian's columns (start keyframe, end keyframe, rig), then the
residual as the last column. docs/method.md derives them.
"""

import numpy as np

from maci2_ros.base.numerics import Array, kernel, put, put_vector
from maci2_ros.estimator.layout import (
    GYRO_BIAS,
    KEYFRAME,
    POSITION,
    RIG,
    ROTATION,
    SHARED,
    TIME_SHIFT,
    VELOCITY,
    rotation,
)
from maci2_ros.geometry.relative_pose import SHARED_ERRORS
from maci2_ros.geometry.rotations import exp, hat, log, right_jacobian, right_jacobian_inverse

COLUMNS = 2 * KEYFRAME + RIG
"""Of the Jacobian; the residual's column comes after."""

LINK = np.dtype(
    [
        ("duration", float),
        ("bias", float, 6),
        ("delta_position", float, 3),
        ("delta_rotation", float, (3, 3)),
        ("delta_velocity", float, 3),
        ("bias_jacobian", float, (9, 6)),
        ("inertial_whitener", float, (KEYFRAME, KEYFRAME)),
        ("camera_position", float, 3),
        ("camera_rotation", float, (3, 3)),
        ("shared_jacobian", float, (6, SHARED_ERRORS)),
        ("visual_whitener", float, (6, 6)),  # Zero where the IMU bridges the interval alone.
        ("rates", float, (2, 3)),  # Angular, at the two ends.
    ]
)
"""One interval's measurements. A whitener W has `W @ covariance @ W.T = I`."""


@kernel
def _put_residual(rows: Array, row: int, values: Array) -> None:
    for i in range(len(values)):
        rows[row + i, COLUMNS] = values[i]


@kernel
def inertial(start: Array, end: Array, link: np.void, gravity: float) -> Array:
    """Position, rotation and velocity against the preintegration, then the biases' change."""
    rows, dt = np.zeros((KEYFRAME, COLUMNS + 1)), link["duration"]
    R_start_world, R_world_end = rotation(start).T.copy(), rotation(end)
    R_start_end, identity = R_start_world @ R_world_end, np.eye(3)
    by_bias = link["bias_jacobian"]
    correction = by_bias @ (start[GYRO_BIAS:] - link["bias"])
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

    for i in range(GYRO_BIAS, KEYFRAME):
        rows[i, i], rows[i, KEYFRAME + i], rows[i, COLUMNS] = -1.0, 1.0, end[i] - start[i]
    return rows


@kernel
def predict(start: Array, link: np.void, gravity: float) -> Array:
    """The end keyframe at which the inertial residual is zero."""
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


@kernel
def _camera(keyframe: Array, rig: Array, rate: Array, column: int) -> tuple[Array, Array, Array]:
    """The camera's position and rotation when it took the image, and their 6-row Jacobian.

    The image is a time shift after the keyframe, over which the IMU keeps its rate and velocity.
    """
    shift, R_world_keyframe = rig[TIME_SHIFT], rotation(keyframe)
    R_world_imu = R_world_keyframe @ exp(rate * shift)
    velocity, spin = R_world_keyframe @ keyframe[VELOCITY:GYRO_BIAS], R_world_keyframe @ rate
    lever = R_world_imu @ rig[:3]
    offset, sweep = lever + velocity * shift, velocity + hat(spin) @ lever
    jacobian = np.zeros((6, COLUMNS + 1))
    put(jacobian, POSITION, column + ROTATION, hat(offset), -1.0)
    put(jacobian, POSITION, column + VELOCITY, R_world_keyframe, shift)
    put(jacobian, POSITION, 2 * KEYFRAME + POSITION, R_world_imu, 1.0)
    put(jacobian, ROTATION, 2 * KEYFRAME + ROTATION, R_world_imu, 1.0)
    for i in range(6):
        jacobian[i, column + i] = 1.0
        jacobian[i, 2 * KEYFRAME + TIME_SHIFT] = sweep[i] if i < 3 else spin[i - 3]
    return keyframe[:3] + offset, R_world_imu @ rotation(rig), jacobian


@kernel
def visual(start: Array, end: Array, rig: Array, link: np.void) -> Array:
    """The camera's motion against the frontend's, in the error convention of `RelativePose`."""
    start_position, R_world_start, by_start = _camera(start, rig, link["rates"][0], 0)
    end_position, R_world_end, by_end = _camera(end, rig, link["rates"][1], KEYFRAME)
    R_measured_world = (R_world_start @ link["camera_rotation"]).T.copy()
    travel, angle = end_position - start_position, log(R_measured_world @ R_world_end)

    to_residual, swing = np.zeros((6, 6)), np.zeros((6, 6))
    put(to_residual, POSITION, POSITION, R_measured_world, 1.0)
    put(to_residual, ROTATION, ROTATION, right_jacobian_inverse(angle) @ R_world_end.T, 1.0)
    put(swing, POSITION, ROTATION, R_measured_world @ hat(travel), 1.0)
    rows = to_residual @ by_end + (swing - to_residual) @ by_start

    shared = link["shared_jacobian"] @ rig[SHARED:]
    put(rows, 0, 2 * KEYFRAME + SHARED, link["shared_jacobian"], -1.0)
    measured = link["camera_rotation"].T @ link["camera_position"]
    _put_residual(rows, POSITION, R_measured_world @ travel - measured - shared[:3])
    _put_residual(rows, ROTATION, angle - shared[3:])
    return rows

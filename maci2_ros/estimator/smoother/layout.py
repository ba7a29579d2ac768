"""Where each unknown lies.

The unknowns are one vector: a block per keyframe, oldest first, then the rig's block. Every block
starts with a pose, as a position and a rotation vector. A pose is perturbed on the left, in its
parent frame: `p + dp` and `exp(dθ) @ R`. All else is perturbed by addition.
"""

import numpy as np

from maci2_ros.base.numerics import Array, Vector, cross, dot, put_vector, vector
from maci2_ros.compiled.kernels import exported, kernel
from maci2_ros.geometry.relative_pose import SHARED_ERRORS
from maci2_ros.geometry.rotations import exp, log

POSITION, ROTATION = 0, 3

# A keyframe: T_world_imu, then these. Velocity is in the IMU frame, so it does not depend on yaw.
VELOCITY, GYRO_BIAS, ACCEL_BIAS, KEYFRAME = 6, 9, 12, 15
BIASES = slice(GYRO_BIAS, KEYFRAME)

# The rig: T_imu_cam, what the time offset has beyond the given one, the shared errors, the IMU's gain
# errors, and the biases at turn-on, about which the keyframes' wander.
TIME_SHIFT, SHARED = 6, 7
GYRO_GAIN = SHARED + SHARED_ERRORS
ACCEL_GAIN = GYRO_GAIN + 9
TURN_ON = ACCEL_GAIN + 6
RIG = TURN_ON + 6

NEWEST = KEYFRAME + RIG
"""The size of the newest keyframe and the rig together."""

SCALE = KEYFRAME + SHARED
"""Of those, the baseline's scale."""

# Which of the rig's unknowns each element of the two gain matrices is. The accelerometer's is
# symmetric, because its axes define the IMU frame.
GAINS = np.vstack(
    [GYRO_GAIN + np.arange(9).reshape(3, 3), ACCEL_GAIN + np.array([[0, 3, 4], [3, 1, 5], [4, 5, 2]])]
)


@exported
def gain(rig: Vector) -> Array:
    """6x6: `sample = gain @ truth + bias`."""
    matrix = np.eye(6)
    for i in range(6):
        for j in range(3):
            matrix[i, i // 3 * 3 + j] += rig[GAINS[i, j]]
    return matrix


@exported
def inverse_gain(rig: Vector) -> Array:
    matrix, inverse = gain(rig), np.zeros((6, 6))
    for first in (0, 3):
        block = matrix[first:, first:]
        rows = vector(block[0]), vector(block[1]), vector(block[2])
        for j in range(3):
            normal = cross(rows[(j + 1) % 3], rows[(j + 2) % 3])
            for i in range(3):
                inverse[first + i, first + j] = normal[i] / dot(normal, rows[j])
    return inverse


@kernel
def rotation(block: Array) -> Array:
    return exp(block[ROTATION : ROTATION + 3])


@exported
def retract(unknowns: Vector, step: Vector) -> Array:
    moved = unknowns + step
    for start in range(0, len(unknowns) - RIG + 1, KEYFRAME):
        put_vector(moved, start + ROTATION, log(rotation(step[start:]) @ rotation(unknowns[start:])))
    return moved


@exported
def difference(unknowns: Vector, origin: Vector) -> Array:
    """The step that `retract` needs to get from `origin` to `unknowns`."""
    step = unknowns - origin
    for start in range(0, len(unknowns) - RIG + 1, KEYFRAME):
        put_vector(step, start + ROTATION, log(rotation(unknowns[start:]) @ rotation(origin[start:]).T))
    return step


def pose(block: Array) -> Array:
    """A block's pose as a 4x4 matrix."""
    T = np.eye(4)
    T[:3, :3], T[:3, 3] = rotation(block), block[:3]
    return T

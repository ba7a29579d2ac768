"""Where the IMU sits on the robot, as a user gives it."""

import numpy as np

from maci2_ros.base.errors import InputError
from maci2_ros.base.numerics import Array
from maci2_ros.configuration.settings import NodeSettings
from maci2_ros.geometry.rotations import exp, from_xyzw, transform

_MAX_ANGLE = 2 * np.pi + 0.01


def given_imu_pose(options: NodeSettings) -> Array | None:
    """`T_base_imu`, if `imu_in_base` gives it."""
    if options.base_frame and options.base_frame.strip("/") == options.world_frame.strip("/"):
        raise InputError(f"base_frame and world_frame are both {options.base_frame}: name the robot's frame")
    if not (text := options.imu_in_base.strip()):
        return None
    if not options.base_frame:
        raise InputError("imu_in_base needs base_frame, the name of the robot's frame")
    try:
        # Not by both at once, which would read a decimal comma as two numbers.
        numbers = np.array(text.strip("[]").split("," if "," in text else None), float)
    except ValueError:
        numbers = np.zeros(0)
    if len(numbers) not in (6, 7) or not np.isfinite(numbers).all():
        raise InputError(f'imu_in_base must be "x y z roll pitch yaw" or "x y z qx qy qz qw", not {text!r}')
    position, turn = numbers[:3], numbers[3:]
    if len(turn) == 4:
        if abs(np.linalg.norm(turn) - 1) > 0.01:
            raise InputError(f"imu_in_base's quaternion has the length {np.linalg.norm(turn):.3g}, not 1")
        return transform(from_xyzw(turn / np.linalg.norm(turn)), position)
    if np.abs(turn).max() > _MAX_ANGLE:
        raise InputError(
            f"imu_in_base's angles must be in radians, and {np.abs(turn).max():g} is over a full turn"
        )
    roll, pitch, yaw = (exp(axis) for axis in np.diag(turn))
    return transform(yaw @ pitch @ roll, position)

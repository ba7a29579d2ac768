"""Turns a state into what OpenVINS starts from. openvins_handover.h takes it.

    maci2 run RECORDING --json | python to_openvins.py [--covariance]

Each line has the 17 numbers of `VioManager::initialize_with_gt`; `--covariance` adds the 15x15, by rows.
The functions take such a JSON line's dict, a `maci2_ros.State` or an `InitState` message.
"""

import argparse
import json
import signal
import sys
from collections.abc import Mapping

import numpy as np
from scipy.spatial.transform import Rotation

# OpenVINS linearizes once, so it must not be given a state that is far from certain.
MAX_GRAVITY_SIGMA_DEG, MAX_VELOCITY_SIGMA = 2.0, 0.1


def field(state, name):
    value = state[name] if isinstance(state, Mapping) else getattr(state, name)
    return np.array([getattr(value, axis) for axis in "xyzw" if hasattr(value, axis)] or value, float)


def certain_enough(state):
    return (
        getattr(state, "valid", True)
        and field(state, "gravity_sigma_deg") <= MAX_GRAVITY_SIGMA_DEG
        and field(state, "velocity_sigma") <= MAX_VELOCITY_SIGMA
    )


def to_openvins(state):
    """t, q, p, v, gyro bias, accelerometer bias."""
    orientation = field(state, "orientation")
    return np.hstack(
        [
            field(state, "stamp_ns") / 1e9 - field(state, "time_offset"),  # It keeps the camera's time.
            orientation,  # Hamilton's IMU-to-world has the same numbers as JPL's world-to-IMU.
            field(state, "position"),
            Rotation.from_quat(orientation).apply(field(state, "velocity")),  # In the world frame.
            field(state, "gyro_bias"),
            field(state, "accel_bias"),
        ]
    ).tolist()


def covariance_to_openvins(state):
    """15x15: orientation about the IMU's axes, position, velocity in the world frame, and the two biases."""
    R_world_imu = Rotation.from_quat(field(state, "orientation")).as_matrix()
    jacobian = np.zeros((15, 22))
    jacobian[0:3, 3:6], jacobian[3:6, 0:3] = R_world_imu.T, np.eye(3)
    jacobian[6:9, 3:6] = np.cross(np.eye(3), R_world_imu @ field(state, "velocity")).T
    jacobian[6:9, 6:9], jacobian[9:15, 9:15] = R_world_imu, np.eye(6)
    return jacobian @ field(state, "covariance").reshape(22, 22) @ jacobian.T


if __name__ == "__main__":
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # So that `head` can take the first line.
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--covariance", action="store_true")
    options, printed = parser.parse_args(), False
    for state in filter(certain_enough, map(json.loads, sys.stdin)):
        print(*to_openvins(state), *covariance_to_openvins(state).ravel() if options.covariance else ())
        printed = True
    if not printed:
        sys.exit(
            f"no state had gravity to {MAX_GRAVITY_SIGMA_DEG} deg and velocity to {MAX_VELOCITY_SIGMA} m/s"
        )

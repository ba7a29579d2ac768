"""Turns lines of `maci2 run --json` into the 17 numbers of OpenVINS's `VioManager::initialize_with_gt`.

maci2 run RECORDING --json | python to_openvins.py
"""

import json
import sys

from scipy.spatial.transform import Rotation

# That call takes no covariance, so it must not be given a state that is far from certain.
MAX_GRAVITY_SIGMA_DEG, MAX_VELOCITY_SIGMA = 2.0, 0.1


def to_openvins(state):
    """t, q, p, v, gyro bias, accelerometer bias. An InitState message has the same fields."""
    return [
        state["stamp_ns"] / 1e9 - state["time_offset"],  # OpenVINS keeps time on the camera's clock.
        *state["orientation"],  # Hamilton's IMU-to-world has the same numbers as JPL's world-to-IMU.
        *state["position"],
        *Rotation.from_quat(state["orientation"]).apply(state["velocity"]),  # In the world frame.
        *state["gyro_bias"],
        *state["accel_bias"],
    ]


if __name__ == "__main__":
    for state in map(json.loads, sys.stdin):
        if (
            state["gravity_sigma_deg"] <= MAX_GRAVITY_SIGMA_DEG
            and state["velocity_sigma"] <= MAX_VELOCITY_SIGMA
        ):
            print(*to_openvins(state))

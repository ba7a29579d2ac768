"""Turns lines of `maci2 run --json` into the 17 numbers of OpenVINS's `VioManager::initialize_with_gt`.

maci2 run RECORDING --json | python to_openvins.py
"""

import json
import sys

from scipy.spatial.transform import Rotation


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
    for line in sys.stdin:
        print(*to_openvins(json.loads(line)))

"""Feeds a pipeline by hand, with no ROS, until it gives a state: `python from_python.py MH_01_easy`."""

import csv
import json
import sys
from pathlib import Path

import cv2

import maci2_ros

MAX_GRAVITY_SIGMA_DEG = 2.0  # Until an unknown IMU has been tilted, it is about 5.


def rows(folder):
    with (folder / "data.csv").open() as file:
        return [row for row in csv.reader(file) if not row[0].startswith("#")]


def first_state(folder):
    setup = maci2_ros.configure(recording=folder.parent)
    pipeline = maci2_ros.Pipeline(setup.rig, setup.settings)
    mono = setup.rig.stereo.mono
    cameras = [setup.settings.cameras] if mono else ["cam0", "cam1"]
    add = pipeline.add_image if mono else pipeline.add_stereo
    samples = iter(rows(folder / "imu0"))
    for stamp, name in rows(folder / cameras[0]):
        images = [
            cv2.imread(str(folder / camera / "data" / name), cv2.IMREAD_GRAYSCALE) for camera in cameras
        ]
        updates = add(int(stamp), *images)
        for imu_stamp, *values in samples:  # A keyframe is complete once the IMU has passed it.
            values = [float(value) for value in values]
            updates += pipeline.add_imu(int(imu_stamp), gyro=values[:3], accel=values[3:])
            if int(imu_stamp) >= int(stamp):
                break
        for update in updates:
            if update.state and update.state.gravity_sigma_deg <= MAX_GRAVITY_SIGMA_DEG:
                return update.state
            print(update.waiting_for or "tilt the rig, for a better gravity", file=sys.stderr)
    sys.exit("no state was accepted")


if __name__ == "__main__":
    print(json.dumps(first_state(Path(sys.argv[1], "mav0")).to_json()))

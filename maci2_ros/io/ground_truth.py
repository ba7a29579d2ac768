"""Reads ground truth: EuRoC's full states, TUM-VI's motion capture, and TUM-format pose lists."""

from pathlib import Path

import numpy as np

from maci2_ros.base.errors import InputError
from maci2_ros.geometry.trajectory import Poses
from maci2_ros.io.asl import find_sensors
from maci2_ros.io.calibration import VBR_CALIBRATION, vbr_imu_in_body
from maci2_ros.io.recording import recording_root
from maci2_ros.io.table import Table
from maci2_ros.io.text import File

STATE_FILE = "state_groundtruth_estimate0/data.csv"
SIMULATION_FILE = "simulation.yaml"
"""In a recording's folder, it marks the images as rendered and the ground truth as exact."""
POSE_COLUMNS = [f"p_RS_R_{axis}" for axis in "xyz"] + [f"q_RS_{axis}" for axis in "wxyz"]
MOTION_COLUMNS = [f"{quantity}_{axis}" for quantity in ("v_RS_R", "b_w_RS_S", "b_a_RS_S") for axis in "xyz"]


def read_ground_truth(recording: Path) -> Poses | None:
    """The IMU's poses, if the recording has any."""
    root = recording_root(recording)
    if (
        isinstance(root, Path)
        and (root / VBR_CALIBRATION).exists()
        and (lists := sorted(root.glob("*_gt.txt")))
    ):
        return read_pose_list(lists[0]).moved_to(vbr_imu_in_body(root / VBR_CALIBRATION))
    sensors = find_sensors(recording) or root
    for name in (STATE_FILE, "mocap0/data.csv"):
        if (sensors / name).exists():
            table = Table(sensors / name)
            stamps_ns, pose = table.numbers(POSE_COLUMNS)
            poses = Poses(stamps_ns, pose[:, :3], pose[:, [4, 5, 6, 3]])
            if table.width > len(POSE_COLUMNS + MOTION_COLUMNS):
                _, motion = table.numbers(MOTION_COLUMNS, 1 + len(POSE_COLUMNS))
                poses = Poses(poses.stamps_ns, poses.positions, poses.xyzw, motion[:, :3], motion[:, 3:])
            return _usable(poses, sensors / name)
    return None


def read_pose_list(file: Path) -> Poses:
    """Rows of `seconds x y z qx qy qz qw`."""
    table = Table(file, stamps_in_seconds=True)
    stamps_ns, pose = table.numbers(["tx", "ty", "tz", "qx", "qy", "qz", "qw"])
    return _usable(Poses(stamps_ns, pose[:, :3], pose[:, 3:]), file)


def _usable(poses: Poses, file: File) -> Poses:
    """Without repeated stamps, and without rows where the capture system lost the rig."""
    measured = np.isfinite(poses.positions).all(axis=1) & (
        np.abs(np.linalg.norm(poses.xyzw, axis=1) - 1) < 0.01
    )
    poses = poses[measured & np.append(True, np.diff(poses.stamps_ns) > 0)]
    if len(poses.stamps_ns) < 10:
        raise InputError(f"{file} holds fewer than ten poses with a unit quaternion")
    return poses

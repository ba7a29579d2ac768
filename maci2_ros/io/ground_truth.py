"""Reads ground truth: EuRoC's states, TUM-VI's motion capture, KITTI's navigation, and TUM's pose lists."""

from pathlib import Path

import numpy as np

from maci2_ros.base.errors import InputError
from maci2_ros.geometry.trajectory import Poses
from maci2_ros.io import columns
from maci2_ros.io.calibration import VBR_CALIBRATION, vbr_imu_in_body
from maci2_ros.io.kitti import KittiRecording
from maci2_ros.io.layouts import open_folder, recording_root
from maci2_ros.io.table import Table
from maci2_ros.io.text import File

STATE_FILE = "state_groundtruth_estimate0/data.csv"
SIMULATION_FILE = "simulation.yaml"
"""In a recording's folder, it marks the images as rendered and the ground truth as exact."""
POSE_COLUMNS = columns.POSITION + columns.WXYZ


def read_ground_truth(recording: Path) -> Poses | None:
    """The IMU's poses, if the recording has any."""
    folder, root = open_folder(recording), recording_root(recording)
    if isinstance(folder, KittiRecording):
        return _usable(folder.ground_truth(), folder.sensors / "oxts")
    if (
        isinstance(root, Path)
        and (root / VBR_CALIBRATION).exists()
        and (lists := sorted(root.glob("*_gt.txt")))
    ):
        return read_pose_list(lists[0]).moved_to(vbr_imu_in_body(root / VBR_CALIBRATION))
    sensors = folder.sensors if folder else root
    for name in (STATE_FILE, "mocap0/data.csv"):
        if (sensors / name).exists():
            return _usable(_read_states(Table(sensors / name)), sensors / name)
    return None


def read_pose_list(file: Path) -> Poses:
    """Rows of `seconds x y z qx qy qz qw`."""
    stamps_ns, pose = Table(file, "s").numbers([*columns.POSITION, *columns.WXYZ[1:], columns.WXYZ[0]])
    return _usable(Poses(stamps_ns, pose[:, :3], pose[:, 3:]), file)


def _read_states(table: Table) -> Poses:
    wide = table.width > len(POSE_COLUMNS + columns.MOTION)
    moving = wide and table.names(columns.MOTION) == table.names(POSE_COLUMNS)
    stamps_ns, values = table.numbers(POSE_COLUMNS + columns.MOTION * moving)
    motion = (values[:, 7:10], values[:, 10:]) if moving else ()
    return Poses(stamps_ns, values[:, :3], values[:, [4, 5, 6, 3]], *motion)


def _usable(poses: Poses, file: File) -> Poses:
    """Without repeated stamps, and without rows where the capture system lost the rig."""
    measured = np.isfinite(poses.positions).all(axis=1) & (
        np.abs(np.linalg.norm(poses.xyzw, axis=1) - 1) < 0.01
    )
    poses = poses[measured & np.append(True, np.diff(poses.stamps_ns) > 0)]
    if len(poses.stamps_ns) < 10:
        raise InputError(f"{file} holds fewer than ten poses with a unit quaternion")
    return poses

"""Writes recordings in the forms that the readers take back, into a folder that `new_folder` has given."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from maci2_ros.geometry.trajectory import Poses
from maci2_ros.io.columns import FILENAME, IMU, MOTION, Column
from maci2_ros.io.ground_truth import POSE_COLUMNS, STATE_FILE
from maci2_ros.io.messages import FRAMES, Image, ImuSample


def write_asl(sensors: Path, messages: Iterable[Image | ImuSample]) -> None:
    rows: dict[str, list[Sequence[Any]]] = {"imu0": []}
    for message in messages:
        if isinstance(message, ImuSample):
            rows["imu0"].append((message.stamp_ns, *message.gyro, *message.accel))
        else:
            camera, name = FRAMES[message.side], f"{message.stamp_ns}.png"
            if camera not in rows:
                (sensors / camera / "data").mkdir(parents=True)
                rows[camera] = []
            cv2.imencode(".png", message.decode())[1].tofile(sensors / camera / "data" / name)
            rows[camera].append((message.stamp_ns, name))
    for sensor, table in rows.items():
        _write_table(sensors / sensor / "data.csv", IMU if sensor == "imu0" else [FILENAME], table)


def write_states(sensors: Path, poses: Poses) -> None:
    """EuRoC's ground-truth file. The poses must have velocities and biases."""
    assert poses.velocities is not None
    assert poses.biases is not None
    values = np.hstack([poses.positions, np.roll(poses.xyzw, 1, axis=1), poses.velocities, poses.biases])
    rows = ((stamp, *row) for stamp, row in zip(poses.stamps_ns, values.round(9).tolist(), strict=True))
    _write_table(sensors / STATE_FILE, POSE_COLUMNS + MOTION, rows)


def _write_table(file: Path, columns: Sequence[Column], rows: Iterable[Sequence[Any]]) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("w", newline="") as table:
        header = "#timestamp [ns]", *(column.name for column in columns)
        csv.writer(table, lineterminator="\n").writerows([header, *rows])

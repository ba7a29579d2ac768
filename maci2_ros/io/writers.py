"""Writes recordings in the forms that the readers take back."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import numpy as np

from maci2_ros.base.errors import InputError
from maci2_ros.geometry.trajectory import Poses
from maci2_ros.io.asl import CAMERAS, IMU_COLUMNS
from maci2_ros.io.ground_truth import MOTION_COLUMNS, POSE_COLUMNS, STATE_FILE
from maci2_ros.io.messages import Image, ImuSample


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """A scratch folder that becomes `path` once it is complete. Nothing is ever overwritten."""
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} exists and is not empty: give another folder")
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as scratch:
        folder = Path(scratch) / path.name
        yield folder
        folder.replace(path)


def write_asl(sensors: Path, messages: Iterable[Image | ImuSample]) -> None:
    rows: dict[str, list[Sequence[Any]]] = {"imu0": []}
    for camera in CAMERAS.values():
        (sensors / camera / "data").mkdir(parents=True)
        rows[camera] = []
    for message in messages:
        if isinstance(message, ImuSample):
            rows["imu0"].append((message.stamp_ns, *message.gyro, *message.accel))
        else:
            camera, name = CAMERAS[message.side], f"{message.stamp_ns}.png"
            cv2.imencode(".png", message.decode())[1].tofile(sensors / camera / "data" / name)
            rows[camera].append((message.stamp_ns, name))
    for sensor, table in rows.items():
        _write_table(sensors / sensor / "data.csv", IMU_COLUMNS if sensor == "imu0" else ["filename"], table)


def write_states(sensors: Path, poses: Poses) -> None:
    """EuRoC's ground-truth file. The poses must have velocities and biases."""
    assert poses.velocities is not None
    assert poses.biases is not None
    values = np.hstack([poses.positions, np.roll(poses.xyzw, 1, axis=1), poses.velocities, poses.biases])
    rows = ((stamp, *row) for stamp, row in zip(poses.stamps_ns, values.round(9).tolist(), strict=True))
    _write_table(sensors / STATE_FILE, POSE_COLUMNS + MOTION_COLUMNS, rows)


def _write_table(file: Path, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(",".join(map(str, row)) + "\n" for row in (["#timestamp [ns]", *columns], *rows)))

"""Writes recordings and calibrations in the forms that the readers take back."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TextIO

import cv2
import numpy as np
from ruamel.yaml import YAML

from maci2_ros.errors import InputError
from maci2_ros.geometry.camera import Camera
from maci2_ros.geometry.rig import Rig
from maci2_ros.geometry.rotations import invert
from maci2_ros.geometry.trajectory import Poses
from maci2_ros.io.asl import CAMERAS, IMU_COLUMNS
from maci2_ros.io.ground_truth import MOTION_COLUMNS, POSE_COLUMNS, STATE_FILE
from maci2_ros.io.messages import Image, ImuSample
from maci2_ros.numerics import Array
from maci2_ros.settings import Settings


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


def write_yaml(file: Path | TextIO, document: Mapping[str, Any]) -> None:
    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style, yaml.width = None, 200
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.dump(document, file)


def camchain(rig: Rig, settings: Settings) -> dict[str, Any]:
    """Kalibr's camchain-imucam, with the IMU's section added."""

    def camera(model: Camera, T_cam_imu: Array, topic: str) -> dict[str, Any]:
        return {
            "T_cam_imu": T_cam_imu.tolist(),
            "camera_model": "pinhole",
            "intrinsics": [float(value) for value in (model.fx, model.fy, model.cx, model.cy)],
            "distortion_model": model.model,
            "distortion_coeffs": list(model.distortion or (0.0,) * 4),
            "resolution": [model.width, model.height],
            "rostopic": topic,
            "timeshift_cam_imu": float(rig.time_offset),
        }

    stereo, T_left_imu = rig.stereo, invert(rig.T_imu_cam)
    right = camera(stereo.right, stereo.T_right_left @ T_left_imu, settings.right_topic)
    return {
        "cam0": camera(stereo.left, T_left_imu, settings.left_topic),
        "cam1": right | {"T_cn_cnm1": stereo.T_right_left.tolist()},
        "imu0": asdict(rig.imu_noise) | {"rostopic": settings.imu_topic},
    }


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

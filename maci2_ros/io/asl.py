"""Recordings in the ASL layout of EuRoC and TUM-VI, and in that of Kalibr's bag creator."""

from decimal import Decimal
from pathlib import PurePosixPath
from re import fullmatch

import numpy as np

from maci2_ros.base.errors import InputError
from maci2_ros.base.numerics import NS_PER_S, Array
from maci2_ros.inertial.samples import ImuSamples
from maci2_ros.io import columns
from maci2_ros.io.folder import FolderRecording
from maci2_ros.io.table import Table
from maci2_ros.io.text import File

_MAX_FRAME_RATE = 1000.0
_IMAGE_SUFFIXES = ".png", ".jpg", ".jpeg", ".bmp", ".pgm", ".tif", ".tiff"
_GRAVITIES = 1.0, 9.81  # In g and in m/s². The second is the stronger sign of an accelerometer.


class AslRecording(FolderRecording):
    """Each sensor's folder has a table, data.csv."""

    MARKER = "imu0/data.csv"

    def _read_imu(self) -> ImuSamples:
        return _read_imu_table(self.sensors / self.MARKER)

    def _list_images(self, folder: str) -> tuple[Array, list[str]]:
        stamps, files = Table(self.sensors / folder / "data.csv", "ns", _MAX_FRAME_RATE).texts(
            columns.FILENAME
        )
        return stamps, [f"{folder}/data/{name.strip()}" for name in files]


class KalibrRecording(FolderRecording):
    """Each image is named by its stamp: whole nanoseconds, or seconds with a decimal point."""

    MARKER = "imu0.csv"

    def _read_imu(self) -> ImuSamples:
        return _read_imu_table(self.sensors / self.MARKER)

    def _list_images(self, folder: str) -> tuple[Array, list[str]]:
        stamped = []
        for name in _images_below(self.sensors, folder):
            if not fullmatch(r"\d{1,10}\.\d+|[0-8]?\d{1,18}", stem := PurePosixPath(name).stem):
                raise InputError(f"{self.sensors / name} must be named by its stamp in nanoseconds")
            stamped.append((int(Decimal(stem) * NS_PER_S) if "." in stem else int(stem), name))
        stamped.sort()
        span_ns = stamped[-1][0] - stamped[0][0] if stamped else 0
        if (len(stamped) - 1) * NS_PER_S > _MAX_FRAME_RATE * span_ns:
            raise InputError(
                f"{self.sensors / folder}: read as nanoseconds, its images' names give over "
                f"{_MAX_FRAME_RATE:g} Hz: name each by its stamp in nanoseconds"
            )
        return np.array([stamp for stamp, _ in stamped], np.int64), [name for _, name in stamped]


def _images_below(root: File, folder: str) -> list[str]:
    """Those in `data` too, since Kalibr looks in a camera's subfolders."""
    if not (root / folder).exists():
        raise InputError(f"{root / folder} does not exist")
    folders = [name for name in (folder, f"{folder}/data") if (root / name).exists()]
    return [
        f"{name}/{file.name}"
        for name in folders
        for file in (root / name).iterdir()
        if file.suffix.lower() in _IMAGE_SUFFIXES and not file.name.startswith(".")
    ]


def _read_imu_table(file: File) -> ImuSamples:
    """Unnamed columns are in the layout's order, gyro first, unless their values speak against that."""
    table = Table(file)
    samples = ImuSamples(*table.numbers(columns.IMU))
    if not table.names(columns.IMU):
        first, last = np.nanmedian(np.linalg.norm(samples.values.reshape(-1, 2, 3), axis=2), axis=0)
        if _likeness_to_gravity(first) > _likeness_to_gravity(last):
            raise InputError(
                f"{file} does not name its columns, and those that should be the gyro's look like an "
                "accelerometer's: add a header, such as `timestamp,ax,ay,az,gx,gy,gz`"
            )
        if table.width > 1 + len(columns.IMU) and not _likeness_to_gravity(last):
            raise InputError(
                f"{file} does not say which of its {table.width} columns are the gyro's and the "
                "accelerometer's: name them in the header, as `gx,gy,gz` and `ax,ay,az`"
            )
    return samples


def _likeness_to_gravity(size: float) -> float:
    return max((gravity for gravity in _GRAVITIES if abs(size / gravity - 1) < 0.3), default=0.0)

"""Recordings in the ASL layout of EuRoC and TUM-VI, as a folder or a zip."""

import heapq
import zipfile
from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from maci2_ros.base.errors import InputError
from maci2_ros.base.numerics import Array
from maci2_ros.inertial.samples import ImuSamples
from maci2_ros.io.messages import FRAMES, SIDES, Image, ImuSample, Side, imu_messages
from maci2_ros.io.table import Table
from maci2_ros.io.text import File, read_bytes

CAMERAS = {side: FRAMES[side] for side in SIDES}
IMU_COLUMNS = [f"{quantity}_RS_S_{axis}" for quantity in "wa" for axis in "xyz"]


def find_sensors(path: Path) -> File | None:
    """The folder that holds imu0, if `path` is in the ASL layout."""
    if path.is_dir():
        return next(
            (f for f in (path / "mav0", path) if (f / "imu0").is_dir() or (f / "cam0").is_dir()), None
        )
    if path.suffix.lower() != ".zip":
        return None
    try:
        archive = zipfile.ZipFile(path)
    except (zipfile.BadZipFile, OSError):
        raise InputError(f"{path} is not a zip file, or is cut short") from None
    folders = [
        name.removesuffix("imu0/data.csv") for name in archive.namelist() if name.endswith("imu0/data.csv")
    ]
    if len(folders) != 1:
        raise InputError(f"{path} must hold one recording, with one imu0/data.csv, and holds {len(folders)}")
    return zipfile.Path(archive, folders[0])


class AslRecording:
    """Implements `Recording`."""

    def __init__(self, sensors: File) -> None:
        self.sensors = sensors

    @cached_property
    def imu(self) -> ImuSamples:
        return ImuSamples(*Table(self.sensors / "imu0/data.csv").numbers(IMU_COLUMNS))

    @cached_property
    def _images(self) -> dict[Side, tuple[Array, list[str]]]:
        images = {}
        for side, camera in CAMERAS.items():
            stamps, files = Table(self.sensors / camera / "data.csv").texts()
            names = [f"{camera}/data/{name}" for name in files]
            missing = [name for name in names if not (self.sensors / name).exists()]
            if missing:
                raise InputError(
                    f"{self.sensors} lacks {len(missing)} images that it lists, the first {missing[0]}"
                )
            images[side] = stamps, names
        return images

    @property
    def span_ns(self) -> tuple[int, int]:
        stamps = self._images["left"][0]
        return int(stamps[0]), int(stamps[-1])

    @property
    def imu_span_ns(self) -> tuple[int, int]:
        return int(self.imu.stamps_ns[0]), int(self.imu.stamps_ns[-1])

    def calibration(self) -> None:
        """The layout keeps none of a driver's messages."""

    def read(self, from_ns: int) -> Iterator[Image | ImuSample]:
        imu = imu_messages(self.imu[int(np.searchsorted(self.imu.stamps_ns, from_ns)) :])
        streams = imu, self._read_images("left", from_ns), self._read_images("right", from_ns)
        return heapq.merge(*streams, key=lambda message: message.stamp_ns)

    def _read_images(self, side: Side, from_ns: int) -> Iterator[Image | ImuSample]:
        stamps, names = self._images[side]
        for k in range(np.searchsorted(stamps, from_ns), len(stamps)):
            yield Image(int(stamps[k]), side, partial(self._decode, names[k]))

    def _decode(self, name: str) -> Array:
        from maci2_ros.io.images import decode_file  # Two of the nodes do without OpenCV.

        file = self.sensors / name
        return decode_file(read_bytes(file), str(file))

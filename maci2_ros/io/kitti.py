"""KITTI's raw drives: unsynced and unrectified (`_extract`), or synced and rectified (`_sync`)."""

import zipfile
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np

from maci2_ros.base.errors import InputError
from maci2_ros.base.numerics import Array
from maci2_ros.inertial.samples import ImuSamples
from maci2_ros.io.archives import open_zip
from maci2_ros.io.calibration import read_calibration
from maci2_ros.io.camchain import Calibration
from maci2_ros.io.folder import FolderRecording
from maci2_ros.io.foreign.kitti import KITTI_FILES
from maci2_ros.io.text import File, read_text

if TYPE_CHECKING:
    from maci2_ros.geometry.trajectory import Poses

# Places among a navigation record's 30 numbers, as the development kit's dataformat.txt lists them.
_FIELDS = 30
_ROLL_PITCH_YAW, _EAST_NORTH_UP = [3, 4, 5], [7, 6, 10]
_RATE_AND_FORCE = [17, 18, 19, 11, 12, 13]  # In the unit's own axes, not the levelled ones after each.
_WGS84_RADIUS, _WGS84_ECCENTRICITY_SQUARED = 6378137.0, 6.69437999e-3
_MAX_STAMPS_BYTES = 100_000_000


class KittiRecording(FolderRecording):
    """Its grey cameras are cam0 and cam1, and its colour ones cam2 and cam3."""

    MARKER = "oxts/timestamps.txt"

    def calibration(self) -> Calibration:
        """The day's, which KITTI keeps beside its drives, and sends in a zip of its own."""
        settings = replace(self._settings, rectified=self._settings.rectified or self._is_synced())
        folders = [self.sensors, cast(File, self.sensors.parent)]
        if isinstance(self.sensors, zipfile.Path):
            day, beside = folders[1].name, Path(str(self.sensors.root.filename)).parent
            folders += [beside / day, beside]
            if (packed := beside / f"{day}_calib.zip").is_file():
                folders.append(zipfile.Path(open_zip(packed, packed), f"{day}/"))
        for folder in folders:
            if (folder / KITTI_FILES[0]).exists():
                return read_calibration(folder / KITTI_FILES[0], settings)
        raise InputError(
            f"{self.sensors} has no {KITTI_FILES[0]} beside it: put the day's calibration there, or give its "
            "folder as the calibration"
        )

    def ground_truth(self) -> "Poses":
        """The navigation unit's own solution, in metres east, north and up of its first."""
        from scipy.spatial.transform import Rotation  # It is slow to import.

        from maci2_ros.geometry.trajectory import Poses

        stamps_ns, records = self._navigation
        latitude, longitude = np.radians(records[:, :2].T)
        w_squared = 1 - _WGS84_ECCENTRICITY_SQUARED * np.sin(latitude[0]) ** 2
        across = _WGS84_RADIUS / np.sqrt(w_squared)  # The radii of curvature, east and north.
        along = across * (1 - _WGS84_ECCENTRICITY_SQUARED) / w_squared
        positions = np.column_stack(
            [across * np.cos(latitude[0]) * longitude, along * latitude, records[:, 2]]
        )
        xyzw = Rotation.from_euler("xyz", records[:, _ROLL_PITCH_YAW]).as_quat()
        biases = np.zeros((len(records), 6))  # The unit has removed what it knows of them.
        return Poses(stamps_ns, positions - positions[0], xyzw, records[:, _EAST_NORTH_UP], biases)

    def _is_synced(self) -> bool:
        return self.sensors.name.endswith("_sync")

    def _camera_numbers(self) -> tuple[int, ...]:
        return self._settings.camera_sources

    def _folder(self, camera: int) -> str:
        return f"image_{camera:02}"

    def _list_images(self, folder: str) -> tuple[Array, list[str]]:
        stamps_ns, numbers = _read_stamps(self.sensors / folder)
        return stamps_ns, [f"{folder}/data/{number:010}.png" for number in numbers]

    def _read_imu(self) -> ImuSamples:
        stamps_ns, records = self._navigation
        return ImuSamples(stamps_ns, records[:, _RATE_AND_FORCE])

    @cached_property
    def _navigation(self) -> tuple[Array, Array]:
        """A synced drive keeps one record in ten, so those of its unsynced twin are better."""
        twin = cast(File, self.sensors.parent) / f"{self.sensors.name.removesuffix('_sync')}_extract"
        folder = (twin if self._is_synced() and (twin / self.MARKER).exists() else self.sensors) / "oxts"
        stamps_ns, numbers = _read_stamps(folder)
        return stamps_ns, np.array([_read_record(folder / f"data/{number:010}.txt") for number in numbers])


def _read_stamps(sensor: File) -> tuple[Array, list[int]]:
    """In order of time, with the number of each one's file. An empty line stands for a lost one."""
    file = sensor / "timestamps.txt"
    lines = read_text(file, _MAX_STAMPS_BYTES).splitlines()
    try:
        times = np.array([line.strip() for line in lines], "datetime64[ns]")
    except ValueError as error:
        raise InputError(f"{file} must hold a date and a time on each line: {error}") from None
    numbers = [number for number in np.argsort(times, kind="stable").tolist() if not np.isnat(times[number])]
    if not numbers:
        raise InputError(f"{file} is empty")
    return times[numbers].astype(np.int64), numbers


def _read_record(file: File) -> Array:
    try:
        return np.array(read_text(file).split(), float).reshape(_FIELDS)
    except ValueError:
        raise InputError(f"{file} must hold {_FIELDS} numbers: it is cut short or damaged") from None

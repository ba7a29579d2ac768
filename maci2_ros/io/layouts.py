"""Tells which layout a folder or a zip has."""

from pathlib import Path
from typing import cast

from maci2_ros.configuration.settings import Settings
from maci2_ros.io.archives import find_in_zip, zip_of
from maci2_ros.io.asl import AslRecording, KalibrRecording
from maci2_ros.io.folder import FolderRecording
from maci2_ros.io.kitti import KittiRecording
from maci2_ros.io.text import File

_LAYOUTS = AslRecording, KalibrRecording, KittiRecording


def open_folder(path: Path, settings: Settings | None = None) -> FolderRecording | None:
    """None if `path` is neither a zip nor a folder of sensors' files."""
    folders: list[File] = [path / "mav0", path]
    if zip_of(path):
        folders = [find_in_zip(path, [layout.MARKER for layout in _LAYOUTS])]
    for folder in folders:
        for layout in _LAYOUTS:
            if (folder / layout.MARKER).exists():
                return layout(folder, settings)
        # It has lost its IMU's file, which its reader will name.
        if (folder / "imu0").exists() or (folder / "cam0/data.csv").exists():
            return AslRecording(folder, settings)
        if (folder / "cam0").exists():
            return KalibrRecording(folder, settings)
        if (folder / "image_00").exists():
            return KittiRecording(folder, settings)
    return None


def recording_root(path: Path) -> File:
    """The folder that holds what comes with a recording: its calibration and its ground truth."""
    recording = open_folder(path)
    sensors = recording.sensors if recording else path if path.is_dir() else path.parent
    return cast(File, sensors.parent) if sensors.name == "mav0" else sensors

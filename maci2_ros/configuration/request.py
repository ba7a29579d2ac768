"""Decides which calibration and settings are in force."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from maci2_ros.base.errors import InputError
from maci2_ros.configuration.settings import DRIVER, Settings
from maci2_ros.geometry.rig import Rig
from maci2_ros.inertial.conventions import Conventions
from maci2_ros.inertial.learned_imu import load_imu_model, shipped_path
from maci2_ros.io.calibration import read_calibration, with_imu_file
from maci2_ros.io.camchain import Calibration
from maci2_ros.io.camera_choice import OnlyOneCamera, on_own_topic, require_first_two, with_lone_topic
from maci2_ros.io.driver_calibration import name_info_topics
from maci2_ros.io.recording import open_recording, recorded_calibration
from maci2_ros.io.text import read_yaml

CONFIGS = Path(__file__).parents[1] / "config"
DEFAULT_RIG = "euroc"
RECORDED_CONFIG = "maci2.yaml"
"""In a recording's folder, the config to use when none is named."""
_PATHS = (
    "calibration",
    "imu_calibration",
    "mask",
    "imu_model",
    "match_covariance",
    "macvo_path",
    "macvo_checkpoint",
)


@dataclass(frozen=True, eq=False)
class Configuration:
    rig: Rig
    settings: Settings
    description: str
    """Where they came from, for the log."""
    mounted: bool = True
    """False if the calibration gives no camera-IMU transform; the rig's is then a placeholder."""


def configure(*, config: str | Path = "", recording: str | Path = "", **overrides: Any) -> Configuration:
    """Combine a config (a shipped rig's name or a file) with `overrides`, which are `Settings`.

    The calibration is the first of: `calibration=`, the config's, the recording's, EuRoC's. With no
    config, a calibration that equals a shipped rig's brings that rig's settings.
    """
    return Request(config, recording, overrides).resolve_recorded()


class Request:
    """What the user asked for, before any calibration is read."""

    def __init__(self, config: str | Path, recording: str | Path, overrides: Mapping[str, Any]) -> None:
        if not config and recording and (recorded := Path(recording).expanduser() / RECORDED_CONFIG).exists():
            config = recorded
        self._config, self._given = str(config), _read_config(str(config)) if config else {}
        self._recording = recording
        self._overrides = {
            key: str(value) if isinstance(value, Path) else value for key, value in overrides.items()
        }
        self.settings = Settings().updated(self._given, self._config).updated(self._overrides, "arguments")
        if self.settings.mono:
            self.settings = self._combined({}, self._given, self.settings.cameras)

    @property
    def open_to_driver(self) -> bool:
        """Whether it names no calibration that would beat a driver's or a recording's."""
        return self.settings.calibration in ("", DRIVER)

    def resolve_recorded(self) -> Configuration:
        """With the recording's calibration, unless another is named; and with its one camera, if so."""
        try:
            return self._resolve_recorded()
        except OnlyOneCamera as only:
            if self.settings.cameras:
                raise
            overrides = self._overrides | {"cameras": only.camera}
            return Request(self._config, self._recording, overrides)._resolve_recorded()

    def _resolve_recorded(self) -> Configuration:
        wanted = self._recording and self.open_to_driver
        calibration = recorded_calibration(self._recording, self.settings) if wanted else None
        if calibration is None and self.settings.calibration == DRIVER:
            raise InputError(
                "the calibration is to be the driver's, but no CameraInfo was recorded on "
                f"{name_info_topics(self.settings)}: give a calibration file"
            )
        configuration = self.resolve(calibration)
        opened = wanted and calibration is None
        if self._recording and not (opened or configuration.settings.mono):
            _require_both_cameras(self._recording, configuration.settings)
        return configuration

    def resolve(self, found: Calibration | None) -> Configuration:
        """With the calibration that was `found` in a recording or heard from a driver, if any."""
        name = DEFAULT_RIG if self.open_to_driver else self.settings.calibration
        calibration = found or read_calibration(
            _find(name, CONFIGS / "calibration", "calibration"), self.settings
        )
        if self.settings.imu_calibration:
            calibration = with_imu_file(calibration, Path(self.settings.imu_calibration).expanduser())
        shipped = _shipped_name(calibration.rig)
        config = self._config or calibration.config or shipped
        given = self._given if self._config or not config else _read_config(config)
        if calibration.rig.stereo.mono:
            settings = self._combined(calibration.settings, given, calibration.settings["cameras"])
            settings = on_own_topic(
                calibration.camera_topics, settings, calibration.left_first, calibration.source
            )
        else:
            settings = Settings().updated(calibration.settings | given | self._overrides, "arguments")
            require_first_two(calibration.camera_topics, settings, calibration.source)
        settings = replace(settings, calibrate=settings.calibrate or not calibration.mounted)
        if settings.imu_model == "auto":
            usable = shipped_path(shipped).exists() and not settings.calibrate
            settings = replace(settings, imu_model=shipped if usable else "none")
        _check(settings)
        settings_source = f"config {config}" if config else "the settings for an unknown IMU"
        description = f"calibration {calibration.source}, {settings_source}, IMU model {settings.imu_model}"
        return Configuration(calibration.rig, settings, description, calibration.mounted)

    def _combined(self, implied: Mapping[str, Any], given: Mapping[str, Any], camera: str) -> Settings:
        """The settings for one camera, from the calibration's, the config's and the overrides."""
        (number,) = Settings(cameras=camera).camera_numbers or ()
        named = with_lone_topic(given, number) | with_lone_topic(self._overrides, number)
        return Settings().updated({**implied, **named, "cameras": camera}, "arguments")


def _require_both_cameras(recording: str | Path, settings: Settings) -> None:
    try:
        open_recording(recording, settings)
    except OnlyOneCamera:
        raise
    except InputError:
        pass  # Whoever reads the recording reports it.


def _check(settings: Settings) -> None:
    """What would fail in one node fails here, so that every node finds the same mistake."""
    if settings.calibrate and settings.imu_model != "none":
        raise InputError("calibration uses the raw IMU: set imu_model to none until the rig is calibrated")
    load_imu_model(settings.imu_model)
    Conventions.of(settings)
    if settings.mask:
        from maci2_ros.io.images import read_mask  # Two of the nodes do without OpenCV.

        read_mask(settings.mask)


def _find(name: str, folder: Path, what: str) -> Path:
    shipped = sorted(file.stem for file in folder.glob("*.yaml"))
    path = folder / f"{name}.yaml" if name in shipped else Path(name).expanduser()
    if not path.exists():
        raise InputError(f"the {what} {name} is neither a file nor one of: {', '.join(shipped)}")
    return path


def _read_config(name: str) -> dict[str, Any]:
    """A ROS parameter file, or its bare keys. Paths in it are relative to it."""
    path = _find(name, CONFIGS, "config")
    values = read_yaml(path)
    if "cam0" in values:
        raise InputError(f"{path} is a calibration: give it as the calibration, not as the config")
    nested = [
        node["ros__parameters"]
        for node in values.values()
        if isinstance(node, dict) and "ros__parameters" in node
    ]
    if not all(isinstance(parameters, dict) for parameters in nested):
        raise InputError(f"{path}: the settings must be indented below ros__parameters")
    if nested:
        values = {key: value for parameters in nested for key, value in parameters.items()}
    for key in _PATHS:
        if values.get(key) not in (None, "", DRIVER) and (beside := path.parent / str(values[key])).exists():
            values[key] = str(beside)
    return values


@cache
def _shipped_rigs(cameras: str) -> dict[str, Rig]:
    files = sorted((CONFIGS / "calibration").glob("*.yaml"))
    return {file.stem: read_calibration(file, Settings(cameras=cameras)).rig for file in files}


def _shipped_name(rig: Rig) -> str:
    """No two physical rigs calibrate to the same figures, so equal ones identify the IMU too."""
    choices = ("cam0", "cam1") if rig.stereo.mono else ("",)
    for name, shipped in (item for cameras in choices for item in _shipped_rigs(cameras).items()):
        same_lens = np.allclose(shipped.stereo.left.lens, rig.stereo.left.lens, atol=1e-3)
        if same_lens and np.allclose(shipped.T_imu_cam, rig.T_imu_cam, atol=1e-4):
            return name
    return ""

"""Decides which calibration and settings are in force."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from maci2_ros.errors import InputError
from maci2_ros.geometry.rig import Rig
from maci2_ros.inertial.conventions import imu_conversion
from maci2_ros.inertial.learned_imu import load_imu_model, shipped_path
from maci2_ros.io.calibration import Calibration, read_calibration
from maci2_ros.io.recording import recorded_calibration
from maci2_ros.io.text import read_yaml
from maci2_ros.settings import Settings

CONFIGS = Path(__file__).parent / "config"
DEFAULT_RIG = "euroc"
RECORDED_CONFIG = "maci2.yaml"
"""In a recording's folder, the config to use when none is named."""


@dataclass(frozen=True, eq=False)
class Configuration:
    rig: Rig
    settings: Settings
    description: str
    """Where they came from, for the log."""


def configure(*, config: str | Path = "", recording: str | Path = "", **overrides: Any) -> Configuration:
    """Combine a config (a shipped rig's name or a file) with `overrides`, which are `Settings`.

    The calibration is the first of: `calibration=`, the config's, the recording's, EuRoC's. With no
    config, a calibration that equals a shipped rig's brings that rig's settings.
    """
    overrides = {name: str(value) if isinstance(value, Path) else value for name, value in overrides.items()}
    if not config and recording and (recorded := Path(recording).expanduser() / RECORDED_CONFIG).exists():
        config = recorded
    given = _read_config(str(config)) if config else {}
    named = Settings().updated(given, str(config)).updated(overrides, "arguments").calibration
    calibration = (
        _load_calibration(named)
        if named
        else (recorded_calibration(recording) if recording else None) or _load_calibration(DEFAULT_RIG)
    )
    shipped = _shipped_name(calibration.rig)
    if not config and (config := calibration.config or shipped):
        given = _read_config(config)
    settings = Settings().updated(calibration.topics | given | overrides, "arguments")
    settings = replace(settings, calibrate=settings.calibrate or not calibration.mounted)
    if settings.imu_model == "auto":
        usable = shipped_path(shipped).exists() and not settings.calibrate
        settings = replace(settings, imu_model=shipped if usable else "none")
    if settings.calibrate and settings.imu_model != "none":
        raise InputError("calibration uses the raw IMU: set imu_model to none until the rig is calibrated")
    # These fail here, so that every node finds the same mistake.
    load_imu_model(settings.imu_model)
    imu_conversion(settings)
    settings_source = f"config {config}" if config else "the settings for an unknown IMU"
    description = f"calibration {calibration.source}, {settings_source}, IMU model {settings.imu_model}"
    return Configuration(calibration.rig, settings, description)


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
    for key in ("calibration", "imu_model", "match_covariance", "macvo_path", "macvo_checkpoint"):
        if values.get(key) and (beside := path.parent / str(values[key])).exists():
            values[key] = str(beside)
    return values


def _load_calibration(name: str) -> Calibration:
    return read_calibration(_find(name, CONFIGS / "calibration", "calibration"))


def _shipped_name(rig: Rig) -> str:
    """No two physical rigs calibrate to the same figures, so equal ones identify the IMU too."""
    for file in sorted((CONFIGS / "calibration").glob("*.yaml")):
        shipped = read_calibration(file).rig
        if np.allclose(shipped.stereo.left.lens, rig.stereo.left.lens, atol=1e-3) and np.allclose(
            shipped.T_imu_cam, rig.T_imu_cam, atol=1e-4
        ):
            return file.stem
    return ""

"""What a user can set. Each field is a ROS parameter of the nodes and a key of a rig's config."""

import difflib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from typing import Any

from maci2_ros.errors import InputError


def setting(default: Any, description: str, limits: tuple[float, float] | None = None) -> Any:
    """A dataclass field that the command line and the nodes can describe and check."""
    return field(default=default, metadata={"description": description, "limits": limits})


@dataclass(frozen=True)
class Settings:
    """The defaults are for a rig that nothing is known about."""

    calibration: str = setting("", "A calibration file or folder, or a shipped rig's name.")
    calibrate: bool = setting(False, "Estimate the camera-IMU transform and time offset from no guess.")
    left_topic: str = setting("/cam0/image_raw", "The left camera's sensor_msgs/Image topic.")
    right_topic: str = setting("/cam1/image_raw", "The right camera's sensor_msgs/Image topic.")
    imu_topic: str = setting("/imu0", "The sensor_msgs/Imu topic.")
    imu_model: str = setting(
        "auto", "A learned IMU model's name or file; none; or auto: a shipped rig's own model."
    )
    imu_axes: str = setting("x y z", "The IMU frame's axes in terms of the driver's, as in \"x -y z\".")
    gyro_scale: float = setting(1.0, "Takes the gyro to rad/s: 0.0174533 for deg/s.", (1e-6, 1e3))
    accel_scale: float = setting(1.0, "Takes the accelerometer to m/s²: 9.81 for g.", (1e-6, 1e3))
    matcher: str = setting("sparse", "sparse, or macvo for the MAC-VO authors' dense network.")
    match_covariance: str = setting(
        "learned", "The sparse matcher's: learned, a model file, analytic, constant or identity."
    )
    macvo_path: str = setting("", "A checkout of MAC-VO, with its submodules.")
    macvo_checkpoint: str = setting(
        "", "MAC-VO's weights, if not the checkout's Model/MACVO_FrontendCov.pth."
    )
    accel_bias_sigma: float = setting(
        0.6, "The accelerometer's bias per axis, one sigma, in m/s².", (1e-4, 5.0)
    )
    gyro_bias_sigma: float = setting(0.05, "The gyro's bias per axis, one sigma, in rad/s.", (1e-5, 1.0))
    gravity_magnitude: float = setting(9.81, "Local gravity, in m/s².", (0.5, 30.0))
    max_gravity_sigma_deg: float = setting(
        1.0, "Accept no state whose gravity is less certain.", (1e-3, 30.0)
    )
    max_velocity_sigma: float = setting(
        0.05, "Accept no state whose velocity (m/s) is less certain.", (1e-4, 10.0)
    )
    keyframe_period: float = setting(0.2, "Seconds between keyframes.", (0.01, 1.0))
    adaptive_keyframes: bool = setting(True, "Take keyframes sooner at the start and in fast motion.")

    @property
    def bias_sigmas(self) -> tuple[float, ...]:
        return (self.gyro_bias_sigma,) * 3 + (self.accel_bias_sigma,) * 3

    def updated(self, changes: Mapping[str, Any], source: str) -> "Settings":
        """With `changes` checked and applied. `source` names them in an error."""
        known = {entry.name: entry for entry in fields(self)}
        checked: dict[str, Any] = {}
        for name, value in changes.items():
            if name not in known:
                close = difflib.get_close_matches(str(name), known, 1)
                hint = f"did you mean {close[0]}?" if close else f"the settings are {', '.join(known)}"
                raise InputError(f"{source}: there is no setting {name!r}; {hint}")
            kind, limits = type(known[name].default), known[name].metadata["limits"]
            checked[name] = value
            if kind is float and type(value) in (int, str):
                with suppress(ValueError):
                    checked[name] = float(value)
            if not isinstance(checked[name], kind):
                wanted = {float: "a number", bool: "true or false", str: "text"}[kind]
                raise InputError(f"{source}: {name} must be {wanted}, not {value!r}")
            if limits and not limits[0] <= checked[name] <= limits[1]:
                raise InputError(f"{source}: {name} must be from {limits[0]:g} to {limits[1]:g}, not {value}")
        if checked.get("matcher", "sparse") not in ("sparse", "macvo"):
            raise InputError(f"{source}: matcher must be sparse or macvo, not {checked['matcher']!r}")
        return replace(self, **checked)

"""What a user can set. Each field is a launch argument and a ROS parameter. It imports nothing heavy."""

import difflib
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import Field, dataclass, field, fields, replace
from typing import Any, Self

from maci2_ros.base.errors import InputError

MAX_IMAGE_SIDE = 8192
MAX_CAMERAS = 100
DRIVER = "driver"
"""As the calibration: the one that the driver publishes, and no other."""
TOPICS = "left_topic", "right_topic"
USE_ONE_CAMERA = "to use one camera alone, set cameras to cam0 or cam1"


def setting(
    default: Any, description: str, limits: tuple[float, float] | None = None, choices: tuple[str, ...] = ()
) -> Any:
    """A dataclass field that the command line, the launch file and the nodes can describe and check."""
    return field(default=default, metadata={"description": description, "limits": limits, "choices": choices})


def describe(entry: "Field[Any]") -> str:
    """A `setting`'s description, with its range and its default."""
    limits = entry.metadata["limits"]
    return (
        entry.metadata["description"]
        + (f" From {limits[0]:g} to {limits[1]:g}." if limits else "")
        + (
            f" Default: {str(entry.default).lower() if entry.type is bool else entry.default}."
            if entry.default != ""
            else ""
        )
    )


@dataclass(frozen=True)
class Described:
    """A record of `setting` fields."""

    @classmethod
    def own(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        """Those of the `values` that are this record's."""
        return {entry.name: values[entry.name] for entry in fields(cls) if entry.name in values}

    def updated(self, changes: Mapping[str, Any], source: str) -> Self:
        """With `changes` checked and applied. `source` names them in an error."""
        known = {entry.name: entry for entry in fields(self)}
        checked: dict[str, Any] = {}
        for name, value in changes.items():
            if name not in known:
                close = difflib.get_close_matches(str(name), known, 1)
                hint = f"did you mean {close[0]}?" if close else f"the settings are {', '.join(known)}"
                raise InputError(f"{source}: there is no setting {name!r}; {hint}")
            kind, about = type(known[name].default), known[name].metadata
            checked[name] = value
            if kind is float and type(value) in (int, str):
                with suppress(ValueError):
                    checked[name] = float(value)
            if kind is bool and isinstance(value, str):
                checked[name] = {"true": True, "false": False}.get(value.lower())
            if not isinstance(checked[name], kind):
                wanted = {float: "a number", bool: "true or false", str: "text"}[kind]
                raise InputError(f"{source}: {name} must be {wanted}, not {value!r}")
            if (limits := about["limits"]) and not limits[0] <= checked[name] <= limits[1]:
                raise InputError(f"{source}: {name} must be from {limits[0]:g} to {limits[1]:g}, not {value}")
            if about["choices"] and value not in about["choices"]:
                raise InputError(f"{source}: {name} must be {' or '.join(about['choices'])}, not {value!r}")
        return replace(self, **checked)


@dataclass(frozen=True)
class Settings(Described):
    """Also the keys of a rig's config, and options of `maci2`. The defaults are for an unknown rig."""

    calibration: str = setting("", "A calibration file or folder, a shipped rig's name, or driver.")
    imu_calibration: str = setting("", "Kalibr's or OpenVINS's IMU file, for its noise figures and topic.")
    calibrate: bool = setting(False, "Estimate the camera-IMU transform and time offset from no guess.")
    left_topic: str = setting("/cam0/image_raw", "The left or only camera's Image or CompressedImage topic.")
    right_topic: str = setting(
        "/cam1/image_raw", "The right camera's; the same as left_topic if one image has both."
    )
    swap_cameras: bool = setting(False, "The left camera's images and the right's have changed places.")
    cameras: str = setting(
        "",
        'One camera to use alone, as in "cam0"; or the left and the right of more than two, as in '
        '"cam2 cam3". If empty, the topics choose.',
    )
    imu_topic: str = setting("/imu0", "The sensor_msgs/Imu topic.")
    left_info_topic: str = setting("", "The left CameraInfo topic, if not camera_info beside the images.")
    right_info_topic: str = setting("", "The right CameraInfo topic, if not camera_info beside the images.")
    rectified: bool = setting(False, "The images are rectified, though left_topic has no 'rect' in it.")
    mask: str = setting("", "An image of the left camera's size, black where the view is to be ignored.")
    imu_model: str = setting(
        "auto", "A learned IMU model's name or file; none; or auto: a shipped rig's own model."
    )
    imu_axes: str = setting("x y z", "The IMU frame's axes in terms of the driver's, as in \"x -y z\".")
    accel_axes: str = setting("", "The same for the accelerometer alone, if it differs from the gyro.")
    gyro_scale: float = setting(1.0, "Takes the gyro to rad/s: 0.0174533 for deg/s.", (1e-6, 1e3))
    accel_scale: float = setting(1.0, "Takes the accelerometer to m/s²: 9.81 for g.", (1e-6, 1e3))
    matcher: str = setting(
        "sparse", "sparse, or macvo for the MAC-VO authors' dense network.", choices=("sparse", "macvo")
    )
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
        10.0, "Accept no state whose gravity is less certain.", (1e-3, 30.0)
    )
    max_velocity_sigma: float = setting(
        0.0,
        "Accept no state whose velocity (m/s) is less certain. Zero is 0.25 plus a quarter of the speed.",
        (0.0, 10.0),
    )
    keyframe_period: float = setting(0.2, "Seconds between keyframes.", (0.01, 1.0))
    adaptive_keyframes: bool = setting(True, "Take keyframes sooner at the start and in fast motion.")

    def velocity_limit(self, speed: float) -> float:
        """Errors of scale and mounting grow with the speed, so by default the limit does too."""
        return self.max_velocity_sigma or (1.0 + speed) / 4

    @property
    def bias_sigmas(self) -> tuple[float, ...]:
        return (self.gyro_bias_sigma,) * 3 + (self.accel_bias_sigma,) * 3

    @property
    def only_camera(self) -> int | None:
        """The number of the camera that is used alone. A `Configuration` has it if its rig has one camera."""
        numbers = self.camera_numbers or ()
        return numbers[0] if len(numbers) == 1 else None

    @property
    def mono(self) -> bool:
        return self.only_camera is not None

    @property
    def camera_sources(self) -> tuple[int, ...]:
        """The number under which each camera in use is recorded. An odd one alone is a pair's right."""
        numbers = self.camera_numbers or (0, 1)
        if self.mono and self.swap_cameras and self.left_topic and self.right_topic:
            return (numbers[0] ^ 1,)
        return numbers

    @property
    def topic_settings(self) -> tuple[str, ...]:
        """The names of those that give the images in use."""
        return (TOPICS[self.camera_sources[0] % 2],) if self.mono else TOPICS

    @property
    def image_topics(self) -> tuple[str, ...]:
        return tuple(getattr(self, name) for name in self.topic_settings)

    @property
    def side_by_side(self) -> bool:
        """Whether each image holds both views."""
        return self.left_topic == self.right_topic

    @property
    def camera_numbers(self) -> tuple[int, ...] | None:
        if not self.cameras:
            return None
        found = re.fullmatch(r"(?:cam)?(\d\d?)(?:[ ,]+(?:cam)?(\d\d?))?", self.cameras.strip())
        numbers = tuple(int(number) for number in found.groups() if number) if found else ()
        if not numbers or len(set(numbers)) < len(numbers):
            raise InputError(
                f'cameras must name one, as in "cam0", or two, as in "cam2 cam3", not {self.cameras!r}'
            )
        return numbers

    @property
    def images_are_rectified(self) -> bool:
        """It decides which half of a CameraInfo describes them."""
        topic = re.sub(r"(unrect|(?<![a-z])(un|non|not|no)_?rect)", "", self.image_topics[0].lower())
        return self.rectified or "rect" in re.split("[/_]", topic) or "rectified" in topic


@dataclass(frozen=True)
class NodeSettings(Described):
    """What only the nodes take."""

    config: str = setting("", "A shipped rig's name, or a config file.")
    bag: str = setting("", "A ROS 1 bag, a ROS 2 bag, or a data set's folder or zip to play.")
    rate: float = setting(1.0, "How fast the data comes, over real time.", (1e-3, 1e3))
    start: float = setting(0.0, "Seconds of the bag to skip, from its first image.", (0.0, 1e9))
    once: bool = setting(False, "Publish one state, then idle until reset.")
    world_frame: str = setting("odom", "The frame id of the world.")
    base_frame: str = setting(
        "", "The robot's frame, such as base_link, for fast_odometry. If empty, the IMU's."
    )
    imu_in_base: str = setting(
        "", 'The IMU\'s pose in base_frame, if not from /tf_static: "x y z roll pitch yaw", in m and rad.'
    )
    publish_tf: bool = setting(
        False,
        "Broadcast base_frame on /tf at the IMU's rate; without one, the IMU's and the camera's frames.",
    )
    calibration_output: str = setting("calibration", "The folder that the save_calibration service writes.")
    overwrite_calibration: bool = setting(False, "Let save_calibration replace earlier files.")
    report_bad_setup: bool = setting(True, "False where another node reports the same mistake.")
    epochs_before: float = setting(0.0, "Epochs are numbered from above this, for a restart.", (0.0, 4e9))


@dataclass(frozen=True)
class LaunchSettings(Described):
    """What only the launch file takes."""

    namespace: str = setting("maci2", "Of the nodes and their outputs.")
    stay: bool = setting(False, "Keep the nodes running after the bag has ended.")
    separate_processes: bool = setting(False, "Run each node in a process of its own, with no restarts.")
    rviz: bool = setting(False, "Show the path, the landmarks, the arrows and the matches in RViz.")
    use_sim_time: bool = setting(False, "Stamp /diagnostics by /clock. All else goes by the data's stamps.")
    help: bool = setting(False, "Describe every argument, and start nothing.")


def refuse_misspelt(names: Iterable[str], known: Iterable[str], what: str) -> None:
    """Names that resemble none of ours pass: a launch and a parameter file may serve other nodes too."""
    known = list(known)
    for name in names:
        if name not in known and (close := difflib.get_close_matches(name.lower(), known, 1, cutoff=0.85)):
            raise InputError(f"there is no {what} {name!r}; did you mean {close[0]}?")

"""Reads calibrations: Kalibr's camchain, OpenVINS's form of it, ASL's sensor.yaml files, and VBR's."""

from dataclasses import dataclass, field, fields, replace
from typing import Literal, cast

import numpy as np

from maci2_ros.base.errors import InputError
from maci2_ros.base.numerics import Array
from maci2_ros.configuration.settings import MAX_IMAGE_SIDE
from maci2_ros.geometry.camera import Camera
from maci2_ros.geometry.rig import TARGET_SIGMAS, ImuNoise, Rig, Stereo, with_unknown_offset
from maci2_ros.geometry.rotations import invert
from maci2_ros.io import foreign_calibration
from maci2_ros.io.imu_calibration import read_intrinsics, read_noise
from maci2_ros.io.saved_calibration import check_version, with_saved
from maci2_ros.io.section import Section
from maci2_ros.io.text import File

_MODELS: dict[str, Literal["radtan", "equidistant"]] = {
    "radtan": "radtan", "radial-tangential": "radtan", "plumb_bob": "radtan", "rational_polynomial": "radtan",
    "none": "radtan", "equidistant": "equidistant", "equi": "equidistant", "fisheye": "equidistant",
}  # fmt: skip
_COEFFICIENTS = {"radtan": (4, 5, 8), "equidistant": (4,)}
_BASELINES = 0.005, 5.0
_MOUNTINGS = "T_cam_imu", "T_imu_cam"
_TIMESHIFT = "timeshift_cam_imu"
VBR_CALIBRATION = "vbr_calib.yaml"
_CAMCHAINS = (
    "camchain-imucam.yaml",
    "camchain.yaml",
    "dso/camchain.yaml",
    "kalibr_imucam_chain.yaml",
    VBR_CALIBRATION,
)
_IMU_FILES = "imu.yaml", "dso/imu_config.yaml", "kalibr_imu_chain.yaml"


@dataclass(frozen=True, eq=False)
class Calibration:
    rig: Rig
    source: str
    topics: dict[str, str] = field(default_factory=dict)
    """The topic settings that the file names."""
    config: str = ""
    """The shipped config that the file's form implies."""
    mounted: bool = True
    """False if it gives no camera-IMU transform; the rig's is then a placeholder."""
    saved: bool = False
    """It is our own estimate, whose mounting and bias hold only with its own IMU intrinsics."""


def read_calibration(path: File, rectified: bool = False) -> Calibration:
    """From any of the files and folders that docs/rigs.md lists. `rectified` is for camera_info files."""
    if not path.is_dir():
        return _read_file(path, rectified)
    if calibration := find_calibration(path):
        return calibration
    if not (left := path / foreign_calibration.CAMERA_INFO_FILES[0]).exists():
        raise InputError(f"{path} holds no camchain.yaml, cam0/sensor.yaml, or left.yaml and right.yaml")
    return _read_file(left, rectified)


def find_calibration(folder: File) -> Calibration | None:
    """The calibration that EuRoC, TUM-VI, VBR or OpenVINS would keep in this folder."""
    for sensors in (folder / "mav0", folder):
        if (sensors / "cam0/sensor.yaml").exists():
            return _read_sensor_files(sensors)
    camchain, imu = (
        next((folder / name for name in names if (folder / name).exists()), None)
        for names in (_CAMCHAINS, _IMU_FILES)
    )
    calibration = None if camchain is None else _read_file(camchain)
    return with_imu_file(calibration, imu) if calibration and imu else calibration


def with_imu_file(calibration: Calibration, file: File) -> Calibration:
    """With the noise figures, the intrinsics and the topic of Kalibr's or OpenVINS's IMU file."""
    imu = Section.open(file)
    imu = imu.section("imu0") if "imu0" in imu.values else imu
    imu.key("rostopic", *(key.name for key in fields(ImuNoise)))
    rig = replace(calibration.rig, imu_noise=read_noise(imu))
    intrinsics = read_intrinsics(imu)
    # A file that is given for its noise figures alone leaves the intrinsics of an earlier one.
    if not calibration.saved and not np.array_equal(intrinsics, np.eye(6)):
        rig = replace(rig, imu_intrinsics=intrinsics)
    return replace(calibration, rig=rig, topics=calibration.topics | _topics({"imu_topic": imu}))


def _read_sensor_files(folder: File) -> Calibration:
    left, right = Section.open(folder / "cam0/sensor.yaml"), Section.open(folder / "cam1/sensor.yaml")
    imu_file = folder / "imu0/sensor.yaml"
    imu = Section.open(imu_file) if imu_file.exists() else Section({}, "")
    T_body_imu = imu.transform("T_BS") if "T_BS" in imu.values else np.eye(4)
    T_body_left = left.transform("T_BS")
    stereo = _stereo(left, right, invert(right.transform("T_BS")) @ T_body_left)
    return Calibration(Rig(stereo, invert(T_body_imu) @ T_body_left, 0.0, read_noise(imu)), str(folder))


def _read_file(file: File, rectified: bool = False) -> Calibration:
    folder = cast(File, file.parent)
    document, sigmas = foreign_calibration.as_camchain(Section.open(file), file, rectified)
    if "cam_l" in document.values:
        return _parse_vbr(document)
    if "relative_config_imucam" in document.values:  # OpenVINS's estimator_config.yaml.
        chain, imu = (
            folder / str(document.values[document.key(f"relative_config_{key}")]) for key in ("imucam", "imu")
        )
        return with_imu_file(parse_camchain(Section.open(chain)), imu)
    # Kalibr and OpenVINS name the IMU's file after the cameras'.
    imu = folder / file.name.replace("camchain-imucam", "imu").replace("imucam_chain", "imu_chain")
    calibration = parse_camchain(document, sigmas)
    return with_imu_file(calibration, imu) if imu.name != file.name and imu.exists() else calibration


def _parse_vbr(document: Section) -> Calibration:
    left, right, imu = (document.section(name) for name in ("cam_l", "cam_r", "imu"))
    T_body_left = left.transform("T_b")
    stereo = _stereo(left, right, invert(right.transform("T_b")) @ T_body_left)
    T_imu_left = invert(imu.transform("T_b")) @ T_body_left
    time_offset, covariance = _timing(left if _TIMESHIFT in left.values else imu, TARGET_SIGMAS)
    rig = Rig(stereo, T_imu_left, time_offset, read_noise(imu), calibration_covariance=covariance)
    return Calibration(rig, document.where, config="vbr")


def vbr_imu_in_body(file: File) -> Array:
    """`T_body_imu`. VBR's ground truth is of the body, which is the lidar."""
    return Section.open(file).section("imu").transform("T_b")


def parse_camchain(chain: Section, sigmas: Array = TARGET_SIGMAS) -> Calibration:
    """`sigmas` are those of its source, for a camchain that states none."""
    left, right = chain.section("cam0"), chain.section("cam1")
    ours = left.section("maci2") if "maci2" in left.values else None
    if ours:
        check_version(ours)
    imu = ours if ours and "imu0" not in chain.values else chain
    imu = imu.section("imu0") if "imu0" in imu.values else imu
    mounted = any(key in left.values for key in _MOUNTINGS)
    T_imu_left = _camera_in_imu(left) if mounted else np.eye(4)
    chained = "T_cn_cnm1" in right.values or not mounted
    T_right_left = right.transform("T_cn_cnm1") if chained else invert(_camera_in_imu(right)) @ T_imu_left
    time_offset, covariance = _timing(left, sigmas)
    rig = Rig(
        _stereo(left, right, T_right_left),
        T_imu_left,
        time_offset,
        read_noise(imu),
        calibration_covariance=covariance,
        imu_intrinsics=read_intrinsics(imu),
    )
    topics = _topics({"left_topic": left, "right_topic": right, "imu_topic": imu})
    rig = with_saved(rig, ours) if ours else rig
    return Calibration(rig, chain.where, topics, mounted=mounted, saved=ours is not None)


def _timing(sensor: Section, sigmas: Array) -> tuple[float, Array]:
    """The time offset, and the whole calibration's covariance."""
    sigmas = sigmas if _TIMESHIFT in sensor.values else with_unknown_offset(sigmas)
    return sensor.number(_TIMESHIFT, 0.0), np.diag(sigmas**2)


def _topics(sensors: dict[str, Section]) -> dict[str, str]:
    return {name: str(topic) for name, sensor in sensors.items() if (topic := sensor.values.get("rostopic"))}


def _camera_in_imu(camera: Section) -> Array:
    key = camera.key(*_MOUNTINGS)
    return camera.transform(key) if key == "T_imu_cam" else invert(camera.transform(key))


def _stereo(left: Section, right: Section, T_right_left: Array) -> Stereo:
    stereo = Stereo(_camera(left), _camera(right), T_right_left)
    if not _BASELINES[0] <= stereo.baseline <= _BASELINES[1]:
        raise InputError(
            f"{right.where}: the cameras are {stereo.baseline:g} m apart; "
            f"the baseline must be from {_BASELINES[0]} to {_BASELINES[1]:g}, in metres: calibrate "
            "the cameras as a pair"
        )
    return stereo


def _camera(section: Section) -> Camera:
    projection = str(section.values.get("camera_model", "pinhole")).lower()
    distortion = str(section.values[section.key("distortion_model")]).lower()
    if projection != "pinhole" or distortion not in _MODELS:
        raise InputError(
            f"{section.where}: the camera model {projection}-{distortion} is not supported; "
            "calibrate with pinhole-radtan or pinhole-equi"
        )
    model = _MODELS[distortion]
    coefficients: list[float] = []
    if distortion != "none":
        key = section.key("distortion_coeffs", "distortion_coefficients")
        coefficients = section.numbers(key, _COEFFICIENTS[model]).tolist()
    width, height = (int(side) for side in section.numbers("resolution", (2,)))
    fx, fy, cx, cy = section.numbers("intrinsics", (4,)).tolist()
    if not 128 <= min(width, height) <= max(width, height) <= MAX_IMAGE_SIDE:
        raise InputError(
            f"{section.where}: each side must have 128 to {MAX_IMAGE_SIDE} pixels, not {width}x{height}"
        )
    if not (fx > 1 and 0.5 < fy / fx < 2 and 0 < cx < width and 0 < cy < height):
        raise InputError(
            f"{section.where}: {[fx, fy, cx, cy]} cannot be fx, fy, cx, cy of a {width}x{height} image"
        )
    return Camera(width, height, fx, fy, cx, cy, model, tuple(coefficients))

"""Finds and reads a calibration, in any of the forms that docs/rigs.md lists."""

import re
from dataclasses import replace
from typing import cast

import numpy as np

from maci2_ros.base.errors import InputError
from maci2_ros.base.numerics import Array
from maci2_ros.configuration.settings import Settings
from maci2_ros.geometry.rig import TARGET_SIGMAS, Rig, Stereo
from maci2_ros.geometry.rotations import invert
from maci2_ros.io.camchain import (
    TIMESHIFT,
    Calibration,
    checked_stereo,
    named_topics,
    parse_camchain,
    timing,
)
from maci2_ros.io.camera_choice import camera_settings, choose_cameras, usual_topic
from maci2_ros.io.foreign.camera_info import CAMERA_INFO_FILES
from maci2_ros.io.foreign.forms import as_camchain
from maci2_ros.io.foreign.kitti import KITTI_FILES
from maci2_ros.io.imu_calibration import NOISES, read_intrinsics, read_noise
from maci2_ros.io.lenses import read_lens
from maci2_ros.io.section import Section
from maci2_ros.io.text import File

VBR_CALIBRATION = "vbr_calib.yaml"
_CAMCHAINS = (
    "camchain-imucam.yaml",
    "camchain.yaml",
    "dso/camchain.yaml",
    "kalibr_imucam_chain.yaml",
    VBR_CALIBRATION,
)
_CAMERA = re.compile(r"cam\d\d?")
_IMU_FILES = "imu.yaml", "dso/imu_config.yaml", "kalibr_imu_chain.yaml"


def read_calibration(path: File, settings: Settings | None = None) -> Calibration:
    """From a file or a folder. `settings` say which cameras are meant, and whether they are rectified."""
    settings = settings or Settings()
    if not path.is_dir():
        return _read_file(path, settings)
    if calibration := find_calibration(path, settings):
        return calibration
    if not (file := _first_of(path, *CAMERA_INFO_FILES, "ost.yaml", KITTI_FILES[0], "calibration.json")):
        raise InputError(
            f"{path} holds no camchain.yaml, cam0/sensor.yaml, left.yaml, ost.yaml, {KITTI_FILES[0]} "
            "or calibration.json"
        )
    return _read_file(file, settings)


def find_calibration(folder: File, settings: Settings) -> Calibration | None:
    """The calibration that EuRoC, TUM-VI, VBR or OpenVINS would keep in this folder."""
    for sensors in (folder / "mav0", folder):
        if _first_of(sensors, "cam0/sensor.yaml", "cam1/sensor.yaml"):
            return _read_sensor_files(sensors, _sensor_files(sensors, settings), settings)
    camchain, imu = _first_of(folder, *_CAMCHAINS), _first_of(folder, *_IMU_FILES)
    calibration = None if camchain is None else _read_file(camchain, settings)
    return with_imu_file(calibration, imu) if calibration and imu else calibration


def with_imu_file(calibration: Calibration, file: File) -> Calibration:
    """With the noise figures, the intrinsics and the topic of Kalibr's or OpenVINS's IMU file."""
    imu = Section.open(file)
    imu = imu.section("imu0") if "imu0" in imu.values else imu
    imu.key("rostopic", *NOISES)
    rig = replace(calibration.rig, imu_noise=read_noise(imu))
    intrinsics = read_intrinsics(imu)
    # A file that is given for its noise figures alone leaves the intrinsics of an earlier one.
    if not calibration.saved and not np.array_equal(intrinsics, np.eye(6)):
        rig = replace(rig, imu_intrinsics=intrinsics)
    return replace(calibration, rig=rig, settings=calibration.settings | named_topics({"imu_topic": imu}))


def vbr_imu_in_body(file: File) -> Array:
    """`T_body_imu`. VBR's ground truth is of the body, which is the lidar."""
    return Section.open(file).section("imu").transform("T_b")


def _first_of(folder: File, *names: str) -> File | None:
    return next((folder / name for name in names if (folder / name).exists()), None)


def _sensor_files(folder: File, settings: Settings) -> dict[str, File]:
    """By camera. Unless one camera is asked for, cam0's and cam1's are listed even if they are missing."""
    needed = () if settings.mono else ("cam0", "cam1")
    files = {own.name: own / "sensor.yaml" for own in folder.iterdir() if _CAMERA.fullmatch(own.name)}
    return {name: file for name, file in files.items() if name in needed or file.exists()}


def _read_sensor_files(folder: File, cameras: dict[str, File], settings: Settings) -> Calibration:
    imu_file = folder / "imu0/sensor.yaml"
    imu = Section.open(imu_file) if imu_file.exists() else Section({}, "")
    T_imu_body = invert(imu.transform("T_BS")) if "T_BS" in imu.values else np.eye(4)
    chain = {"imu0": vars(read_noise(imu))}
    for name, file in cameras.items():
        camera = Section.open(file)
        chain[name] = {
            **camera.values,
            "T_imu_cam": T_imu_body @ camera.transform("T_BS"),
            TIMESHIFT: 0.0,
        }
    return parse_camchain(Section(chain, str(folder)), settings=settings)


def _read_file(file: File, settings: Settings) -> Calibration:
    folder = cast(File, file.parent)
    document, sigmas = as_camchain(Section.open(file), file, settings.images_are_rectified)
    if "cam_l" in document.values:
        return _parse_vbr(document, settings)
    if "T_BS" in document.values:  # One camera's sensor.yaml, in its recording or taken out of it.
        if _CAMERA.fullmatch(folder.name):
            return _read_sensor_files(cast(File, folder.parent), {folder.name: file}, settings)
        return _read_sensor_files(folder, {"cam0": file}, settings)
    if "relative_config_imucam" in document.values:  # OpenVINS's estimator_config.yaml.
        chain, imu = (
            folder / str(document.values[document.key(f"relative_config_{key}")]) for key in ("imucam", "imu")
        )
        if document.number("max_cameras", 2) == 1 and not settings.cameras:
            settings = replace(settings, cameras="cam0")
        return with_imu_file(parse_camchain(Section.open(chain), settings=settings), imu)
    # Kalibr and OpenVINS name the IMU's file after the cameras'.
    imu = folder / file.name.replace("camchain-imucam", "imu").replace("imucam_chain", "imu_chain")
    calibration = parse_camchain(document, sigmas, settings)
    return with_imu_file(calibration, imu) if imu.name != file.name and imu.exists() else calibration


def _parse_vbr(document: Section, settings: Settings) -> Calibration:
    topics = {k: usual_topic(k) for k in range(2)}
    numbers = choose_cameras(topics, settings, document.where) if settings.mono else (0, 1)
    left, *others = (document.section(("cam_l", "cam_r")[k]) for k in numbers)
    imu, T_body_left, stereo = document.section("imu"), left.transform("T_b"), Stereo.single(read_lens(left))
    for right in others:
        T_right_left = invert(right.transform("T_b")) @ T_body_left
        stereo = checked_stereo(Stereo(stereo.left, read_lens(right), T_right_left), right.where)
    T_imu_left = invert(imu.transform("T_b")) @ T_body_left
    time_offset, covariance = timing(left if TIMESHIFT in left.values else imu, TARGET_SIGMAS)
    rig = Rig(stereo, T_imu_left, time_offset, read_noise(imu), calibration_covariance=covariance)
    return Calibration(rig, document.where, camera_settings(numbers, topics) if stereo.mono else {}, "vbr")

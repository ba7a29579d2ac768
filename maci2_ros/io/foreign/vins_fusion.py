"""VINS-Fusion's config with the camera files beside it, and VINS-Mono's, which holds its camera."""

from contextlib import suppress
from typing import Any, cast

import numpy as np

from maci2_ros.base.errors import InputError
from maci2_ros.base.numerics import Array
from maci2_ros.geometry.rig import GUESS_SIGMAS, TARGET_SIGMAS, with_unknown_offset
from maci2_ros.geometry.rotations import invert, transform
from maci2_ros.io.imu_calibration import NOISES
from maci2_ros.io.lenses import lens_keys
from maci2_ros.io.section import Section
from maci2_ros.io.text import File

_NO_GUESS = 2
# Its four noise figures are per sample, and it states no rate. The estimator fits the noise's scale anyway.
_USUAL_IMU_RATE = 200.0


def vins_fusion_chain(config: Section, folder: File) -> dict[str, Any]:
    stated = config.number("num_of_cam", 2 if config.values.keys() & {"cam1_calib", "body_T_cam1"} else 1)
    chain = {"imu0": _imu(config)}
    for k in range(1 if stated == 1 else 2):
        lens = _lens(Section.open(folder / str(config.values[config.key(f"cam{k}_calib")])))
        chain[f"cam{k}"] = lens | _stream(config, f"image{k}_topic")
    if "cam1" in chain:
        chain["cam1"]["T_cn_cnm1"] = _link(config)
    # Without an IMU the body is any frame, and often the left camera's.
    if _mode(config, "imu", 1) and _mode(config, "estimate_extrinsic", 2) != _NO_GUESS:
        chain["cam0"]["T_imu_cam"] = config.transform("body_T_cam0")
    return chain


def vins_mono_chain(config: Section) -> dict[str, Any]:
    camera = _lens(config) | _stream(config, "image_topic")
    if _mode(config, "estimate_extrinsic", 2) != _NO_GUESS:
        position = config.numbers("extrinsicTranslation", (3,))
        camera["T_imu_cam"] = transform(config.rotation("extrinsicRotation"), position)
    return {"imu0": _imu(config), "cam0": camera}


def camodocal_chain(camera: Section, file: File) -> dict[str, Any]:
    """A camera's file by itself. A config that names it would know more: the mounting, or a second camera."""
    for other in cast(File, file.parent).iterdir():
        keys: Any = {}
        with suppress(InputError):
            keys = Section.open(other).values if other.suffix == ".yaml" else {}
        if file.name in (keys.get("cam0_calib"), keys.get("cam1_calib")):
            raise InputError(
                f"{file} holds only a lens: give the VINS-Fusion config that names it, {other.name}"
            )
    return {"cam0": _lens(camera)}


def _imu(config: Section) -> dict[str, Any]:
    per_sample = config.renamed(NOISES, ("gyr_n", "acc_n", "gyr_w", "acc_w"))
    densities = {name: per_sample.number(name, 0.0) / np.sqrt(_USUAL_IMU_RATE) for name in per_sample.values}
    return densities | dict(config.renamed(["rostopic"], ["imu_topic"]).values)


def _stream(config: Section, topic_key: str) -> dict[str, Any]:
    return dict(config.renamed(("rostopic", "timeshift_cam_imu"), (topic_key, "td")).values)


def _link(config: Section) -> Array:
    if not {"body_T_cam0", "body_T_cam1"} <= config.values.keys():
        raise InputError(
            f"{config.where} needs body_T_cam0 and body_T_cam1. With no mounting, give the first as the "
            "identity, the second as the right camera's pose in the left's frame, and estimate_extrinsic: 2. "
            "For one camera, give num_of_cam: 1"
        )
    T_body_left, T_body_right = (config.transform(f"body_T_cam{k}") for k in range(2))
    return invert(T_body_right) @ T_body_left


def vins_fusion_sigmas(config: Section) -> Array:
    sigmas = GUESS_SIGMAS if _mode(config, "estimate_extrinsic", 2) else TARGET_SIGMAS
    return with_unknown_offset(sigmas) if _mode(config, "estimate_td", 1) else sigmas


def _mode(config: Section, key: str, highest: int) -> int:
    """VINS-Fusion reads a missing key as zero."""
    if (mode := config.number(key, 0)) not in range(highest + 1):
        choices = " or ".join(map(str, range(highest + 1)))
        raise InputError(f"{config.where}: {key} must be {choices}, not {mode:g}")
    return int(mode)


def _lens(file: Section) -> dict[str, Any]:
    def values(part: str, names: str) -> list[float]:
        return file.section(f"{part}_parameters", f"{model} has one").each(names)

    model, size = str(file.values.get("model_type", "PINHOLE")).upper(), file.each("image_width image_height")
    match model:
        case "PINHOLE" | "PINHOLE_FULL":
            distortion = values("distortion", "k1 k2 p1 p2" + " k3 k4 k5 k6" * (model == "PINHOLE_FULL"))
            return lens_keys(size, values("projection", "fx fy cx cy"), "radtan", distortion)
        case "KANNALA_BRANDT":
            distortion = values("projection", "k2 k3 k4 k5")
            return lens_keys(size, values("projection", "mu mv u0 v0"), "equidistant", distortion)
        case "MEI":
            intrinsics = values("mirror", "xi") + values("projection", "gamma1 gamma2 u0 v0")
            return lens_keys(size, intrinsics, "radtan", values("distortion", "k1 k2 p1 p2"), "omni")
    raise InputError(
        f"{file.where}: the camera model {model} is not supported; use PINHOLE, KANNALA_BRANDT or MEI"
    )

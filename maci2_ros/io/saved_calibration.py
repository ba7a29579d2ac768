"""The `maci2:` section of a saved camchain: what the estimate holds beyond Kalibr's keys.

Version 1 has the calibration's sigmas and the accelerometer's bias. Version 2 adds the calibration's
whole covariance, the IMU's intrinsics and the baseline's scale. Version 3 adds the lenses that Kalibr has no
model for, and is written only where there is one. One camera has no baseline's scale, and keeps its
number, since Kalibr calls any first camera cam0.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from maci2_ros.base.errors import InputError
from maci2_ros.base.numerics import Array
from maci2_ros.configuration.settings import MAX_CAMERAS
from maci2_ros.geometry.camera import Camera
from maci2_ros.geometry.lens_fit import with_four_coefficients, worst_difference
from maci2_ros.geometry.rig import Rig
from maci2_ros.io.imu_calibration import read_whole_intrinsics
from maci2_ros.io.lenses import kalibr_has, keys_of, read_lens
from maci2_ros.io.section import Section

if TYPE_CHECKING:
    from maci2_ros.estimator.state import State

FORMAT_VERSION, _WITHOUT_LENSES = 3, 2
_LENS_TOLERANCE = 0.01  # Pixels.
_CALIBRATION = slice(15, 22)  # In `State.covariance`.
_SIGMAS = {"translation_sigma": slice(0, 3), "rotation_sigma": slice(3, 6), "timeshift_sigma": slice(6, 7)}
_BASELINE_SCALES = 0.5, 2.0


def saved_keys(state: "State", only_camera: int | None) -> dict[str, Any]:
    """They go beside the stereo transform as it was given: `baseline_scale` is relative to that."""
    covariance = state.covariance[_CALIBRATION, _CALIBRATION]
    sigmas = np.sqrt(covariance.diagonal())
    return {
        "format_version": _WITHOUT_LENSES,
        **{key: sigmas[part].squeeze().tolist() for key, part in _SIGMAS.items()},
        "calibration_covariance": ((covariance + covariance.T) / 2).tolist(),
        "accel_bias": state.accel_offset[0].tolist(),
        "accel_bias_sigma": state.accel_offset[1].tolist(),
        "imu_intrinsics": state.imu_intrinsics.tolist(),
    } | ({"baseline_scale": float(state.baseline_scale)} if only_camera is None else {"camera": only_camera})


def with_own_number(chain: Section) -> Section:
    """A saved chain of one camera, with that under the number that it had in its rig."""
    first = chain.values.get("cam0")
    if "cam1" in chain.values or not (isinstance(first, dict) and "maci2" in first):
        return chain
    if (number := chain.section("cam0").section("maci2").number("camera", 0)) not in range(MAX_CAMERAS):
        raise InputError(f"{chain.where}: camera must be the camera's number in its rig, not {number:g}")
    others = {key: value for key, value in chain.values.items() if key != "cam0"}
    return Section(others | {f"cam{number:.0f}": first}, chain.where)


def with_kalibrs_lenses(chain: dict[str, Any], lenses: dict[str, Camera]) -> dict[str, Any]:
    """A lens that Kalibr would refuse goes into our section, and the nearest that it takes stands in."""
    chain, exact = dict(chain), {}
    for name, lens in lenses.items():
        if not kalibr_has(lens):
            nearest = with_four_coefficients(lens)
            chain[name] = chain[name] | keys_of(nearest)
            exact[name] = keys_of(lens) | {"kalibr_error_px": round(worst_difference(lens, nearest), 3)}
    if exact:
        ours = chain["cam0"]["maci2"] | {"format_version": FORMAT_VERSION, "lenses": exact}
        chain["cam0"] = chain["cam0"] | {"maci2": ours}
    return chain


def exact_lens(stated: Camera, name: str, saved: Section | None) -> Camera:
    """The lens for which the camera's own keys stand in, if they do."""
    if not (saved and "lenses" in saved.values and name in (lenses := saved.section("lenses")).values):
        return stated
    exact = read_lens(section := lenses.section(name))
    if abs(worst_difference(exact, stated) - section.number("kalibr_error_px", 0.0)) > _LENS_TOLERANCE:
        raise InputError(f"{section.where} is not the lens that {name} now has: delete it to use the new one")
    return exact


def check_version(saved: Section) -> None:
    if saved.number("format_version", 0) not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{saved.where}: this release reads format versions 1 to {FORMAT_VERSION}, not "
            f"{saved.values.get('format_version')}; update maci2_ros"
        )


def baseline_scale(saved: Section) -> float:
    scale = saved.number("baseline_scale", 1.0)
    if not _BASELINE_SCALES[0] <= scale <= _BASELINE_SCALES[1]:
        raise InputError(
            f"{saved.where}: baseline_scale is the true baseline over the file's, and must be from "
            f"{_BASELINE_SCALES[0]} to {_BASELINE_SCALES[1]:g}, not {scale:g}"
        )
    return scale


def with_saved(rig: Rig, saved: Section) -> Rig:
    """The rig of the camchain's own keys, with what its `maci2:` section adds."""
    has_intrinsics = "imu_intrinsics" in saved.values
    return replace(
        rig,
        stereo=rig.stereo.scaled(baseline_scale(saved)),
        accel_bias=np.array([saved.numbers(key, (3,)) for key in ("accel_bias", "accel_bias_sigma")]),
        calibration_covariance=_covariance(saved, np.sqrt(rig.calibration_covariance.diagonal())),
        imu_intrinsics=read_whole_intrinsics(saved, "imu_intrinsics") if has_intrinsics else np.eye(6),
    )


def _covariance(saved: Section, usual_sigmas: Array) -> Array:
    whole = saved.matrix("calibration_covariance", 7) if "calibration_covariance" in saved.values else None
    if whole is not None and not _is_covariance(whole):
        raise InputError(f"{saved.where}: calibration_covariance must be symmetric and positive definite")
    sigmas = usual_sigmas.copy() if whole is None else np.sqrt(whole.diagonal())
    for key, part in _SIGMAS.items():
        if key not in saved.values:
            continue
        stated = saved.numbers(key, (part.stop - part.start,))
        if stated.min() <= 0:
            raise InputError(f"{saved.where}: {key} must be positive, not {saved.values[key]}")
        if whole is not None and not np.allclose(stated, sigmas[part], rtol=0.01, atol=0.0):
            raise InputError(
                f"{saved.where}: {key} disagrees with calibration_covariance; delete one of the two"
            )
        sigmas[part] = stated
    return np.diag(sigmas**2) if whole is None else whole


def _is_covariance(matrix: Array) -> bool:
    if matrix.diagonal().min() <= 0:
        return False
    correlation = matrix / np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal()))
    return bool(np.allclose(correlation, correlation.T, atol=1e-6) and np.linalg.eigvalsh(correlation)[0] > 0)

"""The `maci2:` section of a saved camchain: what the estimate holds beyond Kalibr's keys.

Version 1 has the calibration's sigmas and the accelerometer's bias. Version 2 adds the calibration's
whole covariance, the IMU's intrinsics and the baseline's scale.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from maci2_ros.base.errors import InputError
from maci2_ros.base.numerics import Array
from maci2_ros.geometry.rig import Rig
from maci2_ros.io.imu_calibration import read_whole_intrinsics
from maci2_ros.io.section import Section

if TYPE_CHECKING:
    from maci2_ros.estimator.state import State

FORMAT_VERSION = 2
_CALIBRATION = slice(15, 22)  # In `State.covariance`.
_SIGMAS = {"translation_sigma": slice(0, 3), "rotation_sigma": slice(3, 6), "timeshift_sigma": slice(6, 7)}
_BASELINE_SCALES = 0.5, 2.0


def saved_keys(state: "State") -> dict[str, Any]:
    """They go beside the stereo transform as it was given: `baseline_scale` is relative to that."""
    covariance = state.covariance[_CALIBRATION, _CALIBRATION]
    sigmas = np.sqrt(covariance.diagonal())
    return {
        "format_version": FORMAT_VERSION,
        **{key: sigmas[part].squeeze().tolist() for key, part in _SIGMAS.items()},
        "calibration_covariance": ((covariance + covariance.T) / 2).tolist(),
        "accel_bias": state.accel_offset[0].tolist(),
        "accel_bias_sigma": state.accel_offset[1].tolist(),
        "imu_intrinsics": state.imu_intrinsics.tolist(),
        "baseline_scale": float(state.baseline_scale),
    }


def check_version(saved: Section) -> None:
    if saved.number("format_version", 0) not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{saved.where}: this release reads format versions 1 to {FORMAT_VERSION}, not "
            f"{saved.values.get('format_version')}; update maci2_ros"
        )


def with_saved(rig: Rig, saved: Section) -> Rig:
    """The rig of the camchain's own keys, with what its `maci2:` section adds."""
    scale = saved.number("baseline_scale", 1.0)
    if not _BASELINE_SCALES[0] <= scale <= _BASELINE_SCALES[1]:
        raise InputError(
            f"{saved.where}: baseline_scale is the true baseline over the file's, and must be from "
            f"{_BASELINE_SCALES[0]} to {_BASELINE_SCALES[1]:g}, not {scale:g}"
        )
    has_intrinsics = "imu_intrinsics" in saved.values
    return replace(
        rig,
        stereo=rig.stereo.scaled(scale),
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

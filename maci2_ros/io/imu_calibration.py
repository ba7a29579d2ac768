"""An IMU's noise and intrinsics, as Kalibr and OpenVINS state them.

Both give the way from the true rate `w` and specific force `a` to the readings, biases aside:

    Kalibr      gyro = M C_gyro_i w + A C_gyro_i a      accelerometer = M a
    OpenVINS    gyro = Tw R_IMUtoGYRO w + Tg a          accelerometer = Ta R_IMUtoACC a

`Rig.imu_intrinsics` is the way back.
"""

from dataclasses import fields

import numpy as np

from maci2_ros.base.errors import InputError
from maci2_ros.base.numerics import Array
from maci2_ros.geometry.rig import ImuNoise
from maci2_ros.io.section import Section

NOISES = tuple(key.name for key in fields(ImuNoise))
_GAINS = 0.5, 2.0  # Beyond these it is a change of units or range, and no calibration.
_MAX_G_SENSITIVITY = 0.05  # rad/s per m/s²: some hundred times a poor gyro's.
_OPENVINS_DEFAULTS = {name: np.eye(3) for name in ("Tw", "R_IMUtoGYRO", "Ta", "R_IMUtoACC")} | {
    "Tg": np.zeros((3, 3))
}


def read_noise(imu: Section) -> ImuNoise:
    defaults = ImuNoise()
    return ImuNoise(*(imu.number(name, getattr(defaults, name)) for name in NOISES))


def read_intrinsics(imu: Section) -> Array:
    """6x6; the identity if the file gives none."""
    has_matrices = str(imu.values.get("model")).startswith("scale-misalignment")
    if has_matrices or "gyroscopes" in imu.values or "accelerometers" in imu.values:
        gyro, accel = (
            imu.section(name, "Kalibr writes one for a scale-misalignment model")
            for name in ("gyroscopes", "accelerometers")
        )
        turn = gyro.rotation("C_gyro_i")
        return _undone(_gain(gyro, "M") @ turn, _g_sensitivity(gyro, "A") @ turn, _gain(accel, "M"))
    imu = Section({**_OPENVINS_DEFAULTS, **imu.values}, imu.where)
    return _undone(
        _gain(imu, "Tw") @ imu.rotation("R_IMUtoGYRO"),
        _g_sensitivity(imu, "Tg"),
        _gain(imu, "Ta") @ imu.rotation("R_IMUtoACC"),
    )


def read_whole_intrinsics(section: Section, key: str) -> Array:
    """From a key that holds `Rig.imu_intrinsics` itself."""
    matrix, name = section.matrix(key, 6), f"{section.where}: {key}"
    _check_gain(matrix[:3, :3], f"{name}, in its gyro's block,")
    _check_gain(matrix[3:, 3:], f"{name}, in its accelerometer's block,")
    _check_g_sensitivity(matrix[:3, 3:], f"{name}, in its upper right block,")
    if not np.allclose(matrix[3:, :3], 0.0):
        raise InputError(f"{name} must be zero in its lower left block; is it written row by row?")
    return matrix


def openvins_keys(intrinsics: Array) -> dict[str, object]:
    """Under its model `kalibr` OpenVINS reads only the gains' lower triangles, so the rest is a rotation."""
    gain = np.linalg.inv(intrinsics)
    keys: dict[str, object] = {"model": "kalibr"}
    for block, names in (gain[:3, :3], ("Tw", "R_IMUtoGYRO")), (gain[3:, 3:], ("Ta", "R_IMUtoACC")):
        triangle = np.linalg.cholesky(block @ block.T)
        keys |= dict(zip(names, (triangle.tolist(), np.linalg.solve(triangle, block).tolist()), strict=True))
    return keys | {"Tg": gain[:3, 3:].tolist()}


def _undone(gyro: Array, g_sensitivity: Array, accel: Array) -> Array:
    return np.linalg.inv(np.block([[gyro, g_sensitivity], [np.zeros((3, 3)), accel]]))


def _gain(section: Section, key: str) -> Array:
    return _check_gain(section.matrix(key, 3), f"{section.where}: {key}")


def _g_sensitivity(section: Section, key: str) -> Array:
    return _check_g_sensitivity(section.matrix(key, 3), f"{section.where}: {key}")


def _check_gain(matrix: Array, name: str) -> Array:
    most, _, least = np.linalg.svd(matrix, compute_uv=False)
    if not _GAINS[0] <= least <= most <= _GAINS[1]:
        raise InputError(
            f"{name} has gains from {least:.3g} to {most:.3g}, and an IMU's are near 1: calibrate it "
            "again, or convert units with gyro_scale and accel_scale"
        )
    if np.linalg.det(matrix) < 0:
        raise InputError(f"{name} mirrors an axis: reverse that with imu_axes, and calibrate again")
    return matrix


def _check_g_sensitivity(matrix: Array, name: str) -> Array:
    if (largest := np.abs(matrix).max()) > _MAX_G_SENSITIVITY:
        raise InputError(
            f"{name} gives a g-sensitivity of {largest:.3g} rad/s per m/s², and a gyro's is under "
            f"{_MAX_G_SENSITIVITY}: give zeros if it is unknown"
        )
    return matrix

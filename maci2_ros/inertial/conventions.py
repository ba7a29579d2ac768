"""Brings an IMU's samples into rad/s and m/s², in a right-handed frame."""

import re

import numpy as np

from maci2_ros.errors import InputError
from maci2_ros.inertial.samples import ImuSamples
from maci2_ros.numerics import Array
from maci2_ros.settings import Settings


def imu_conversion(settings: Settings) -> Array | None:
    """The 6x6 matrix to apply to a sample, or None if it would change nothing."""
    axes = settings.imu_axes
    words = re.split(r"[\s,]+", axes.strip().lower())
    if sorted(re.sub(r"^[+-]", "", word) for word in words) != ["x", "y", "z"]:
        raise InputError(f'imu_axes must name x, y and z once each, as in "x -y z", not {axes!r}')
    turn = np.array([np.eye(3)["xyz".index(word[-1])] * (-1 if word[0] == "-" else 1) for word in words])
    matrix = np.kron(np.diag([settings.gyro_scale, settings.accel_scale]), turn)
    return None if np.array_equal(matrix, np.eye(6)) else matrix


def converted(samples: ImuSamples, settings: Settings) -> ImuSamples:
    matrix = imu_conversion(settings)
    return samples if matrix is None else ImuSamples(samples.stamps_ns, samples.values @ matrix.T)

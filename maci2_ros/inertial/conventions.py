"""Brings an IMU's samples into rad/s and m/s², in a right-handed frame."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from maci2_ros.base.errors import InputError
from maci2_ros.base.numerics import Array
from maci2_ros.configuration.settings import Settings
from maci2_ros.inertial.samples import ImuSamples


@dataclass(frozen=True, eq=False)
class Axes:
    matrix: Array
    """3x3, a signed permutation: from the driver's axes to the IMU frame."""

    @staticmethod
    def parse(setting: str, text: str) -> "Axes":
        words = re.split(r"[\s,]+", text.strip().lower())
        if sorted(re.sub(r"^[+-]", "", word) for word in words) != ["x", "y", "z"]:
            raise InputError(f'{setting} must name x, y and z once each, as in "x -y z", not {text!r}')
        return Axes(np.array([np.eye(3)["xyz".index(w[-1])] * (-1 if w[0] == "-" else 1) for w in words]))

    def changed(self, change: Array) -> str:
        """The setting that applies a further signed permutation."""
        rows = change @ self.matrix
        return " ".join("-" * int(row.sum() < 0) + "xyz"[np.abs(row).argmax()] for row in rows)


@dataclass(frozen=True, eq=False)
class Conventions:
    gyro_scale: float
    gyro_axes: Axes
    accel_scale: float
    accel_axes: Axes

    @staticmethod
    def of(settings: Settings) -> "Conventions":
        axes = Axes.parse("imu_axes", settings.imu_axes)
        own = Axes.parse("accel_axes", settings.accel_axes) if settings.accel_axes else axes
        return Conventions(settings.gyro_scale, axes, settings.accel_scale, own)

    @cached_property
    def matrix(self) -> Array:
        """6x6, to apply to a sample."""
        matrix = np.zeros((6, 6))
        matrix[:3, :3] = self.gyro_scale * self.gyro_axes.matrix
        matrix[3:, 3:] = self.accel_scale * self.accel_axes.matrix
        return matrix

    def convert(self, samples: ImuSamples) -> ImuSamples:
        return ImuSamples(samples.stamps_ns, samples.values @ self.matrix.T)

"""What turns samples into corrected samples with their noise."""

from typing import Protocol

import numpy as np

from maci2_ros.base.numerics import Array, Matrix, Vector, middle
from maci2_ros.compiled.kernels import exported
from maci2_ros.geometry.rig import ImuNoise
from maci2_ros.inertial.preintegration import Signal

# Gyro, then accelerometer. Datasheets hold on a bench; a MEMS IMU in use is no better than this.
_LOWEST_DENSITY = np.repeat([2.5e-4, 5e-3], 3)
_VIBRATION_SHARE = np.repeat([0.15, 0.4], 3)  # Of sample-to-sample vibration; the rest cancels.
_GAIN_ERROR = np.repeat([1.5e-3, 4e-3], 3)  # √s: scale and misalignment, taken as noise.
_WANDER = np.repeat([3.0, 15.0], 3)  # Per √s: how far the signal may stray between samples.
_TONE_MARGIN = 2.0  # White noise gives 1.5 times as much before the averaging as after it.
_USUAL_VIBRATION = np.repeat([0.1, 2.5], 3) ** 2  # A drone's, up to which the shares were fitted.
_GAP_S, _SLOWEST_PERIOD_S = 0.012, 0.025  # A step is a gap beyond the first, or beyond a slow IMU's period.


class ImuModel(Protocol):
    intrinsics: Array
    """6x6: the part of the correction that is linear in the sample."""

    def __call__(self, times: Array, samples: Array) -> Signal:
        """From (N,) seconds and (N, 6) raw samples."""


class RawImu:
    """Implements `ImuModel` with only the 6x6 `intrinsics` of a calibration.

    The noise grows with vibration, motion and gaps. That is only its shape: the smoother fits its scale.
    """

    def __init__(self, stated: ImuNoise, gravity: float, intrinsics: Array | None = None) -> None:
        self._gravity = gravity
        densities = np.repeat([stated.gyroscope_noise_density, stated.accelerometer_noise_density], 3)
        self._stated, self.intrinsics = densities**2, np.eye(6) if intrinsics is None else intrinsics

    def __call__(self, times: Array, samples: Array) -> Signal:
        noise = _LOWEST_DENSITY**2
        if len(times) > 3:
            noise = _densities(samples, middle(np.diff(times)), self._stated, self._gravity)
        return Signal(times, samples, samples @ self.intrinsics.T, noise + gap_noise(times), np.zeros(9))


@exported
def _densities(samples: Matrix, period: float, stated: Vector, gravity: float) -> Array:
    """(6,), squared. Files inflate their figures, so one counts only as far as the samples show it."""
    # Averaging neighbours removes a tone near half the sample rate, as integration does.
    shake, smooth = vibration(samples), vibration(samples[1:] + samples[:-1])
    rate, sway, noise = 0.0, 0.0, np.empty(6)
    for c in range(6):
        shake[c] = period * min(shake[c], max(_TONE_MARGIN * smooth[c], _USUAL_VIBRATION[c]))
        total = squares = 0.0
        for value in samples[:, c]:
            total, squares = total + value / len(samples), squares + value**2 / len(samples)
        rate, sway = (rate + squares, sway) if c < 3 else (rate, sway + total**2)
    for c in range(6):
        first, motion = c // 3 * 3, rate + (c >= 3) * (np.sqrt(sway) - gravity) ** 2
        leaked = (shake[first] + shake[first + 1] + shake[first + 2]) / 3  # From axis to axis.
        white = max(min(stated[c], leaked), _LOWEST_DENSITY[c] ** 2)
        shaken = _VIBRATION_SHARE[c] ** 2 * (0.7 * shake[c] + 0.3 * leaked)
        noise[c] = white + shaken + _GAIN_ERROR[c] ** 2 * motion
    return noise


@exported
def vibration(samples: Matrix) -> Array:
    """Each channel's variance from sample to sample, smooth motion aside."""
    variance = np.zeros(6)
    for k in range(2, len(samples)):
        for c in range(6):
            bend = samples[k, c] - 2 * samples[k - 1, c] + samples[k - 2, c]
            variance[c] += bend**2 / (6 * (len(samples) - 2))
    return variance


def gap_noise(times: Array) -> Array:
    """(N, 6) squared densities for the samples that end long gaps: a Brownian bridge's error."""
    steps = times - np.concatenate([[min(times[0], 0.0)], times[:-1]])
    usual = min(max(_GAP_S, 1.2 * middle(steps)), _SLOWEST_PERIOD_S)
    return np.outer(np.maximum(steps - usual, 0.0) ** 2, _WANDER**2 / 6)

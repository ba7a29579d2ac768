"""What turns samples into corrected samples with their noise."""

from typing import Protocol

import numpy as np

from maci2_ros.geometry.rig import ImuNoise
from maci2_ros.inertial.preintegration import Signal
from maci2_ros.numerics import Array

# Gyro, then accelerometer. Files state datasheet figures, or figures inflated to stand in for
# everything below; either way a MEMS IMU in use, with no vibration, lies in this range.
_LOWEST_DENSITY = np.repeat([2.5e-4, 5e-3], 3)
_HIGHEST_DENSITY = np.repeat([5e-4, 8e-3], 3)
_VIBRATION_SHARE = np.repeat([0.15, 0.4], 3)  # Of sample-to-sample vibration; the rest cancels.
_GAIN_ERROR = np.repeat([1.5e-3, 4e-3], 3)  # √s: scale and misalignment, taken as noise.
_WANDER = np.repeat([3.0, 15.0], 3)  # Per √s: how far the signal may stray between samples.
_TONE_MARGIN = 2.0  # White noise gives 1.5 times as much before the averaging as after it.
_USUAL_VIBRATION = np.repeat([0.1, 2.5], 3) ** 2  # A drone's, up to which the shares were fitted.
_GAP_S = 0.012


class ImuModel(Protocol):
    def __call__(self, times: Array, samples: Array) -> Signal:
        """From (N,) seconds and (N, 6) raw samples."""


class RawImu:
    """Implements `ImuModel` without corrections. The noise grows with vibration, motion and gaps.

    Vibration that the sensor resolves mostly cancels. If it is `aliased`, all of it counts as noise.
    """

    def __init__(self, stated: ImuNoise, aliased: bool = False) -> None:
        self._share = 1.0 if aliased else _VIBRATION_SHARE
        densities = np.repeat([stated.gyroscope_noise_density, stated.accelerometer_noise_density], 3)
        self._white = np.clip(densities, _LOWEST_DENSITY, _HIGHEST_DENSITY) ** 2

    def __call__(self, times: Array, samples: Array) -> Signal:
        noise = np.tile(self._white, (len(times), 1))
        if len(times) > 2:
            # Averaging neighbours removes a tone near half the sample rate, as integration does.
            shake, smooth = (
                vibration(samples),
                vibration(samples[1:] + samples[:-1]) if len(times) > 3 else np.inf,
            )
            shake = np.minimum(shake, np.maximum(_TONE_MARGIN * smooth, _USUAL_VIBRATION)) * np.median(
                np.diff(times)
            )
            leaked = np.repeat(shake.reshape(2, 3).mean(axis=1), 3)  # From axis to axis.
            shake = 0.7 * shake + 0.3 * leaked
            rate, sway = np.square(samples[:, :3]).mean(axis=0).sum(), samples[:, 3:].mean(axis=0)
            motion = np.repeat([rate, (np.linalg.norm(sway) - 9.81) ** 2 + rate], 3)
            noise += self._share**2 * shake + _GAIN_ERROR**2 * motion
        return Signal(times, samples, samples, noise + gap_noise(times), np.zeros(9))


def vibration(samples: Array) -> Array:
    """Each channel's variance from sample to sample, smooth motion aside."""
    return np.square(np.diff(samples, 2, axis=0)).mean(axis=0) / 6


def gap_noise(times: Array) -> Array:
    """(N, 6) squared densities for the samples that end long gaps: a Brownian bridge's error."""
    steps = np.diff(times, prepend=min(times[0], 0.0))
    return np.outer(np.maximum(steps - _GAP_S, 0.0) ** 2, _WANDER**2 / 6)

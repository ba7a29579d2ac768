"""What turns samples into corrected samples with their noise."""

from typing import Protocol

import numpy as np

from maci2_ros.base.numerics import Array, kernel, middle
from maci2_ros.geometry.rig import ImuNoise
from maci2_ros.inertial.preintegration import Signal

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
        self._share = np.ones(6) if aliased else _VIBRATION_SHARE
        densities = np.repeat([stated.gyroscope_noise_density, stated.accelerometer_noise_density], 3)
        self._white = np.clip(densities, _LOWEST_DENSITY, _HIGHEST_DENSITY) ** 2

    def __call__(self, times: Array, samples: Array) -> Signal:
        noise = self._white
        if len(times) > 3:
            noise = noise + _unrest(np.ascontiguousarray(samples), middle(np.diff(times)), self._share)
        return Signal(times, samples, samples, noise + gap_noise(times), np.zeros(9))


@kernel
def _unrest(samples: Array, period: float, share: Array) -> Array:
    """(6,): the squared densities that vibration and motion add."""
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
        first, motion = c // 3 * 3, rate + (c >= 3) * (np.sqrt(sway) - 9.81) ** 2
        leaked = (shake[first] + shake[first + 1] + shake[first + 2]) / 3  # From axis to axis.
        noise[c] = share[c] ** 2 * (0.7 * shake[c] + 0.3 * leaked) + _GAIN_ERROR[c] ** 2 * motion
    return noise


@kernel
def vibration(samples: Array) -> Array:
    """Each channel's variance from sample to sample, smooth motion aside."""
    variance = np.zeros(6)
    for k in range(2, len(samples)):
        for c in range(6):
            bend = samples[k, c] - 2 * samples[k - 1, c] + samples[k - 2, c]
            variance[c] += bend**2 / (6 * (len(samples) - 2))
    return variance


def gap_noise(times: Array) -> Array:
    """(N, 6) squared densities for the samples that end long gaps: a Brownian bridge's error."""
    steps = np.diff(times, prepend=min(times[0], 0.0))
    return np.outer(np.maximum(steps - _GAP_S, 0.0) ** 2, _WANDER**2 / 6)

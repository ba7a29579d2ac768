"""Names the faults that an IMU's samples show by themselves."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from maci2_ros.base.numerics import Array
from maci2_ros.inertial.imu_model import vibration
from maci2_ros.inertial.samples import ONE_TOPIC

_SENSORS = ("gyro", "rad/s"), ("accelerometer", "m/s²")
_MIN_PILE, _PILE_OVER_OTHERS, _LEVELS = 4, 3, 5
_MIN_PILE_S = 0.019  # A fast, smooth signal lingers on its peaks.
_LOWEST_RAILS = np.repeat([0.1, 1.0], 3)
_LOWEST_STEADY_RAILS = np.repeat([1.0, 15.0], 3)  # A coarse sensor may rest on any lesser value.
_MIN_INTERVALS, _MAX_STEP_S = 4, 1 / 35
_NOISY = 1e-8  # (m/s²)². A simulated gyro may read exactly zero, but then nothing else is noisy.


def missing_sensor(samples: Array) -> str:
    """Drivers that publish the two sensors apart fill the other's fields with zeros."""
    if not samples[:, 3:].any(axis=1).all():
        return f"the IMU's messages lack the accelerometer: {ONE_TOPIC}"
    if len(samples) > 2 and not samples[:, :3].any() and vibration(samples)[3:].max() > _NOISY:
        return f"the IMU's messages lack the gyro: {ONE_TOPIC}"
    return ""


def accelerometer_units(samples: Array, gravity: float, scale: float) -> str:
    """The cause and the cure, or nothing. `scale` is the accel_scale that is in force."""
    force = np.linalg.norm(samples[:, 3:].mean(axis=0)) / gravity
    if 0.085 < force < 0.115:
        return (
            "the accelerometer reads about 1 in all, so it seems to be in g: "
            f"set accel_scale to {9.81 * scale:.3g}"
        )
    if force < 0.3:
        return (
            "the accelerometer does not feel gravity: give imu_topic the driver's raw IMU, not one with "
            "gravity removed"
        )
    if force > 1.8:
        return (
            f"the accelerometer reads {force:.3g} times gravity, so it is not in m/s²: "
            f"set accel_scale to about {scale / force:.3g}"
        )
    return ""


def sparse_samples(times: Sequence[Array]) -> str:
    """The cause and the cure, if most of these intervals have a gap too long to integrate over."""
    steps = [np.diff(seconds) for seconds in times if len(seconds) > 1]
    if len(steps) < _MIN_INTERVALS or (gap := np.median([part.max() for part in steps])) <= _MAX_STEP_S:
        return ""
    if (step := np.median(np.concatenate(steps))) > _MAX_STEP_S:
        return f"the IMU runs at {1 / step:.0f} Hz: set its driver to 100 Hz or more"
    return (
        f"the IMU's stamps come in bursts, {1000 * gap:.0f} ms apart: have the driver stamp each sample with "
        "the time of its measurement, and lose none"
    )


class Saturation:
    """Finds the ends of each channel's range. Samples pile up there, where others are rarest."""

    def __init__(self) -> None:
        # For each channel and its negative: the highest values so far, and how often each came.
        self._highest: list[Counter[float]] = [Counter() for _ in range(12)]
        self._floors = np.tile(_LOWEST_RAILS, 2)

    def check(self, samples: Array, period_s: float) -> str:
        """The cause and the cure if any of these samples is at the end of a range, or nothing."""
        signed, fault = np.hstack([samples, -samples]), ""
        for end in np.flatnonzero(signed.max(axis=0) >= self._floors).tolist():
            # Intervals share two samples, and a driver repeats the slower sensor's until the next comes.
            values, first = signed[:, end], end // 3 * 3
            fresh = values[2:][np.diff(signed[1:, first : first + 3], axis=0).any(axis=1)]
            self._highest[end].update(fresh[fresh >= self._floors[end]].tolist())
            levels = sorted(self._highest[end].items(), reverse=True)[:_LEVELS]
            self._highest[end] = Counter(dict(levels))
            if len(levels) == _LEVELS:
                self._floors[end] = levels[-1][0]
            if levels and values.max() == levels[0][0] and _is_rail(levels, end % 6, period_s):
                sensor, unit = _SENSORS[end % 6 // 3]
                fault = (
                    f"the {sensor} saturates at {values.max():.3g} {unit}: raise its range in the driver, "
                    "or move the rig more gently and damp its vibration"
                )
        return fault


def _is_rail(levels: list[tuple[float, int]], channel: int, period_s: float) -> bool:
    (highest, pile), *below = levels
    if len(levels) < _LEVELS and highest < _LOWEST_STEADY_RAILS[channel]:
        return False
    return pile >= max(
        [_MIN_PILE, _MIN_PILE_S / period_s, *(_PILE_OVER_OTHERS * count for _, count in below)]
    )

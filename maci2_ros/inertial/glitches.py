"""Single samples that are no measurement: failed reads, spikes and wild stamps."""

import math

from maci2_ros.base.numerics import NS_PER_S
from maci2_ros.inertial.conventions import Conventions
from maci2_ros.inertial.samples import CLOCK_JUMP_NS

Sample = tuple[int, tuple[float, ...]]

# Gyro, then accelerometer. A lesser spike costs under 0.15 deg or 0.05 m/s at 200 Hz, and is left in.
_LEAST_SPIKES = 0.5, 10.0
_OVER_VIBRATION = 5.0  # A spike is so many times the latest steps from sample to sample.
_FADING = 0.9  # Of those steps, with each sample.
_TURNING = 0.1  # rad/s, from which no gyro falls to exactly zero.
_GARBAGE = 2.0**33  # Beyond six 32-bit counts, so in no unit.
_FAILED_READS_NS = NS_PER_S // 4  # After so long, zeros mean a missing sensor, which the estimator names.


class GlitchFilter:
    """A sample that jumps is held until the next. If that is back where they were, the jump was a glitch.

    A real knock rings through the sensor's filter for several samples, and a clock that jumps stays there.
    The first sample waits too, and counts only if the second does not jump from it.
    """

    def __init__(self, conventions: Conventions) -> None:
        self._least = _LEAST_SPIKES[0] / conventions.gyro_scale, _LEAST_SPIKES[1] / conventions.accel_scale
        self._turning = _TURNING / conventions.gyro_scale
        self._steps = self._least
        self._last: Sample | None = None
        self._held: Sample | None = None
        self._failing_since_ns: int | None = None

    def sift(self, stamp_ns: int, values: tuple[float, ...]) -> list[Sample]:
        """From six values in the driver's units: the samples now known to be valid, as a rule this one."""
        if not 0 < math.hypot(*values) < _GARBAGE or self._is_failed_read(stamp_ns, values):
            return []
        sample, sound = (stamp_ns, values), []
        held, self._held, starting = self._held, None, not self._last
        if held and not (self._last and _comes_back(self._last, held, sample, self._least)):
            self._last, sound = held, [held]
        if not self._last or self._jumps(self._last, sample):
            self._held = sample
            return [] if starting else sound
        self._last = sample
        return [*sound, sample]

    def _is_failed_read(self, stamp_ns: int, values: tuple[float, ...]) -> bool:
        """Of one sensor, which leaves its three numbers at zero."""
        stopped = not any(values[:3]) and self._last and math.hypot(*self._last[1][:3]) > self._turning
        if any(values[3:]) and not stopped:
            self._failing_since_ns = None
            return False
        if self._failing_since_ns is None:
            self._failing_since_ns = stamp_ns
        return abs(stamp_ns - self._failing_since_ns) < _FAILED_READS_NS

    def _jumps(self, last: Sample, sample: Sample) -> bool:
        apart_ns, turn, force = _distances(last, sample)
        (usual_turn, usual_force), (least_turn, least_force) = self._steps, self._least
        most_turn, most_force = (
            least_turn + _OVER_VIBRATION * usual_turn,
            least_force + _OVER_VIBRATION * usual_force,
        )
        self._steps = (
            max(_FADING * usual_turn, min(turn, most_turn)),
            max(_FADING * usual_force, min(force, most_force)),
        )
        return apart_ns > CLOCK_JUMP_NS or turn > most_turn or force > most_force


def _distances(a: Sample, b: Sample) -> tuple[float, float, float]:
    """In time, in rate and in force."""
    return abs(a[0] - b[0]), math.dist(a[1][:3], b[1][:3]), math.dist(a[1][3:], b[1][3:])


def _comes_back(before: Sample, jump: Sample, after: Sample, least: tuple[float, float]) -> bool:
    """Whether `after` is far nearer to `before` than `jump` is, in whatever jumped the furthest."""
    sizes = zip(_distances(before, jump), _distances(before, after), (CLOCK_JUMP_NS, *least), strict=True)
    away, back = max((away / unit, back / unit) for away, back, unit in sizes)
    return _OVER_VIBRATION * back < away

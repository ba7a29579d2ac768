"""How much noisier each sensor is than it states: variance components, fitted to the residuals."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from maci2_ros.base.numerics import Array
from maci2_ros.estimator.smoother.signals import roughness
from maci2_ros.estimator.smoother.solver import GYRO, SENSORS, VISION, Solution

# The prior is inverse-gamma, and counts as this many residuals of the gyro, accelerometer and poses.
# A pose's covariance comes from its own matches, while an IMU's may be off by any factor.
_PRIOR_FREEDOM = np.array([2.0, 1.0, 8.0])
# Residuals show an IMU's quick errors. Its slow ones, which cost gravity, may still be as large as stated.
_FLOOR = np.array([1.0, 1.0, 0.25])
_MEMORY_S = 10.0  # Noise changes with the motion and the scene.

# Beyond this, a misfit is not noise: twice the IMU's stated sigma, or five times a pose's.
_CEILING = np.array([4.0, 4.0, 25.0])
# An IMU may be as noisy as its own signal is rough, at any of these steps. No sensor errs by more.
_STEPS_S, _THIRD_DIFFERENCE, _MARGIN = (0.025, 0.05, 0.1), np.array([1.0, -3.0, 3.0, -1.0]), 4.0
_MOST_UNSEEN = 200.0  # Of a gyro's likely noise. With more, its whole motion would pass for noise.
_LEAST_LIKELY = np.array([1.0, 1.0, 1.25])  # The poses' scale is then its posterior mean, and errs wide.
# Of what is rough at every step, this much is likely noise. A frame that shakes does turn the gyro with it.
_NOISE_SHARE = np.array([0.25, 1.0, 0.0])


@dataclass(frozen=True, eq=False)
class Noise:
    """`scales` multiply the variances of the gyro, the accelerometer and the poses."""

    scales: Array = field(default_factory=lambda: np.ones(SENSORS))
    accel_walk: float = 1.0
    """The same for the accelerometer's bias. It is not fitted, for it would absorb any smooth fault."""
    squares: Array = field(default_factory=lambda: np.zeros(SENSORS))
    """This and `freedom` sum up the links that have left the window."""
    freedom: Array = field(default_factory=lambda: np.zeros(SENSORS))
    likely: Array = field(default_factory=lambda: np.ones(SENSORS))
    """This and `ceiling` are what the IMU's samples alone say of the scales."""
    ceiling: Array = field(default_factory=_CEILING.copy)

    def shown_by(self, links: Array, samples: Array) -> "Noise":
        """Vibration shows at short steps and motion at long ones. What shows at all of them is noise."""
        shown = np.zeros((len(_STEPS_S), SENSORS))
        shown[:, :VISION] = [
            roughness(samples, step, _THIRD_DIFFERENCE, 40) / (6 * step) for step in _STEPS_S
        ]
        shown[:, :VISION] /= links["duration"] @ links["imu_variance"] / (3 * len(links))
        likely, ceiling = (
            np.maximum(_NOISE_SHARE * shown.min(axis=0), _LEAST_LIKELY),
            np.maximum(_CEILING, _MARGIN * shown.max(axis=0)),
        )
        ceiling[GYRO] = min(ceiling[GYRO], _MOST_UNSEEN * likely[GYRO])
        return replace(self, likely=likely, ceiling=ceiling)

    def at(self, scales: Array) -> "Noise":
        return replace(self, scales=np.clip(scales, _FLOOR, self.ceiling))

    @cached_property
    def expected(self) -> Array:
        """The scales before the window's residuals are heard."""
        return (_PRIOR_FREEDOM * self.likely + self.squares) / (_PRIOR_FREEDOM + self.freedom)

    @cached_property
    def log_prior(self) -> float:
        """Of the scales, less that of the expected ones."""
        ratios = self.scales / self.expected
        return float(-(_PRIOR_FREEDOM + self.freedom) @ (np.log(ratios) + 1 / ratios - 1) / 2)

    def fitted(self, solution: Solution, stride: Array) -> "Noise":
        """One step of the fit. `stride` is the last one, in logs: a scale that keeps its way speeds up."""
        whole = self.retiring(solution, len(solution.squares), 0.0)
        step = np.log(whole.expected / self.scales)
        haste = np.where(step * stride > 0, np.copysign(np.minimum(abs(stride), 3 * abs(step)), step), 0.0)
        return self.at(whole.expected * np.exp(haste))

    def retiring(self, solution: Solution, count: int, seconds: float) -> "Noise":
        """With the oldest `count` links taken into the sums."""
        kept = np.exp(-seconds / _MEMORY_S)
        return replace(
            self,
            squares=kept * self.squares + self.scales * solution.squares[:count, :SENSORS].sum(axis=0),
            freedom=kept * self.freedom + solution.redundancy[:count, :SENSORS].sum(axis=0),
        )

"""How much noisier each sensor is than it states: variance components, fitted to the residuals."""

from dataclasses import dataclass, field

import numpy as np

from maci2_ros.base.numerics import Array
from maci2_ros.estimator.smoother.signals import roughness
from maci2_ros.estimator.smoother.solver import SOURCES, VISION, Solution

# The prior is inverse-gamma, and counts as this many residuals of each source.
# A pose's covariance comes from its own matches, while an IMU's may be off by any factor.
# The biases' walk is as good as fixed: free to grow, it would absorb any smooth fault.
_PRIOR_FREEDOM = np.array([2.0, 1.0, 8.0, 1e6, 1e6])
# Residuals show an IMU's quick errors. Its slow ones, which cost gravity, may still be as large as stated.
_FLOOR = np.array([1.0, 1.0, 0.25, 1.0, 1.0])
_MEMORY_S = 10.0  # Noise changes with the motion and the scene.

# Beyond this, a misfit is not noise: twice the IMU's stated sigma, or five times a pose's.
_CEILING = np.array([4.0, 4.0, 25.0, 1.0, 1.0])
# An IMU may be as noisy as its own signal is rough, at any of these steps. No sensor errs by more.
_STEPS_S, _THIRD_DIFFERENCE, _MARGIN = (0.025, 0.05, 0.1), np.array([1.0, -3.0, 3.0, -1.0]), 4.0


def _shown(links: Array, samples: Array) -> Array:
    """(steps, SOURCES): the IMU's scales, if all its roughness at each step were white noise."""
    shown = np.zeros((len(_STEPS_S), SOURCES))
    shown[:, :VISION] = [roughness(samples, step, _THIRD_DIFFERENCE, 40) / (6 * step) for step in _STEPS_S]
    shown[:, :VISION] /= links["duration"] @ links["imu_variance"] / (3 * len(links))
    return shown


def ceiling(links: Array, samples: Array) -> Array:
    """The largest scales that can be taken for noise."""
    return np.maximum(_CEILING, _MARGIN * _shown(links, samples).max(axis=0))


@dataclass(frozen=True, eq=False)
class Noise:
    """`scales` multiply each source's variance. They are posterior means, so they err wide while unsure."""

    scales: Array = field(default_factory=lambda: np.ones(SOURCES))
    squares: Array = field(default_factory=lambda: np.zeros(SOURCES))
    """This and `freedom` sum up the links that have left the window."""
    freedom: Array = field(default_factory=lambda: np.zeros(SOURCES))

    def fitted(self, solution: Solution, links: Array, samples: Array, stride: Array) -> "Noise":
        """One step of the fit. `stride` is the last one, in logs: a scale that keeps its way speeds up."""
        # Vibration shows at short steps and motion at long ones. What shows at all of them is likely noise.
        likely = np.maximum(_shown(links, samples).min(axis=0), 1.0)
        squares = _PRIOR_FREEDOM * likely + self.squares + self.scales * solution.squares.sum(axis=0)
        scales = squares / (_PRIOR_FREEDOM + self.freedom + solution.redundancy.sum(axis=0))
        step = np.log(scales / self.scales)
        scales *= np.exp(
            np.where(step * stride > 0, np.copysign(np.minimum(abs(stride), 3 * abs(step)), step), 0.0)
        )
        limits = ceiling(links, samples) if (scales > _CEILING)[:VISION].any() else _CEILING
        return Noise(np.clip(scales, _FLOOR, limits), self.squares, self.freedom)

    def retiring(self, solution: Solution, count: int, seconds: float) -> "Noise":
        """With the oldest `count` links taken into the sums."""
        kept = np.exp(-seconds / _MEMORY_S)
        return Noise(
            self.scales,
            kept * self.squares + self.scales * solution.squares[:count].sum(axis=0),
            kept * self.freedom + solution.redundancy[:count].sum(axis=0),
        )

    @property
    def log_prior(self) -> float:
        """Of the scales, less that of the stated noise."""
        return float(-_PRIOR_FREEDOM @ (np.log(self.scales) + 1 / self.scales - 1) / 2)

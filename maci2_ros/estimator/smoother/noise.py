"""How much noisier each sensor is than it states: variance components, fitted to the residuals."""

from dataclasses import dataclass, field

import numpy as np

from maci2_ros.base.numerics import Array
from maci2_ros.estimator.smoother.signals import roughness
from maci2_ros.estimator.smoother.solver import SOURCES, Solution

# The prior is inverse-gamma with a mean of one, and counts as this many residuals of each source.
# A pose's covariance comes from its own matches, while an IMU's may be off by any factor.
_PRIOR_FREEDOM = np.array([2.0, 1.0, 8.0, 2.0, 2.0])
_MEMORY_S = 10.0  # Noise changes with the motion and the scene.

# Beyond this, a misfit is not noise: five times the stated sigma, or for a bias's wander, three times.
_CEILING = np.array([25.0, 25.0, 25.0, 9.0, 9.0])
# An IMU may be as noisy as its own signal is rough, at any of these steps. No sensor errs by more.
_STEPS_S, _THIRD_DIFFERENCE, _MARGIN = (0.025, 0.05, 0.1), np.array([1.0, -3.0, 3.0, -1.0]), 4.0


@dataclass(frozen=True, eq=False)
class Noise:
    """`scales` multiply each source's variance. They are posterior means, so they err wide while unsure."""

    scales: Array = field(default_factory=lambda: np.ones(SOURCES))
    squares: Array = field(default_factory=lambda: np.zeros(SOURCES))
    """This and `freedom` sum up the links that have left the window."""
    freedom: Array = field(default_factory=lambda: np.zeros(SOURCES))

    def fitted(self, solution: Solution, links: Array, samples: Array) -> "Noise":
        squares = _PRIOR_FREEDOM + self.squares + self.scales * solution.squares.sum(axis=0)
        scales = squares / (_PRIOR_FREEDOM + self.freedom + solution.redundancy.sum(axis=0))
        ceiling = _CEILING.copy()
        if (scales[:2] > ceiling[:2]).any():
            shown = [roughness(samples, step, _THIRD_DIFFERENCE, 100) / (6 * step) for step in _STEPS_S]
            stated = (links["imu_variance"].T * links["duration"]).mean(axis=1) / 3
            ceiling[:2] = np.maximum(ceiling[:2], _MARGIN * np.max(shown, axis=0) / stated)
        return Noise(np.minimum(scales, ceiling), self.squares, self.freedom)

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

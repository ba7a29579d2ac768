"""The consistency monitor: whether a pose is of the scene, and whether a window fits at all."""

from dataclasses import replace

import numpy as np

from maci2_ros.base.numerics import Array
from maci2_ros.estimator.priors import EDGES
from maci2_ros.estimator.smoother.fixed_lag import Smoother
from maci2_ros.estimator.smoother.solver import ACCEL

TAIL = 40.0  # The chi² that six residuals pass once in two million times.
_SIGMA_TOLERANCE = 1.5  # The noise scales lag a change, so the errors may be this much larger than they say.
_OBJECT_ACCELERATION = 1.0  # m/s²: of the people and vehicles that come to fill a view.
_OBJECT_JERK, _OBJECT_ODDS = 0.3, 1e-3  # How that wanders per √s, and the odds of such a view.
_SUSPECT_NIS = 12.6  # One sound pose in twenty.
_LEAVING_ODDS = 3.0  # That what spoilt one pose is gone at the next. They fall the longer it stays.


def strain(smoother: Smoother) -> Array:
    """For each part of the rig, its chi² against its prior over the most that is believable."""
    offset = smoother.models.offset
    chi2 = offset * (smoother.prior.information(smoother.model) @ offset)
    return np.add.reduceat(chi2, EDGES[:-1]) / (TAIL + 2.5 * (np.diff(EDGES) - 6))


def fits(smoother: Smoother) -> bool:
    """Whether the best model and noise explain the window."""
    solution = smoother.solution
    freedom = max(solution.redundancy.sum(), 6.0)
    limit = _SIGMA_TOLERANCE**2 * (freedom + np.sqrt(2 * freedom))
    return bool(solution.converged and solution.squares.sum() <= limit and strain(smoother).max() <= 1)


def scene_moves(smoother: Smoother) -> bool:
    """Whether an object that fills the view, and speeds up and slows down, beats every model of the rig.

    To the smoother, that is the same as an accelerometer's bias that wanders.
    """
    noise, scales = smoother.noise, smoother.noise.scales.copy()
    scales[ACCEL] = min(scales[ACCEL], noise.expected[ACCEL])
    wandering = replace(noise.at(scales), accel_walk=(_OBJECT_JERK / smoother.prior.random_walk[-1]) ** 2)
    return smoother.variant(wandering).log_evidence + np.log(_OBJECT_ODDS) > smoother.log_evidence


def _log_density(offset: Array, covariance: Array) -> float:
    return float(-(offset @ np.linalg.solve(covariance, offset) + np.linalg.slogdet(covariance)[1]) / 2)


class Monitor:
    """Judges one smoother's poses, each just after it was added."""

    def __init__(self) -> None:
        self.nis = np.nan
        """The last pose's normalized innovation squared."""
        self._rejected = 0
        self._velocity, self._spread = np.zeros(3), np.zeros((3, 3))

    def admits(self, smoother: Smoother, duration: float, explained: float = 0.0) -> bool:
        """`explained` is the log evidence that this pose has given the other models.

        While the IMU is on its own its sigmas grow, until they would admit an object that moves steadily
        through the view. So after a rejection, the scene must also beat that object going on as it did.
        """
        innovation, covariance = smoother.innovation()
        if self._rejected:
            # A rejected pose teaches nothing, so a rise in the IMU's noise would never be learned.
            covariance += smoother.imu_headroom()
            explained = 0.0  # Over a blind stretch, some fault of the rig explains anything.
        self.nis = float(innovation @ np.linalg.solve(covariance, innovation))
        # The noise is itself estimated, so the tail is Student's.
        freedom, excess = max(smoother.solution.redundancy.sum(), 1.0), max(self.nis - 2 * explained, 0.0)
        admitted = (freedom + 6) * np.log1p(excess / freedom) <= TAIL
        velocity, spread = innovation[:3] / duration, covariance[:3, :3] / duration**2
        if not self._rejected:
            self._spread = 2 * spread + (_OBJECT_ACCELERATION * duration) ** 2 * np.eye(3)
        elif admitted:
            scene = _log_density(velocity, spread) + np.log(_LEAVING_ODDS / self._rejected)
            admitted = scene > _log_density(velocity - self._velocity, self._spread)
        if admitted and freedom > 6 and (self.nis > _SUSPECT_NIS or self._rejected):
            admitted = not scene_moves(smoother)
        self._rejected, self._velocity = 0 if admitted else self._rejected + 1, velocity
        return bool(admitted)

"""Decides whether a window's state may be published, and says what it still waits for."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from maci2_ros.base.numerics import NS_PER_S
from maci2_ros.estimator.ageing import MEMORY
from maci2_ros.estimator.layout import KEYFRAME, SHARED
from maci2_ros.estimator.priors import Belief
from maci2_ros.estimator.state import State
from maci2_ros.estimator.window import SPAN_S
from maci2_ros.geometry.relative_pose import BASELINE_SIGMA, RelativePose

# A sound pose's surprise is chi² with six degrees of freedom.
_CONFLICT = 50.0
_RECONCILED = 20.0  # After a conflict, vision must clearly agree again.
_HARMLESS_SLIP = 0.06
_SIGMA_TOLERANCE = 1.5  # The window's errors may be this much larger than predicted.
_UNKNOWNS = 8  # Velocity, tilt and gyro bias absorb as many residuals.
_MIN_POSES, _MIN_SPAN_S = 3, 0.39
_POSES_TO_RECOVER = 2
_MAX_BRIDGE_S = 1.0
_BASELINE = slice(KEYFRAME + SHARED, KEYFRAME + SHARED + 1)
_SCALE_SIGMA, _WRONG_SCALE_SIGMAS = 0.013, 3.5  # A sound baseline and accelerometer's gain, together.
_POSITION_CHI2, _MOSTLY_NOISE = 4.0, -0.5

DISAGREEMENT = (
    "vision and the IMU disagree: something large may be moving in view, or the calibration, "
    "the time offset or accel_bias_sigma does not fit this rig"
)


@dataclass(frozen=True)
class Limits:
    max_gravity_sigma_deg: float
    max_velocity_sigma: float


class Evidence:
    """How well one window's poses have agreed with its IMU.

    Nothing is accepted before `probation_s` of agreement, or the usual minimum if that is longer.
    """

    def __init__(self, start_ns: int, probation_s: float = 0.0) -> None:
        self._probation_s = max(probation_s, _MIN_SPAN_S)
        self._surprises: deque[tuple[int, float]] = deque()
        self._poses, self._poses_owed, self._worst_slip = 0, 0, 0.0
        self._seen_ns = self._agreed_ns = self._newest_ns = start_ns
        self._lost = ""
        self.agreed_s = 0.0
        """The total length of the intervals whose poses were used."""

    @property
    def young(self) -> bool:
        return self._poses < _MIN_POSES or self.agreed_s < self._probation_s

    @property
    def in_conflict(self) -> bool:
        return self._poses_owed > 0

    @property
    def blind_s(self) -> float:
        """For how long the IMU has been on its own."""
        return (self._newest_ns - self._seen_ns) / NS_PER_S

    @property
    def disagreed_s(self) -> float:
        """For how long vision has been in conflict with the IMU, or fitted it too poorly."""
        return (self._newest_ns - self._agreed_ns) / NS_PER_S

    def admits(self, surprise: float, slip: float) -> bool:
        """Whether to use a pose. `slip` is its mean velocity's distance from the IMU's, in m/s.

        While the IMU is on its own its sigmas grow, until they would admit an object that moves
        steadily through the view. So after a conflict, the slip itself must shrink.
        """
        if not self.in_conflict:
            return surprise <= _CONFLICT
        return surprise <= _RECONCILED and slip <= max(_HARMLESS_SLIP, self._worst_slip / 3)

    def add(self, pose: RelativePose, surprise: float, slip: float) -> None:
        self._newest_ns, self._lost = pose.interval.end_ns, pose.lost
        if pose.valid and self.admits(surprise, slip):
            self._surprises.append((self._newest_ns, max(surprise, 0.0)))
            self._poses, self._poses_owed = self._poses + 1, max(self._poses_owed - 1, 0)
            self.agreed_s += (self._newest_ns - pose.interval.start_ns) / NS_PER_S
            self._seen_ns = self._newest_ns
        elif pose.valid:
            self._poses_owed, self._worst_slip = _POSES_TO_RECOVER, max(slip, self._worst_slip)
        while self._surprises and self._surprises[0][0] < self._newest_ns - SPAN_S * NS_PER_S:
            self._surprises.popleft()
        if not self.in_conflict and self._consistent():
            self._agreed_ns, self._worst_slip = self._newest_ns, 0.0

    def objection(self, state: State, limits: Limits) -> str:
        """Why the state must not be published, or nothing."""
        if self.in_conflict:
            return DISAGREEMENT
        if self._lost and (
            self.young or self.blind_s > _MAX_BRIDGE_S or state.velocity_sigma > limits.max_velocity_sigma
        ):
            return self._lost
        if self.young and self._probation_s > _MIN_SPAN_S:
            return f"checking for longer, because just now {DISAGREEMENT}"
        if self.young:
            return "collecting keyframes to check vision against the IMU"
        if not self._consistent():
            return DISAGREEMENT
        if not state.velocity_sigma <= limits.max_velocity_sigma:
            return (
                f"velocity is known to {state.velocity_sigma:.3f} m/s and must be to "
                f"{limits.max_velocity_sigma:g}: point the cameras at something near, lit and textured"
            )
        if not state.gravity_sigma_deg <= limits.max_gravity_sigma_deg:
            return (
                f"gravity is known to {state.gravity_sigma_deg:.2f} deg and must be to "
                f"{limits.max_gravity_sigma_deg:g}: tilt the rig by 30 deg or so, about two axes, "
                "to tell accelerometer bias from gravity"
            )
        return ""

    def _consistent(self) -> bool:
        count = len(self._surprises)
        limit = chi2_limit(count, _UNKNOWNS if count == self._poses else 0)
        return sum(surprise for _, surprise in self._surprises) <= limit


def wrong_scale(belief: Belief, poses: int) -> float | None:
    """The motion that the cameras see over what the IMU feels, if the two clearly differ.

    Each pose may fit and the state still be wrong, since tilt and bias absorb much of such an error.
    """
    mean, variance = (value.item() for value in belief.without_prior(_BASELINE, 1.0))
    error, sigma = BASELINE_SIGMA * mean, np.hypot(BASELINE_SIGMA * np.sqrt(variance), _SCALE_SIGMA)
    # Shrinking the cameras' motion also shrinks its noise, so each of the `poses` pulls that way.
    by_noise = _POSITION_CHI2 * min(poses, MEMORY) * BASELINE_SIGMA**2 * variance
    limit = _WRONG_SCALE_SIGMAS * sigma
    return 1 / (1 + error) if error > limit or _MOSTLY_NOISE < error < -limit - by_noise else None


def chi2_limit(poses: int, unknowns: int) -> float:
    """The most that this many sound poses add to the cost, where `unknowns` have no prior."""
    freedom = max(6 * poses - unknowns, 1)
    return float(_SIGMA_TOLERANCE**2 * (freedom + np.sqrt(2 * freedom)))

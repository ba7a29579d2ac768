"""What the frontend tells the estimator about one keyframe interval."""

from dataclasses import dataclass, field

import numpy as np

from maci2_ros.base.numerics import Array
from maci2_ros.base.reasons import Reason

SHARED_ERRORS = 15
"""How many errors of the stereo calibration are modelled; `frontend.covariance.shared_errors` lists them."""
TURNING_ERRORS = range(4, 8)
"""Those of them that look like a rotation of the camera: its principal point and tangential terms."""
BASELINE_SIGMA = 0.006
"""The first of them is the baseline's relative error, in units of this."""
SPAN_S, MAX_INTERVALS = 2.5, 30
"""The smoother's window, which is also how far back one camera revises its poses."""
TYPICAL_RANGE = 3.0
"""With one camera, a unit of length begins so that the points are about this far away."""


@dataclass(frozen=True)
class Interval:
    """From one keyframe to the next, on the camera's clock.

    `track_id` changes when the frontend restarts or the clock jumps.
    """

    track_id: int
    start_ns: int
    end_ns: int

    def follows(self, earlier: "Interval") -> bool:
        return (self.track_id, self.start_ns) == (earlier.track_id, earlier.end_ns)

    def spans(self, other: "Interval") -> bool:
        """Whether it holds the other and more, as only a bridge's does."""
        holds = self.start_ns <= other.start_ns and other.end_ns <= self.end_ns
        return holds and self.track_id == other.track_id and self != other


@dataclass(frozen=True, eq=False)
class Revision:
    """What one camera knows by now of the N intervals before a pose, oldest first."""

    T_start_end: Array
    """(N, 4, 4)."""
    match_covariance: Array
    """(N, 6, 6)."""
    shared_jacobian: Array
    """(N, 6, SHARED_ERRORS). What each one's matches say of those errors is what the pose's say."""
    unit_variance: float
    """Of the log of their unit of length, against earlier ones. It is infinite where a new unit begins."""


@dataclass(frozen=True, eq=False)
class RelativePose:
    """The left camera's motion over an interval.

    Errors are (position, rotation vector) in the end frame: `T_true = T_start_end @ exp(error)`.
    The error is `noise + shared_jacobian @ s`. `noise` has `match_covariance` (6x6) and is new in
    each interval. `s` is standard normal and the same in all intervals, so it never averages out.
    The matches also say something of `s`: it costs `s @ shared_information @ s + 2 * shared_gradient @ s`.
    """

    interval: Interval
    T_start_end: Array = field(default_factory=lambda: np.eye(4))
    match_covariance: Array = field(default_factory=lambda: np.zeros((6, 6)))
    shared_jacobian: Array = field(default_factory=lambda: np.zeros((6, SHARED_ERRORS)))
    shared_information: Array = field(default_factory=lambda: np.zeros((SHARED_ERRORS, SHARED_ERRORS)))
    shared_gradient: Array = field(default_factory=lambda: np.zeros(SHARED_ERRORS))
    inliers: int = 0
    lost: str = ""
    """Why there is no pose, and the cure; or empty."""
    reason: Reason = Reason.TRACKING_LOST
    """The code that goes with `lost`."""
    bridge: "RelativePose | None" = None
    """When vision returns: the motion from a keyframe before it was lost to this interval's end."""
    revision: Revision | None = None
    """With one camera, lengths are in a unit of their own, and later images improve on earlier poses."""

    @property
    def valid(self) -> bool:
        return not self.lost

    @property
    def covariance(self) -> Array:
        """The 6x6 covariance of the whole error."""
        return self.match_covariance + self.shared_jacobian @ self.shared_jacobian.T

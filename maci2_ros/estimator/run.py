"""One smoother, and how vision and the IMU have agreed in it. Each run is a world of its own."""

from enum import Enum, auto

import numpy as np

from maci2_ros.estimator.history import Pair
from maci2_ros.estimator.monitor import Monitor, fits
from maci2_ros.estimator.places import Places
from maci2_ros.estimator.rivals import contest
from maci2_ros.estimator.smoother.factors import SLIGHT_SHIFT_S
from maci2_ros.estimator.smoother.fixed_lag import MIN_POSES, Smoother
from maci2_ros.estimator.smoother.layout import GYRO_BIAS, TIME_SHIFT, VELOCITY
from maci2_ros.estimator.smoother.signals import MAX_SHIFT_S
from maci2_ros.geometry.relative_pose import RelativePose

_MIN_AGREED_S = 0.39
_MAX_CHECKED_POSES = MIN_POSES + 1  # Fewer cannot tell noise from a fault.
_BELIEVED_FOR = 4.0  # A world is believed over what contradicts it for so many times as long as it has held,
_MAX_CONFLICT_S = 10.0  # but after this, whatever fills the view counts as the scene.
_CHECKING_BLIND_S = 3.0  # After so long, the IMU's own sigma admits nearly any one pose.
_USEFUL_VELOCITY_SIGMA = 1.0  # m/s: by then dead reckoning is ten metres out.


class Phase(Enum):
    CHECKING = auto()
    """Vision and the IMU have not yet agreed for long enough."""
    TRACKING = auto()
    COASTING = auto()
    """Vision has been lost for long. The IMU carries the world, and nothing is published."""
    CONFLICT = auto()
    """The same, because vision contradicts it."""
    FAILED = auto()
    """They never agreed, and which of them is wrong is unknown."""


class Run:
    """`hold_off_s` is how long they must agree at first. `fitted` is what the smoother already holds."""

    def __init__(self, smoother: Smoother, hold_off_s: float = 0.0, fitted: list[Pair] | None = None) -> None:
        self.smoothers, self.monitor = [smoother], Monitor()
        """The best, and then its rivals."""
        self.phase, self.anchored = Phase.TRACKING if fitted else Phase.CHECKING, False
        self.poses, self.blind_s, self.conflict_s = len(fitted or []), 0.0, 0.0
        self.agreed_s = self._seen_s = sum(imu.deltas.duration for _, imu in fitted or [])
        self._needed_s, self._in_a_row = max(_MIN_AGREED_S, hold_off_s), 0
        self._places = Places()
        self._bridge: RelativePose | None = None

    @property
    def smoother(self) -> Smoother:
        return self.smoothers[0]

    @property
    def refuted(self) -> bool:
        """Whether a conflict has outlasted the world's credit."""
        credit_s = min(_BELIEVED_FOR * self.agreed_s, _MAX_CONFLICT_S)
        solved = np.isfinite(self.smoother.log_evidence)
        return self.phase is Phase.CONFLICT and not (solved and self.conflict_s <= credit_s)

    @property
    def adrift(self) -> bool:
        """Whether vision has been lost for so long that only the tilt is still worth keeping."""
        variance = self.smoother.solution.covariance.diagonal()[VELOCITY:GYRO_BIAS].sum()
        useful = self.anchored and variance < _USEFUL_VELOCITY_SIGMA**2
        return self.phase is not Phase.CONFLICT and self.blind_s > _CHECKING_BLIND_S and not useful

    def may_have_strayed(self, span_s: float) -> bool:
        """Whether a fresh fit to the last `span_s` could show it, by holding what came before a conflict."""
        before_s = min(span_s / 2, 0.9 * self.agreed_s)
        rejecting = self.phase is Phase.CONFLICT and self.blind_s > 0
        return rejecting and _MIN_AGREED_S < self.conflict_s < span_s - before_s

    def add(self, pair: Pair) -> None:
        pose, duration = pair[0], pair[1].deltas.duration
        if self._bridge:
            self.smoothers = [self._places.relocated(self.smoother, self._bridge)]
        admitted = self._fit(pair)
        if self.phase is Phase.CHECKING and abs(self.smoother.rig[TIME_SHIFT]) > SLIGHT_SHIFT_S:
            self.smoother.solve()  # The poses' noise depends on the shift, which may yet run away with it.
        agrees = admitted == pose.valid and fits(self.smoother)
        if admitted or (pose.valid and self.phase is Phase.CHECKING):
            self.poses, self._seen_s = self.poses + 1, self._seen_s + duration
        if agrees:
            self.agreed_s = self._seen_s
        self._in_a_row = self._in_a_row + 1 if agrees and admitted else 0
        self._advance(agrees)
        self.blind_s = 0.0 if admitted else self.blind_s + duration
        self.conflict_s += duration * (self.phase is Phase.CONFLICT)
        self._bridge = pose.bridge

    def anchor(self) -> None:
        """Put the world's origin at the oldest keyframe."""
        for smoother in self.smoothers:
            smoother.anchor()
        self.anchored = True

    def mark(self) -> None:
        """Remember where the newest keyframe is, for a bridge to come back to."""
        self._places.add(self.smoother)

    def _fit(self, pair: Pair) -> bool:
        """Returns whether there is a pose, and it is taken to be of the scene."""
        seen, duration, explained = pair[0].valid, pair[1].deltas.duration, self.smoother.extend(pair)
        if self.phase is Phase.CHECKING:  # The noise is not known yet, so it has its say before the gate.
            self.smoothers = contest(self.smoother.adapt())
            return seen and self.monitor.admits(self.smoother, duration)
        admitted = seen and self.monitor.admits(self.smoother, duration, explained)
        if seen and not admitted:
            self.smoother.reject_newest()
        self.smoothers = contest(self.smoother.adapt())
        return admitted

    def _checked(self) -> bool:
        """Over a time shift, the IMU's signal is a guess, and a pose that needs it checks nothing."""
        shift_s = abs(self.smoother.rig[TIME_SHIFT])
        if self.agreed_s < self._needed_s or shift_s > MAX_SHIFT_S:
            return False
        return self.poses * (1 - max(shift_s - SLIGHT_SHIFT_S, 0.0) / self.agreed_s) >= MIN_POSES

    def _advance(self, agrees: bool) -> None:
        match self.phase:
            case Phase.CHECKING if not agrees:
                if self.poses > _MAX_CHECKED_POSES or not np.isfinite(self.smoother.log_evidence):
                    self.phase = Phase.FAILED
            case Phase.CHECKING if self._checked():
                self.phase = Phase.TRACKING
            case Phase.TRACKING | Phase.COASTING if not agrees:
                self.phase, self.conflict_s = Phase.CONFLICT, self.blind_s
            case Phase.TRACKING if self.blind_s >= _CHECKING_BLIND_S:
                self.phase = Phase.COASTING
            case Phase.CONFLICT | Phase.COASTING if self._in_a_row >= 2:  # One pose may agree by chance.
                self.phase = Phase.TRACKING

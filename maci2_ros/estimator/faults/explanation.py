"""Says better why there is no state. Nothing here decides whether there is one."""

from collections.abc import Sequence

import numpy as np

from maci2_ros.base.numerics import Array
from maci2_ros.base.reasons import Reason
from maci2_ros.configuration.settings import Settings
from maci2_ros.estimator import status
from maci2_ros.estimator.calibration.progress import coaching
from maci2_ros.estimator.faults import detectors
from maci2_ros.estimator.history import Pair
from maci2_ros.estimator.priors import ANY, Part
from maci2_ros.estimator.smoother.factors import baseline_scale
from maci2_ros.estimator.smoother.fixed_lag import Smoother
from maci2_ros.estimator.status import Cause
from maci2_ros.geometry.rotations import log
from maci2_ros.inertial.conventions import Conventions

_RECENT = 16  # Intervals.
_VAGUE = (
    Reason.COLLECTING,
    Reason.DISAGREEMENT,
    Reason.CALIBRATING,
    Reason.GRAVITY_UNCERTAIN,
    Reason.VELOCITY_UNCERTAIN,
    Reason.SPEED_UNSEEN,
)


class Explainer:
    """A fault that only motion shows is still there at rest, so it is named until there is a state."""

    def __init__(self, settings: Settings) -> None:
        self._conventions, self._gravity = Conventions.of(settings), settings.gravity_magnitude
        self._shown: Cause | None = None
        self.turning = np.zeros((3, 3))
        """The sum of the camera's squared rotations."""

    def add(self, pair: Pair) -> None:
        turn = log(pair[0].T_start_end[:3, :3])
        self.turning += np.outer(turn, turn)

    def examine(self, smoother: Smoother) -> None:
        """Note what a smoother that does not fit has to show, before it is dropped."""
        if smoother.model[Part.BASELINE] == ANY:
            self._shown = detectors.wrong_scale(baseline_scale(smoother.rig))

    def clear(self) -> None:
        self._shown = None

    def calibrating(self) -> Cause:
        return status.calibrating(coaching(self.turning))

    def wrong_axes(self, axes: Array) -> Cause:
        return detectors.wrong_axes(axes, self._conventions)

    def explain(self, cause: Cause, history: Sequence[Pair], smoother: Smoother | None) -> Cause:
        if cause.reason not in _VAGUE:
            return cause
        pairs = list(history)[-_RECENT:]
        if alone := detectors.accelerometer_units(pairs, self._conventions, self._gravity):
            return alone
        if alone := detectors.sparse_samples(pairs):
            return alone
        if cause.reason is Reason.COLLECTING:
            return cause
        shown = detectors.gyro_against_camera(pairs, self._conventions)
        if cause.reason not in (Reason.DISAGREEMENT, Reason.CALIBRATING):
            return shown if shown and shown.reason is Reason.GYRO_UNITS else cause
        if shown:
            self._shown = shown
        elif smoother:
            self.examine(smoother)
        return self._shown or cause

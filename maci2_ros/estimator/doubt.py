"""Decides when a given calibration must be checked."""

import numpy as np

from maci2_ros.estimator.diagnosis import difference
from maci2_ros.estimator.priors import CALIBRATION_SIGMAS, Belief
from maci2_ros.geometry.rig import Rig

_STRAINED = 3.0  # Sigmas by which the solve may bend the calibration.
_MAX_STRAINED_S = 4.0
_FOLLOW_UP_S = 2.5  # The search needs some data from after the first sign.


class Doubt:
    def __init__(self, rig: Rig) -> None:
        self._rig, self._tolerated = rig, _STRAINED
        self._strain = self._strained_s = self._remaining_s = 0.0

    @property
    def strained(self) -> bool:
        """Whether the solve fits the data only by bending the calibration."""
        return self._strain > self._tolerated

    @property
    def open(self) -> bool:
        return self._remaining_s > 0

    def add(self, solved: Belief | None, disagreed: bool, elapsed_s: float) -> None:
        self._strain = 0.0
        if solved is not None:
            bend = difference(solved.T_imu_cam, self._rig.time_offset + solved.time_shift, self._rig)
            self._strain = float(np.abs(bend / CALIBRATION_SIGMAS).max())
        self._strained_s = self._strained_s + elapsed_s if self.strained else 0.0
        self._remaining_s = _FOLLOW_UP_S if self.strained or disagreed else self._remaining_s - elapsed_s
        if self._strained_s > _MAX_STRAINED_S:  # No better calibration turned up, and the bent one fits.
            self.tolerate()

    def tolerate(self) -> None:
        """Put up with the present strain from now on."""
        self._tolerated = max(self._tolerated, self._strain + 1.0)

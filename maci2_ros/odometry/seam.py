"""Joins a new epoch's world to the one that the odometry has been in."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from maci2_ros.base.numerics import Array
from maci2_ros.geometry.headings import about_vertical, heading
from maci2_ros.odometry.fix import ERRORS, Fix

_UP = np.array([0.0, 0.0, 1.0])
_UNOBSERVABLE = np.ix_(*[[0, 1, 2, 5]] * 2)  # Position and yaw. Each epoch finds the tilt for itself.


@dataclass(frozen=True, eq=False)
class Seam:
    """The two worlds meet at one pose. They differ by a turn about the vertical, and a shift."""

    old_position: Array
    """(3,): of that pose, in the old world."""
    new_position: Array
    """(3,): the same in the new world."""
    R_old_new: Array
    covariance: Array
    """4x4, of position and yaw at that pose: the error that the new world inherits."""

    @classmethod
    def between(cls, old: Fix, new: Fix, position: Array) -> Self:
        """From a fix in each world, at one time. The new one is put at `position` in the old world."""
        moved = np.append(position - old.position, 0.0)
        turn = about_vertical(heading(old.rotation @ new.rotation.T))
        return cls(position, new.position, turn, old.covariance[_UNOBSERVABLE] + np.outer(moved, moved))

    def crossed(self, fix: Fix) -> Fix:
        """A fix of the new world, in the old one."""
        reach = self.R_old_new @ (fix.position - self.new_position)
        turn, by_seam = np.eye(ERRORS), np.zeros((ERRORS, 4))
        turn[:3, :3] = turn[3:6, 3:6] = self.R_old_new
        by_seam[:3, :3], by_seam[:3, 3], by_seam[5, 3] = np.eye(3), np.cross(_UP, reach), 1.0
        return replace(
            fix,
            position=self.old_position + reach,
            rotation=self.R_old_new @ fix.rotation,
            covariance=turn @ fix.covariance @ turn.T + by_seam @ self.covariance @ by_seam.T,
        )

"""What the frontend needs of a matcher, and the selection that every matcher's output goes through."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from maci2_ros.frontend.points import Points
from maci2_ros.numerics import Array

_MAX_SIGMA_OVER_MEDIAN = 6.0


@dataclass(frozen=True, eq=False)
class Matches:
    """The same N points at the start and the end of an interval."""

    ids: Array
    """(N,): a point that is followed over several intervals keeps its id."""
    start: Points
    end: Points

    def __len__(self) -> int:
        return len(self.ids)

    def certain(self) -> "Matches":
        """Without the matches whose direction is far less certain than most."""
        if not len(self):
            return self
        variance = self.end.covariance[:, 0, 0] + self.end.covariance[:, 1, 1]
        chosen = variance <= _MAX_SIGMA_OVER_MEDIAN**2 * np.median(variance)
        return Matches(self.ids[chosen], self.start[chosen], self.end[chosen])


class Matcher(Protocol):
    def follow(self, left: Array) -> float:
        """See a frame's left image. Returns the share of the last keyframe that is still in view."""

    def match(self, right: Array) -> Matches:
        """Make the last frame a keyframe, and match it to the keyframe before, if there is one."""

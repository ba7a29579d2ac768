"""What the frontend needs of a matcher, and the selection that every matcher's output goes through."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from maci2_ros.base.numerics import Array, middle
from maci2_ros.base.reasons import Reason
from maci2_ros.frontend.stereo.points import Points

_MAX_SIGMA_OVER_MEDIAN = 6.0
_IDENTITY_SIGMA = 0.03  # Metres.


class Lost(Exception):
    """There is no motion to report. Programs go by `reason`; the text gives the cause and the cure."""

    def __init__(self, reason: Reason, sentence: str) -> None:
        super().__init__(sentence)
        self.reason = reason


@dataclass(frozen=True, eq=False)
class Matches:
    """The same N points in the reference keyframe and in a later one."""

    ids: Array
    """(N,): a point that is followed over several intervals keeps its id. They ascend."""
    start: Points
    end: Points
    flows: Array | None = None
    """(N, 2, 2), if known: each point's pixels per frame, at the start and at the end."""
    unresolved_pattern: bool = False
    """Whether matches were given up because nothing told one tile of a pattern from the next."""
    followed: "Matches | None" = None
    """If known: every point that was followed at all, matched or not, with a rough end that has no depth."""
    held: bool = False
    """Whether the reference stays. If not, the later keyframe is the next one."""

    @staticmethod
    def none() -> "Matches":
        return Matches(np.empty(0, int), Points.none(), Points.none())

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, which: Array) -> "Matches":
        which = which.nonzero()[0] if which.dtype == bool else which
        flows = None if self.flows is None else self.flows.take(which, 0)
        return replace(self, ids=self.ids[which], start=self.start[which], end=self.end[which], flows=flows)

    def among(self, ids: Array) -> Array:
        """Which of these points have one of the ascending `ids`."""
        return np.searchsorted(ids, self.ids, "right") > np.searchsorted(ids, self.ids)

    def certain(self) -> "Matches":
        """Without the matches whose direction is far less certain than most."""
        if not len(self):
            return self
        variance = self.end.covariance[:, 0, 0] + self.end.covariance[:, 1, 1]
        return self[variance <= _MAX_SIGMA_OVER_MEDIAN**2 * middle(variance)]


class Matcher(Protocol):
    def follow(self, left: Array) -> float:
        """See a frame's left image. Returns the share of the last keyframe that is still followed."""

    def match(self, right: Array, expected_travel: Array | None = None, may_hold: bool = False) -> Matches:
        """Make the last frame a keyframe, and match it to the reference keyframe, if there is one.

        `expected_travel` is where the last velocity, if known, has taken the camera from the reference.
        The new keyframe becomes the reference, unless the matcher `may_hold` the old one and does.
        """


class IdentityCovariance:
    """For ablations: wraps a `Matcher`, and gives every point the same isotropic covariance in space."""

    def __init__(self, matcher: Matcher) -> None:
        self._matcher = matcher

    def follow(self, left: Array) -> float:
        return self._matcher.follow(left)

    def match(self, right: Array, expected_travel: Array | None = None, may_hold: bool = False) -> Matches:
        matches = self._matcher.match(right, expected_travel, may_hold)
        for points in (matches.start, matches.end):
            inverse_range = np.maximum(points.coordinates[:, 2:], 0.02)
            sigmas = _IDENTITY_SIGMA * inverse_range ** np.array([1, 1, 2])
            points.covariance[:] = sigmas[:, :, None] ** 2 * np.eye(3)
        return matches[matches.end.coordinates[:, 2] > 0]

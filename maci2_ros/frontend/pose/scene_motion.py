"""Tells the scene's motion from that of the things which move in it."""

import numpy as np

from maci2_ros.base.numerics import Array, middle
from maci2_ros.base.reasons import Reason
from maci2_ros.frontend.covariance.shared_errors import SharedErrors
from maci2_ros.frontend.matching.matcher import Lost, Matches
from maci2_ros.frontend.pose import two_frame
from maci2_ros.frontend.pose.two_frame import INLIER_CHI2, Motion

_MIN_INLIERS = 12
_MIN_AGREEMENT = 0.4
_MIN_RIVAL = 8
_BEHIND = 1.2  # Times as far.

TWO_MOTIONS = "two things move in view, and either may be the scene: wait, or give a mask if one is the robot"
_REPEATING = (
    "the view shows a repeating pattern, such as tiles, and nothing tells one repeat from the next: point the "
    "cameras so that they see something else too"
)


def _lost(matches: Matches, cause: str) -> Lost:
    if matches.unresolved_pattern:
        return Lost(Reason.REPEATING_TEXTURE, _REPEATING)
    return Lost(
        Reason.TRACKING_LOST, f"tracking is lost ({cause}): the cameras need light, texture and a clear view"
    )


class SceneMotion:
    """The scene is what most points belong to, what lies behind the rest, and what was the scene before."""

    def __init__(self, shared: SharedErrors) -> None:
        self._shared = shared
        self._static_ids = self._moving_ids = np.empty(0, int)

    def solve(self, matches: Matches) -> Motion:
        if len(matches) < _MIN_INLIERS:
            raise _lost(matches, f"only {len(matches)} points were matched")
        was_static, was_moving = matches.among(self._static_ids), matches.among(self._moving_ids)
        inverse_range = matches.start.coordinates[:, 2]
        typical = max(middle(inverse_range), 1e-3)
        votes = typical / np.clip(inverse_range, typical / 2, typical * 2) * 2.0**was_static / 4.0**was_moving
        motion = self._fit(matches, matches, votes)
        explained = motion.inliers

        strays = motion.chi2 > 2 * INLIER_CHI2
        if np.count_nonzero(strays & _behind(inverse_range, motion.inliers)) >= _MIN_RIVAL:
            rival = self._fit(matches, matches[strays], votes[strays])
            own, others = rival.inliers & strays, motion.inliers & ~rival.inliers
            hidden = own & _behind(inverse_range, others)
            if np.count_nonzero(hidden) >= max(_MIN_RIVAL, np.count_nonzero(own) / 2):
                explained = explained | rival.inliers
                motion = _choose(motion, rival, was_static[others], was_static[own])

        inliers = motion.inliers
        if np.count_nonzero(inliers) < _MIN_INLIERS or votes[explained].sum() < _MIN_AGREEMENT * votes.sum():
            raise _lost(matches, f"only {np.count_nonzero(inliers)} of {len(matches)} points move together")
        self._static_ids, self._moving_ids = matches.ids[inliers], matches.ids[~inliers]
        return motion

    def _fit(self, matches: Matches, voters: Matches, votes: Array) -> Motion:
        start, end = (self._shared.remove(points, self._shared.mean) for points in (voters.start, voters.end))
        T_end_start = two_frame.dominant_motion(start, end, votes)
        return two_frame.solve(matches.start, matches.end, T_end_start, self._shared)


def _behind(inverse_range: Array, body: Array) -> Array:
    """Which points lie clearly behind nearly all points of `body`."""
    if not body.any():
        return body
    return _BEHIND * inverse_range < np.sort(inverse_range[body])[np.count_nonzero(body) // 8]


def _choose(front: Motion, back: Motion, front_was_static: Array, back_was_static: Array) -> Motion:
    """Between a majority, and a rigid minority that lies behind it. Each array covers its own points."""
    if back_was_static.mean() > 0.25 or len(back_was_static) > len(front_was_static) / 4:
        return back
    if front_was_static.mean() > 0.25:
        return front
    raise Lost(Reason.TWO_MOTIONS, TWO_MOTIONS)

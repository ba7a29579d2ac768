"""Tells the scene's motion from that of the things which move in it."""

from dataclasses import dataclass, replace

import numpy as np

from maci2_ros.base.numerics import NS_PER_S, Array, middle
from maci2_ros.base.reasons import Reason
from maci2_ros.frontend.covariance.shared_errors import SharedErrors
from maci2_ros.frontend.matching.matcher import Lost, Matches
from maci2_ros.frontend.pose import two_frame
from maci2_ros.frontend.pose.two_frame import FAR_OFF_CHI2, INLIER_CHI2, Motion
from maci2_ros.frontend.stereo.points import Points
from maci2_ros.geometry.relative_pose import Interval
from maci2_ros.geometry.rotations import invert

MIN_INLIERS = 12
MIN_AGREEMENT = 0.4
_MIN_RIVAL = 4  # Points. Any three fit some motion.
_MIN_BACKGROUND = 8
_MISMATCHES = 2  # A body's farthest points may be those.
_VEHICLE_RANGE = 10.0  # Metres. What hides most of the view and reaches farther is no vehicle.
_BEHIND = 1.2  # Times as far.
_FAR = 3.0  # Times as far as a body's typical point.
_IN_FRONT = 1.5  # Times as near as the scene was.
_KNOWN = 0.25  # Of a body's points: with so many seen before, it is the same body.
_HARD_BRAKING, _MAX_ACCELERATION = 5.0, 10.0  # m/s². The second is 1 g, the limit of tyres and legs.
_PASSING_S = 10.0  # The longest that a vehicle takes to pass. What stays longer is the scene.

TWO_MOTIONS = "two things move in view, and either may be the scene: wait, or give a mask if one is the robot"
_PASSING = "something that moves has come before the scene: wait until it has passed"
_REPEATING = (
    "the view shows a repeating pattern, such as tiles, and nothing tells one repeat from the next: point "
    "the cameras so that they see something else too"
)


def seconds(interval: Interval) -> float:
    return (interval.end_ns - interval.start_ns) / NS_PER_S


def _lost(matches: Matches, cause: str) -> Lost:
    if matches.unresolved_pattern:
        return Lost(Reason.REPEATING_TEXTURE, _REPEATING)
    return Lost(
        Reason.TRACKING_LOST, f"tracking is lost ({cause}): the cameras need light, texture and a clear view"
    )


@dataclass(frozen=True, eq=False)
class _LastScene:
    """The scene, as it was last seen."""

    interval: Interval
    velocity: Array
    """The camera's, in the interval's end frame."""
    velocity_sigma: float
    inverse_range: float
    since_ns: int
    """Since when each interval has shared points of it with the one before."""


class SceneMotion:
    """The scene is what most points belong to, what lies behind the rest, and what was the scene before."""

    def __init__(self, shared: SharedErrors) -> None:
        self._shared = shared
        self._static_ids = self._moving_ids = np.empty(0, int)
        self._last: _LastScene | None = None

    def expected_travel(self, interval: Interval) -> Array | None:
        """Where the camera goes at the velocity of the interval before, if that had a pose."""
        last = self._last
        return last.velocity * seconds(interval) if last and interval.follows(last.interval) else None

    def forget_lengths(self) -> None:
        """The next matches are in another unit, so no speed or range can be compared with theirs."""
        self._last = None

    def solve(self, matches: Matches, interval: Interval, T_reference_start: Array | None = None) -> Motion:
        """The motion from the matches' reference keyframe, which by default starts the interval."""
        if len(matches) < MIN_INLIERS:
            raise _lost(matches, f"only {len(matches)} points were matched")
        was_static, was_moving = matches.among(self._static_ids), matches.among(self._moving_ids)
        inverse_range = matches.start.coordinates[:, 2]
        typical = max(middle(inverse_range), 1e-3)
        votes = typical / np.clip(inverse_range, typical / 2, typical * 2) * 2.0**was_static / 4.0**was_moving
        motion = self._refine(matches, self._consensus(matches, votes))
        explained = motion.inliers
        if np.count_nonzero(explained) >= _MIN_RIVAL and (
            rival := self._background(matches, votes, motion)
            or self._around_vehicle(matches, votes, motion, interval)
        ):
            motion, explained = rival, explained | rival.inliers

        inliers = motion.inliers
        if np.count_nonzero(inliers) < MIN_INLIERS or votes[explained].sum() < MIN_AGREEMENT * votes.sum():
            raise _lost(matches, f"only {np.count_nonzero(inliers)} of {len(matches)} points move together")
        body = matches[inliers]
        if self._may_be_passing(body, interval) and self._is_contradicted(motion, body):
            self._moving_ids = body.ids
            raise Lost(Reason.TWO_MOTIONS, TWO_MOTIONS)
        T_end_start = (
            motion.T_end_start if T_reference_start is None else motion.T_end_start @ T_reference_start
        )
        self._accept_scene(replace(motion, T_end_start=T_end_start), body, interval)
        self._static_ids, self._moving_ids = matches.ids[inliers], matches.ids[~inliers]
        return motion

    def _corrected(self, matches: Matches) -> list[Points]:
        return [self._shared.remove(points, self._shared.mean) for points in (matches.start, matches.end)]

    def _consensus(self, voters: Matches, votes: Array) -> Array:
        start, end = self._corrected(voters)
        return two_frame.dominant_motion(start, end, votes)

    def _refine(self, matches: Matches, T_end_start: Array) -> Motion:
        return two_frame.solve(matches.start, matches.end, T_end_start, self._shared)

    def _was_scene(self, body: Matches) -> bool:
        return bool(np.count_nonzero(body.among(self._static_ids)) > _KNOWN * len(body))

    def _may_be_passing(self, body: Matches, interval: Interval) -> bool:
        age = (interval.end_ns - self._last.since_ns) / NS_PER_S if self._last else 0.0
        return _may_be_vehicle(body) and not (age > _PASSING_S and self._was_scene(body))

    def _is_contradicted(self, motion: Motion, body: Matches) -> bool:
        """Whether what lies far behind the body, too plain to be matched, was followed to other places."""
        if body.followed is None:
            return False
        own = body.start.coordinates[:, 2]
        far = body.followed[_IN_FRONT * body.followed.start.coordinates[:, 2] < np.sort(own)[_MISMATCHES]]
        # A body that was already found to move needs fewer points against it.
        least = _MISMATCHES if body.among(self._moving_ids).mean() > _KNOWN else _MIN_RIVAL
        if len(far) < least:
            return False
        strays = two_frame.squared_residuals(motion.T_end_start, *self._corrected(far)) > INLIER_CHI2
        agreeing = int(_behind(own, np.ones(len(own), bool)).sum())
        return bool(np.count_nonzero(strays) >= max(least, 2 * agreeing, len(far) / 2))

    def _background(self, matches: Matches, votes: Array, majority: Motion) -> Motion | None:
        """A rigid minority behind the majority: a large one, or one that a vehicle hides."""
        inverse_range, strays = matches.start.coordinates[:, 2], majority.chi2 > 2 * INLIER_CHI2
        if np.count_nonzero(strays) < _MIN_BACKGROUND:
            return None
        behind = _behind(inverse_range, _near(inverse_range, majority))
        if np.count_nonzero(strays & behind) < _MIN_BACKGROUND:
            return None
        rival = self._refine(matches, self._consensus(matches[strays], votes[strays]))
        own, others = rival.inliers & strays, majority.inliers & ~rival.inliers
        hidden, size = np.count_nonzero(own & _behind(inverse_range, others)), np.count_nonzero(own)
        if hidden < max(_MIN_BACKGROUND, size / 2):
            return None
        if size > np.count_nonzero(others) / 4 or self._was_scene(matches[own]):
            return rival
        body = matches[others]
        passes = middle(rival.chi2[others]) > FAR_OFF_CHI2 and _may_be_vehicle(body)
        return rival if passes and not self._was_scene(body) else None

    def _around_vehicle(
        self, matches: Matches, votes: Array, majority: Motion, interval: Interval
    ) -> Motion | None:
        """What shows around a vehicle: a few points that were the scene, or that lie behind it."""
        inverse_range, strays = matches.start.coordinates[:, 2], majority.chi2 > FAR_OFF_CHI2
        if np.count_nonzero(strays) < _MIN_RIVAL:
            return None
        near = _near(inverse_range, majority)
        if not self._may_be_passing(matches[near], interval):
            return None
        known = self._was_scene(matches[near])

        def against(body: Array, spared: int) -> Array:
            behind = _behind(inverse_range, body, _MISMATCHES if known else spared)
            return strays & (behind if known else behind | matches.among(self._static_ids))

        # The ground beside a vehicle is little farther than its side: enough to refuse, but not to choose.
        opposing = against(near, int(near.sum()) // 4)
        if np.count_nonzero(opposing) < _MIN_RIVAL:
            return None
        voters = opposing | (majority.inliers & ~near)
        T_end_start = self._consensus(matches[voters], votes[voters])
        agree = two_frame.squared_residuals(T_end_start, *self._corrected(matches)) < INLIER_CHI2
        own = majority.inliers & ~agree
        if min(np.count_nonzero(agree & opposing), np.count_nonzero(own)) < _MIN_RIVAL:
            return None
        if not self._may_be_passing(matches[own], interval):
            return None
        if not known:
            rival = self._refine(matches, T_end_start)
            clear = np.count_nonzero(agree & against(own, _MISMATCHES)) >= _MIN_RIVAL
            if clear and np.count_nonzero(rival.inliers & strays) >= MIN_INLIERS:
                return rival
            self._static_ids, self._moving_ids = matches.ids[agree & strays & clear], matches.ids[own]
        raise Lost(Reason.TWO_MOTIONS, TWO_MOTIONS)

    def _accept_scene(self, motion: Motion, body: Matches, interval: Interval) -> None:
        """Take this body for the scene, unless the camera cannot have moved so, or it was seen to move."""
        last, duration, known = self._last, seconds(interval), self._was_scene(body)
        sigma = np.sqrt(motion.covariance[:3, :3].trace()) / duration
        inverse_range = middle(body.start.coordinates[:, 2])
        # Many points that were the scene vouch for any motion, even a collision's.
        if last and not (known and len(body) >= 2 * MIN_INLIERS):
            elapsed = (interval.start_ns - last.interval.end_ns) / NS_PER_S
            elapsed += (seconds(last.interval) + duration) / 2
            change = np.linalg.norm(invert(motion.T_end_start)[:3, 3] / duration - last.velocity)
            acceleration = (change - 3 * np.hypot(sigma, last.velocity_sigma)) / elapsed
            seen_moving = body.among(self._moving_ids).mean() > _KNOWN
            moves = not known and (seen_moving or acceleration > _MAX_ACCELERATION)
            in_front = inverse_range > _IN_FRONT * last.inverse_range and _may_be_vehicle(body)
            if moves and in_front and elapsed < _PASSING_S:
                self._moving_ids = body.ids
                raise Lost(Reason.TWO_MOTIONS, _PASSING)
            if acceleration > _HARD_BRAKING:
                raise Lost(Reason.TWO_MOTIONS, TWO_MOTIONS)
        since_ns = last.since_ns if last and known else interval.start_ns
        self._last = _LastScene(
            interval, -motion.T_end_start[:3, 3] / duration, sigma, inverse_range, since_ns
        )


def _near(inverse_range: Array, motion: Motion) -> Array:
    """Its inliers without the far ones. Those fit nearly any translation, so they may be another body's."""
    inliers = motion.inliers
    return inliers & (_FAR * inverse_range >= middle(inverse_range[inliers]))


def _behind(inverse_range: Array, body: Array, spared: int | None = None) -> Array:
    """Which points lie clearly behind `body`, less its farthest eighth, or its `spared` farthest points."""
    if not body.any():
        return body
    spared = int(body.sum()) // 8 if spared is None else spared
    return _BEHIND * inverse_range < np.sort(inverse_range[body])[spared]


def _may_be_vehicle(body: Matches) -> bool:
    return bool(np.sort(body.start.coordinates[:, 2])[len(body) // 20] > 1 / _VEHICLE_RANGE)

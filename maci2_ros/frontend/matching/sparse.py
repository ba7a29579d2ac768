"""The default matcher: a few hundred corners, tracked in every frame and aligned at keyframes."""

from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from maci2_ros.base.numerics import Array, Matrix
from maci2_ros.compiled.kernels import exported
from maci2_ros.frontend.covariance.match_covariance import MatchCovariance
from maci2_ros.frontend.matching.matcher import Matches
from maci2_ros.frontend.matching.patch_matches import SURE_AMBIGUITY, PatchMatcher
from maci2_ros.frontend.pose.two_frame import dominant_motion
from maci2_ros.frontend.repetition import resolve
from maci2_ros.frontend.repetition.aliases import View
from maci2_ros.frontend.stereo import epipolar
from maci2_ros.frontend.stereo.points import Points, predict, triangulate
from maci2_ros.frontend.tracking import corners, flow
from maci2_ros.frontend.tracking.patches import pyramid
from maci2_ros.frontend.tracking.view import change_of_view, in_view
from maci2_ros.geometry.rig import Stereo

_KEYPOINTS, _VOTERS = 200, 80
_MIN_OVERLAP = 0.75
_LEAST_YIELD = 0.5  # A reference that never matches so much in view is of something that has gone.
_MAX_CHANGE = 0.2  # Radians. Beyond it, older templates cost more accuracy than they save.
# A rig that moves on gains nothing by a held reference. One that stays keeps its keypoints.
_LASTING_SHARE, _LASTING_KEYFRAMES = 0.25, 12
_MAX_STRAY = 1.5  # Pixels.
_MOST_ASTRAY = 0.25  # Of the followed keypoints. With more, some may be on other tiles.
_MOSTLY = 0.6  # Of the keypoints. The rest are too few to hold a pattern that matters.
_RECOVERY = 0.1  # Of the reliability, per keyframe.
_TRACKING_COVARIANCE = 0.7**2 * np.eye(2)[None]  # Px², of a keypoint that is followed but not yet aligned.


@dataclass(frozen=True, eq=False)
class _Keyframe:
    view: View
    ids: Array
    pixels: Array
    points: Points
    ambiguity: Array
    unresolved_pattern: bool = False
    """Whether its stereo search met one."""


class SparseMatcher:
    """Implements `Matcher`. It works in the images as they arrive, distortion and all."""

    def __init__(self, stereo: Stereo, covariance: MatchCovariance) -> None:
        self._stereo, self._patches = stereo, PatchMatcher(stereo, covariance)
        self._pyramid: list[Array] = []
        self._followed = self._flow = np.empty((0, 2))
        self._flows: list[Array] = []
        """Of each frame since the last keyframe, whose own comes first."""
        self._keyframe = _Keyframe(
            View(stereo.left, [], np.empty((0, 0), np.uint8)),
            np.empty(0, int),
            self._flow,
            Points.none(),
            np.empty(0),
        )
        self._next_id = self._frames = 0
        self._past_ids = deque([0], maxlen=_LASTING_KEYFRAMES)
        """What `_next_id` was before each of the last references."""
        self._set_out = 0
        """How many keypoints were followed from the last keyframe on."""
        self._best_yield = _LEAST_YIELD
        """The largest share of the reference's keypoints in view that has been matched."""
        self._cleared_id = 0
        """Keypoints with lower ids were seen to lie on nothing that repeats."""
        self._reliability = 1.0
        """The share of followed keypoints that have lately stayed on their own tile."""

    def follow(self, left: Array) -> float:
        before, self._pyramid = self._pyramid, pyramid(left, flow.LEVELS)
        self._frames += 1
        alive = np.flatnonzero(~np.isnan(self._followed[:, 0]))
        if not len(alive):
            return 0.0
        found = flow.track(before, self._pyramid, self._followed[alive], self._flow[alive])
        self._flow = self._flow.copy()
        self._flow[alive] = found - self._followed[alive]
        self._flows.append(self._flow)
        self._followed[alive] = found
        return self._reliability * np.count_nonzero(~np.isnan(found[:, 0])) / self._set_out

    def match(self, right: Array, expected_travel: Array | None = None, may_hold: bool = False) -> Matches:
        left = View.of(self._stereo.left, self._pyramid)
        previous, followed = self._keyframe, self._rough_matches()
        T_end_start, trusted = self._rough_motion(followed, left, expected_travel)
        matched, pixels, covariance, expected = self._match_in_time(left.smoothed, T_end_start)
        held = may_hold and trusted and self._still_serves(T_end_start, expected)
        keep, fresh = (None, pixels[:0]) if held else corners.replenish(self._pyramid[1], pixels, _KEYPOINTS)

        pixels = np.concatenate([pixels, fresh])
        covariance = np.concatenate([covariance, np.zeros((len(fresh), 2, 2))])
        points, ambiguity, unresolved = self._place(
            left, right, pixels, covariance, expected, previous.ambiguity[matched]
        )
        nearest = self._nearest_followed(pixels)
        flows = self._flows_at_ends(nearest[: len(matched)]) if len(matched) else None
        start, end = previous.points[matched], points[: len(matched)]
        matches = Matches(
            previous.ids[matched], start, end, flows, previous.unresolved_pattern, followed, held
        )
        if keep is None:
            self._hold(matched, pixels, nearest)
            return matches

        ids = np.concatenate([matches.ids, self._next_id + np.arange(len(fresh))])
        self._past_ids.append(self._next_id)
        self._next_id, self._frames, self._best_yield = self._next_id + len(fresh), 0, _LEAST_YIELD
        kept = np.concatenate([keep, np.ones(len(fresh), bool)]) & (points.has_depth | self._stereo.mono)
        anchors = points[kept].anchored()
        self._keyframe = _Keyframe(left, ids[kept], pixels[kept], anchors, ambiguity[kept], unresolved)
        self._flow = self._flow[nearest[kept]] if len(nearest) else np.zeros_like(pixels[kept])
        self._flows, self._followed = [self._flow] if len(nearest) else [], pixels[kept]
        self._set_out = len(self._followed)
        return matches if trusted else replace(Matches.none(), unresolved_pattern=True)

    def _place(
        self, left: View, right: Array, pixels: Array, covariance: Array, expected: Array, ambiguity: Array
    ) -> tuple[Points, Array, bool]:
        """The points at these pixels, each one's ambiguity, and whether any were given up on a pattern."""
        other = View.of(self._stereo.right, pyramid(right, 2))
        found, unresolved = self._search(left, other, pixels, expected, ambiguity)
        points = self._patches.in_stereo(
            left.smoothed, other.smoothed, pixels, covariance, found.inverse_range, found.ambiguity
        )
        return points, found.ambiguity, unresolved

    def _still_serves(self, T_end_start: Array | None, expected: Array) -> bool:
        """Whether the view has lasted, and most of the reference matches nearly as well as it ever did."""
        previous, camera = self._keyframe, self._stereo.left
        if T_end_start is None or previous.unresolved_pattern:
            return False
        if np.searchsorted(previous.ids, self._past_ids[0]) < _LASTING_SHARE * len(previous.ids):
            return False
        inverse_range = previous.points.coordinates[:, 2]
        pixels = predict(camera, camera, T_end_start, previous.pixels, inverse_range).pixels
        agreeing = np.count_nonzero(~np.isnan(expected))
        self._best_yield = max(self._best_yield, agreeing / max(in_view(camera, pixels), 1))
        overlaps = agreeing > _MIN_OVERLAP * self._best_yield * len(pixels)
        return bool(overlaps and change_of_view(T_end_start, inverse_range) < _MAX_CHANGE)

    def _hold(self, matched: Array, pixels: Array, nearest: Array) -> None:
        """Follow the reference's keypoints on from where they were matched."""
        self._flows = self._flows[:2] + self._flows[2:][-1:]
        for flows in self._flows:
            flows[matched] = flows[nearest]
        self._followed[:] = np.nan
        self._followed[matched], self._set_out = pixels, len(matched)

    def _rough_matches(self) -> Matches:
        alive = ~np.isnan(self._followed[:, 0])
        pixels = self._followed[alive]
        rough = _TRACKING_COVARIANCE.repeat(len(pixels), axis=0)
        seen = triangulate(self._stereo, pixels, rough, np.full_like(pixels, np.nan), rough)
        return Matches(self._keyframe.ids[alive], self._keyframe.points[alive], seen)

    def _rough_motion(
        self, followed: Matches, view: View, expected_travel: Array | None
    ) -> tuple[Array | None, bool]:
        """The `T_end_start` that most followed points share, and whether it is known to be no alias."""
        previous, camera = self._keyframe, self._stereo.left
        self._reliability = min(self._reliability + _RECOVERY, 1.0)
        if len(followed) < 4:
            return None, True
        voters = followed[np.arange(0, len(followed), 1 + len(followed) // _VOTERS)]
        T_end_start = dominant_motion(voters.start, voters.end, np.ones(len(voters)))
        if self._stereo.mono:  # Tiles are told apart on their plane, which takes two cameras to find.
            return T_end_start, True
        inverse_range = previous.points.coordinates[:, 2]
        rigid = predict(camera, camera, T_end_start, previous.pixels, inverse_range).pixels
        united = np.count_nonzero(self._astray(rigid)) < _MOST_ASTRAY * len(followed)
        cleared = previous.ids[int(_MOSTLY * len(previous.ids))] < self._cleared_id
        if united and (
            cleared or resolve.keeps_velocity(camera, inverse_range, T_end_start, expected_travel)
        ):
            return T_end_start, True
        tiles = resolve.in_time(
            self._stereo, previous.view, view, previous.pixels, inverse_range, T_end_start, expected_travel
        )
        self._cleared_id = self._next_id if tiles is None else 0
        if tiles is None:
            return T_end_start, True
        if tiles.value is None:
            self._reliability = 0.0
            return T_end_start, False
        self._lead(
            tiles.on_pattern, predict(camera, camera, tiles.value, previous.pixels, inverse_range).pixels
        )
        return tiles.value, True

    def _astray(self, pixels: Array) -> Array:
        return np.hypot(*(self._followed - pixels).T) > 2 * _MAX_STRAY

    def _lead(self, which: Array, pixels: Array) -> None:
        """Put those of these points that tracking has taken to another tile at their `pixels`."""
        astray = which & self._astray(pixels)
        self._reliability = min(self._reliability, 1 - astray.sum() / np.isfinite(self._followed[:, 0]).sum())
        self._followed[astray] = pixels[astray]
        for flows in self._flows:
            flows[astray] = (pixels - self._keyframe.pixels)[astray] / self._frames

    def _match_in_time(self, left: Array, T_end_start: Array | None) -> tuple[Array, Array, Array, Array]:
        """Which of the last keyframe's points are found again, where, and with what covariance.

        Last comes the inverse range that each should have now, or NaN if it strays from the rest.
        """
        if T_end_start is None:
            return np.empty(0, int), np.empty((0, 2)), np.empty((0, 2, 2)), np.empty(0)
        previous, camera = self._keyframe, self._stereo.left
        alive, inverse_range = ~np.isnan(self._followed[:, 0]), previous.points.coordinates[:, 2]
        predicted = predict(camera, camera, T_end_start, previous.pixels, inverse_range)
        rigid = predicted.pixels.copy()
        # The motion finds again the points that tracking lost.
        predicted.pixels[alive] = self._followed[alive]
        matched, pixels, covariance = self._patches.in_time(
            previous.view.smoothed, left, previous.pixels, predicted, previous.ambiguity
        )
        strays = np.hypot(*(pixels - rigid[matched]).T) > _MAX_STRAY
        expected = np.where(strays, np.nan, previous.points.inverse_range_from(T_end_start)[matched])
        return matched, pixels, covariance, expected

    def _search(
        self, left: View, right: View, pixels: Array, expected: Array, ambiguity: Array
    ) -> tuple[epipolar.StereoSearch, bool]:
        """The first pixels have an `expected` inverse range. Those that are sure of it need no search.

        Also tells whether points were given up on a pattern.
        """
        found = epipolar.StereoSearch(
            np.full(len(pixels), np.nan), np.ones(len(pixels)), np.full(len(pixels), np.nan)
        )
        found.inverse_range[: len(expected)] = np.where(ambiguity < SURE_AMBIGUITY, expected, np.nan)
        found.ambiguity[: len(expected)] = ambiguity
        unknown = np.isnan(found.inverse_range)
        searched = epipolar.search(self._stereo, left.pyramid[1], right.pyramid[1], pixels[unknown])
        found.inverse_range[unknown], found.ambiguity[unknown] = searched.inverse_range, searched.ambiguity
        found.runner_up[unknown] = np.where(searched.ambiguity < SURE_AMBIGUITY, np.nan, searched.runner_up)
        tiles = resolve.in_stereo(self._stereo, left, right, pixels, found, ~unknown)
        if tiles is None:
            return found, False
        settled = tiles.on_pattern & unknown
        found.inverse_range[settled] = np.nan if tiles.value is None else tiles.value[settled]
        found.ambiguity[settled] = np.minimum(found.ambiguity[settled], SURE_AMBIGUITY / 2)
        return found, tiles.value is None

    def _nearest_followed(self, pixels: Array) -> Array:
        """For each pixel, the index of the nearest keypoint that is still followed; empty if none is."""
        alive = np.flatnonzero(~np.isnan(self._followed[:, 0]))
        return alive[_nearest(self._followed[alive], pixels)] if len(alive) else alive

    def _flows_at_ends(self, which: Array) -> Array:
        """A flow is the mean over the time since the frame before, and so lags by half a frame."""
        first, second, before, last = (self._flows[k % len(self._flows)][which] for k in (0, 1, -2, -1))
        return np.stack([(first + second) / 2, 1.5 * last - 0.5 * before], axis=1)


@exported
def _nearest(known: Matrix, pixels: Matrix) -> Array:
    nearest = np.zeros(len(pixels), np.int64)
    for i in range(len(pixels)):
        least = np.inf
        for k in range(len(known)):
            distance = (known[k, 0] - pixels[i, 0]) ** 2 + (known[k, 1] - pixels[i, 1]) ** 2
            if distance < least:
                nearest[i], least = k, distance
    return nearest

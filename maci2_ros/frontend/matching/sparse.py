"""The default matcher: a few hundred corners, tracked in every frame and aligned at keyframes."""

from dataclasses import dataclass

import cv2
import numpy as np

from maci2_ros.base.numerics import Array, kernel
from maci2_ros.frontend.covariance.match_covariance import Candidates, MatchCovariance
from maci2_ros.frontend.matching.matcher import Matches
from maci2_ros.frontend.pose.two_frame import dominant_motion
from maci2_ros.frontend.stereo import epipolar
from maci2_ros.frontend.stereo.points import Points, predict, triangulate
from maci2_ros.frontend.tracking import corners, flow
from maci2_ros.frontend.tracking.alignment import align
from maci2_ros.frontend.tracking.patches import pyramid, smooth
from maci2_ros.geometry.rig import Stereo

_KEYPOINTS, _VOTERS = 200, 80
_SURE_AMBIGUITY, _MAX_AMBIGUITY = 0.3, 0.6
_MAX_STRAY = 1.5  # Pixels.
_SLIDE_SIGMA = 30.0  # Pixels: far beyond a patch.
_TRACKING_SIGMA = 0.7  # Pixels, of a keypoint that is followed but not yet aligned.


@dataclass(frozen=True, eq=False)
class _Keyframe:
    image: Array
    ids: Array
    pixels: Array
    points: Points
    ambiguity: Array


class SparseMatcher:
    """Implements `Matcher`. It works in the images as they arrive, distortion and all."""

    def __init__(self, stereo: Stereo, covariance: MatchCovariance) -> None:
        self._stereo, self._covariance = stereo, covariance
        self._pyramid: list[Array] = []
        self._followed = self._flow = np.empty((0, 2))
        self._flows: list[Array] = []
        """Of each frame since the last keyframe, whose own comes first."""
        self._keyframe = _Keyframe(
            np.empty((0, 0), np.uint8), np.empty(0, int), self._flow, Points.none(), np.empty(0)
        )
        self._next_id = 0

    def follow(self, left: Array) -> float:
        before, self._pyramid = self._pyramid, pyramid(left, flow.LEVELS)
        alive = np.flatnonzero(~np.isnan(self._followed[:, 0]))
        if not len(alive):
            return 0.0
        found = flow.track(before, self._pyramid, self._followed[alive], self._flow[alive])
        self._flow = self._flow.copy()
        self._flow[alive] = found - self._followed[alive]
        self._flows.append(self._flow)
        self._followed[alive] = found
        return np.count_nonzero(~np.isnan(found[:, 0])) / len(self._followed)

    def match(self, right: Array) -> Matches:
        left, previous = smooth(self._pyramid[0]), self._keyframe
        matched, pixels, covariance, expected = self._match_in_time(left)
        keep, fresh = corners.replenish(self._pyramid[1], pixels, _KEYPOINTS)

        pixels = np.concatenate([pixels, fresh])
        covariance = np.concatenate([covariance, np.zeros((len(fresh), 2, 2))])
        found = self._search(right, pixels, expected, previous.ambiguity[matched])
        points = triangulate(
            self._stereo, pixels, covariance, *self._match_in_stereo(left, right, pixels, found)
        )
        nearest = self._nearest_followed(pixels)
        flows = self._flows_at_ends(nearest[: len(matched)]) if len(matched) else None
        matches = Matches(previous.ids[matched], previous.points[matched], points[: len(matched)], flows)

        ids = np.concatenate([matches.ids, self._next_id + np.arange(len(fresh))])
        self._next_id += len(fresh)
        kept = np.concatenate([keep, np.ones(len(fresh), bool)]) & points.has_depth
        anchors = points[kept]
        anchors.covariance[:, :2, :2] = 0.0  # The next template is cut here, so the pixel is exact.
        self._keyframe = _Keyframe(left, ids[kept], pixels[kept], anchors, found.ambiguity[kept])
        self._flow = self._flow[nearest[kept]] if len(nearest) else np.zeros_like(pixels[kept])
        self._flows, self._followed = [self._flow] if len(nearest) else [], pixels[kept]
        return matches

    def _match_in_time(self, left: Array) -> tuple[Array, Array, Array, Array]:
        """Which of the last keyframe's points are found again, where, and with what covariance.

        Last comes the inverse range that each should have now, or NaN if it strays from the rest.
        """
        previous, camera = self._keyframe, self._stereo.left
        alive = ~np.isnan(self._followed[:, 0])
        if np.count_nonzero(alive) < 4:
            return np.empty(0, int), np.empty((0, 2)), np.empty((0, 2, 2)), np.empty(0)
        voters = np.flatnonzero(alive)[:: 1 + np.count_nonzero(alive) // _VOTERS]
        followed = self._followed[voters]
        rough = np.tile(_TRACKING_SIGMA**2 * np.eye(2), (len(followed), 1, 1))
        seen = triangulate(self._stereo, followed, rough, np.full_like(followed, np.nan), rough)
        T_end_start = dominant_motion(previous.points[voters], seen, np.ones(len(seen)))
        inverse_range = previous.points.coordinates[:, 2].copy()
        predicted = predict(camera, camera, T_end_start, previous.pixels, inverse_range)
        rigid = predicted.pixels.copy()
        # The motion finds again the points that tracking lost.
        predicted.pixels[alive] = self._followed[alive]
        alignment = align(previous.image, left, previous.pixels, predicted)
        pixels, covariance = self._covariance(Candidates(alignment, previous.ambiguity, is_stereo=False))
        matched = np.flatnonzero(~np.isnan(pixels[:, 0]) & ~alignment.slides)
        strays = np.hypot(*(pixels - rigid).T) > _MAX_STRAY
        expected = np.where(strays, np.nan, previous.points.inverse_range_from(T_end_start))
        return matched, pixels[matched], covariance[matched], expected[matched]

    def _search(
        self, right: Array, pixels: Array, expected: Array, ambiguity: Array
    ) -> epipolar.StereoSearch:
        """The first pixels have an `expected` inverse range. Those that are sure of it need no search."""
        found = epipolar.StereoSearch(np.full(len(pixels), np.nan), np.ones(len(pixels)))
        found.inverse_range[: len(expected)] = np.where(ambiguity < _SURE_AMBIGUITY, expected, np.nan)
        found.ambiguity[: len(expected)] = ambiguity
        unknown = np.isnan(found.inverse_range)
        searched = epipolar.search(self._stereo, self._pyramid[1], cv2.pyrDown(right), pixels[unknown])
        found.inverse_range[unknown], found.ambiguity[unknown] = searched.inverse_range, searched.ambiguity
        return found

    def _match_in_stereo(
        self, left: Array, right: Array, pixels: Array, found: epipolar.StereoSearch
    ) -> tuple[Array, Array]:
        stereo = self._stereo
        inverse_range = np.where(found.ambiguity < _MAX_AMBIGUITY, found.inverse_range, np.nan)
        predicted = predict(stereo.left, stereo.right, stereo.T_right_left, pixels, inverse_range)
        alignment = align(left, smooth(right), pixels, predicted)
        matched, covariance = self._covariance(Candidates(alignment, found.ambiguity, is_stereo=True))
        # The epipolar curve still places a match on an edge that crosses it.
        slide = _SLIDE_SIGMA * alignment.plainest[alignment.slides]
        covariance[alignment.slides] += slide[:, :, None] * slide[:, None, :]
        return matched, covariance

    def _nearest_followed(self, pixels: Array) -> Array:
        """For each pixel, the index of the nearest keypoint that is still followed; empty if none is."""
        alive = np.flatnonzero(~np.isnan(self._followed[:, 0]))
        return alive[_nearest(self._followed[alive], pixels)] if len(alive) else alive

    def _flows_at_ends(self, which: Array) -> Array:
        """A flow is the mean over the time since the frame before, and so lags by half a frame."""
        first, second, before, last = (self._flows[k % len(self._flows)][which] for k in (0, 1, -2, -1))
        return np.stack([(first + second) / 2, 1.5 * last - 0.5 * before], axis=1)


@kernel
def _nearest(known: Array, pixels: Array) -> Array:
    nearest = np.zeros(len(pixels), np.int64)
    for i in range(len(pixels)):
        least = np.inf
        for k in range(len(known)):
            distance = (known[k, 0] - pixels[i, 0]) ** 2 + (known[k, 1] - pixels[i, 1]) ** 2
            if distance < least:
                nearest[i], least = k, distance
    return nearest

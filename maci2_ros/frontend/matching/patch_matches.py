"""Aligns patches from one keyframe to another, and from the left image to the right one."""

import numpy as np

from maci2_ros.base.numerics import Array
from maci2_ros.frontend.covariance.match_covariance import Candidates, MatchCovariance
from maci2_ros.frontend.stereo.epipolar import MAX_AMBIGUITY
from maci2_ros.frontend.stereo.points import Points, predict, triangulate
from maci2_ros.frontend.tracking.alignment import Alignment, Prediction, align
from maci2_ros.geometry.rig import Stereo

SURE_AMBIGUITY = 0.3
"""A stereo match with less needs no second search."""
_SLIDE_SIGMA = 30.0  # Pixels: far beyond a patch.


class PatchMatcher:
    """Images are smoothed ones."""

    def __init__(self, stereo: Stereo, covariance: MatchCovariance) -> None:
        self.stereo, self._covariance = stereo, covariance

    def in_time(
        self, source: Array, target: Array, pixels: Array, predicted: Prediction, ambiguity: Array
    ) -> tuple[Array, Array, Array]:
        """Which of the source's pixels are found again, where, and with what covariance."""
        alignment = align(source, target, pixels, predicted)
        found, covariance = self._covariance(Candidates(alignment, ambiguity, is_stereo=False))
        matched = np.flatnonzero(~np.isnan(found[:, 0]) & ~alignment.slides)
        return matched, found[matched], covariance[matched]

    def in_stereo(
        self, left: Array, right: Array, pixels: Array, covariance: Array, guess: Array, ambiguity: Array
    ) -> Points:
        """The points at these left pixels, from a `guess` of each one's inverse range."""
        stereo = self.stereo
        guess = np.where(ambiguity < MAX_AMBIGUITY, guess, np.nan)
        predicted = predict(stereo.left, stereo.right, stereo.T_right_left, pixels, guess)
        alignment = align(left, right, pixels, predicted)
        matched, spread = self._covariance(Candidates(alignment, ambiguity, is_stereo=True))
        # The epipolar curve still places a match on an edge that crosses it.
        return triangulate(stereo, pixels, covariance, matched, spread + slide_covariance(alignment))


def slide_covariance(alignment: Alignment) -> Array:
    """(N, 2, 2): wide along the edge, for the matches that slide."""
    slide = np.where(alignment.slides[:, None], _SLIDE_SIGMA * alignment.plainest, 0.0)
    return slide[:, :, None] * slide[:, None, :]

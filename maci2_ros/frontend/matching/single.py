"""The sparse matcher for one camera, whose points get their ranges from its motion."""

import numpy as np

from maci2_ros.base.numerics import Array
from maci2_ros.frontend.covariance.match_covariance import MatchCovariance
from maci2_ros.frontend.matching.matcher import Matches
from maci2_ros.frontend.matching.patch_matches import SURE_AMBIGUITY
from maci2_ros.frontend.matching.sparse import SparseMatcher
from maci2_ros.frontend.repetition.aliases import View
from maci2_ros.frontend.stereo.points import Points, triangulate
from maci2_ros.frontend.structure.window import Structure
from maci2_ros.geometry.rig import Stereo


class SingleMatcher(SparseMatcher):
    """It holds no reference, since the structure is a chain. A match's end has no range."""

    def __init__(self, stereo: Stereo, covariance: MatchCovariance, structure: Structure) -> None:
        super().__init__(stereo, covariance)
        self._structure = structure

    def match(self, right: Array, expected_travel: Array | None = None, may_hold: bool = False) -> Matches:
        points = self._keyframe.points
        # As if they were sure: a solve that is free to move the ranges trades a turn for a translation.
        points.coordinates[:, 2], points.covariance[:, 2, 2] = (
            self._structure.inverse_ranges(self._keyframe.ids),
            0.0,
        )
        return super().match(right, expected_travel)

    def _place(
        self, left: View, right: Array, pixels: Array, covariance: Array, expected: Array, ambiguity: Array
    ) -> tuple[Points, Array, bool]:
        points = triangulate(self._stereo, pixels, covariance, np.full_like(pixels, np.nan), covariance)
        return points, np.full(len(pixels), SURE_AMBIGUITY / 2), False

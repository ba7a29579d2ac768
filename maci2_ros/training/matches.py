"""Runs the sparse matcher over synthetic images, and keeps each match with its true error."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from pathlib import Path

import numpy as np

from maci2_ros.base.numerics import Array
from maci2_ros.frontend.covariance.match_covariance import Candidates, analytic, features
from maci2_ros.frontend.matching.patch_matches import slide_covariance
from maci2_ros.frontend.matching.sparse import SparseMatcher
from maci2_ros.frontend.tracking.alignment import Alignment
from maci2_ros.frontend.tracking.patches import resample
from maci2_ros.geometry.rig import Stereo
from maci2_ros.io import tartanair
from maci2_ros.training.scenes import Photo, RandomScene
from maci2_ros.training.tracks import Tracks, linearize

Errors = Callable[[Array, Array], Array]
"""From (N, 2) pixels of one image and their matches in another: the true matches, less those."""

_MIN_TRACKS = 20


@dataclass(frozen=True, eq=False)
class LabelledMatches:
    features: Array
    """(N, FEATURES): the network's input."""
    fit_covariance: Array
    """(N, 2, 2), in px², as the next is."""
    analytic_covariance: Array
    errors: Array
    """(N, 2): the true pixel minus the aligned one."""
    intervals: Sequence[Tracks] = ()
    """The tracks from each keyframe to the next, where the true motion is known."""

    @staticmethod
    def join(parts: Sequence["LabelledMatches"]) -> "LabelledMatches":
        firsts = accumulate((len(part.errors) for part in parts), initial=0)
        intervals = [
            replace(tracks, matches=tracks.matches + first)
            for part, first in zip(parts, firsts, strict=False)
            for tracks in part.intervals
        ]
        columns = ((p.features, p.fit_covariance, p.analytic_covariance, p.errors) for p in parts)
        inputs, fitted, modelled, errors = map(np.concatenate, zip(*columns, strict=True))
        return LabelledMatches(inputs, fitted, modelled, errors, intervals)


@dataclass(frozen=True, eq=False)
class _Search:
    """One call of the matcher's alignment."""

    alignment: Alignment
    covariance: Array
    rows: Array
    """Each match's row among the labelled ones, or -1."""

    def find(self, origins: Array) -> Array:
        places = {pixel.tobytes(): k for k, pixel in enumerate(self.alignment.origins)}
        return np.array([places[pixel.tobytes()] for pixel in origins], int)


class _Labeller:
    def __init__(self, stereo: Stereo) -> None:
        self.matcher = SparseMatcher(stereo, self._record)
        self._parts: list[LabelledMatches] = []
        self._count = 0

    def keyframe(self, right: Array, in_time: Errors, in_stereo: Errors) -> list[_Search]:
        """Returns the search in time, if there was one, and then that in stereo."""
        self._truths = in_time, in_stereo
        self._searches: list[_Search] = []
        self.matcher.match(right)
        return self._searches

    def matches(self, intervals: Sequence[Tracks] = ()) -> LabelledMatches:
        return replace(LabelledMatches.join(self._parts), intervals=intervals)

    def _record(self, candidates: Candidates) -> tuple[Array, Array]:
        alignment, (pixels, covariance) = candidates.alignment, analytic(candidates)
        errors = self._truths[candidates.is_stereo](alignment.origins, pixels)
        found = np.isfinite(errors).all(axis=1)
        columns = features(candidates), alignment.fit_covariance, covariance, errors
        inputs, fitted, modelled, errors = (column[found].astype(np.float32) for column in columns)
        self._parts.append(LabelledMatches(inputs, fitted, modelled, errors))
        rows = np.where(found, self._count + np.cumsum(found) - 1, -1)
        self._searches.append(_Search(alignment, covariance.copy(), rows))
        self._count += len(errors)
        return pixels, covariance


def simulated(seed: int) -> LabelledMatches:
    """One random scene, rig, motion and set of faults."""
    scene = RandomScene(seed)
    labeller, intervals = _Labeller(scene.simulator.true_rig.stereo), []
    photos: list[Photo] = []
    searches: list[_Search] = []
    for left, right in scene.frames():
        labeller.matcher.follow(left.image)
        if right is not None:
            photos = [*(photos[-2:] or (left, right)), left, right]
            in_time, in_stereo = partial(scene.errors, photos[0], left), partial(scene.errors, left, right)
            searches = searches[-1:] + labeller.keyframe(right.image, in_time, in_stereo)
            if len(searches) == 3:
                intervals.append(_tracks(scene, photos, *searches))
    return labeller.matches([tracks for tracks in intervals if len(tracks.matches) >= _MIN_TRACKS])


def _tracks(
    scene: RandomScene, photos: Sequence[Photo], start: _Search, in_time: _Search, end: _Search
) -> Tracks:
    """`photos` are left and right at the start, then at the end."""
    followed = np.flatnonzero((in_time.rows >= 0) & ~in_time.alignment.slides)
    origins = in_time.alignment.origins[followed]
    places = start.find(origins), followed, end.find(in_time.alignment.pixels[followed])
    matches = [
        (
            search.rows[which],
            photo.in_shot(search.alignment.pixels[which]),
            search.covariance[which],
            slide_covariance(search.alignment)[which],
        )
        for search, which, photo in zip((start, in_time, end), places, photos[1:], strict=True)
    ]
    rows, pixels, covariance, slides = (np.stack(column, axis=1) for column in zip(*matches, strict=True))
    rows = np.where(rows < 0, rows[:, 1:2], rows)  # Such a match has no weight, so any row serves.
    stereo, motion = scene.simulator.true_rig.stereo, scene.motion(photos[0], photos[2])
    return linearize(stereo, motion, photos[0].in_shot(origins), rows, pixels, covariance, slides)


def from_tartanair(folder: Path) -> LabelledMatches:
    def errors(flow: Array | None, origins: Array, pixels: Array) -> Array:
        assert flow is not None  # The first frame has none, and no match in time.
        return origins + resample(flow, origins[None].astype(np.float32))[0] - pixels

    labeller = _Labeller(tartanair.STEREO)
    for frame in tartanair.read_trajectory(folder):
        labeller.matcher.follow(frame.left)
        labeller.keyframe(
            frame.right, partial(errors, frame.arriving_flow), partial(errors, frame.stereo_flow)
        )
    return labeller.matches()

"""A motion's aliases: those that differ by a shift along a plane, and make the plane look the same."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from maci2_ros.base.numerics import Array, Grey, Matrix, SingleRows, Vector
from maci2_ros.compiled.kernels import exported
from maci2_ros.frontend.repetition.plane import Plane
from maci2_ros.frontend.tracking.patches import inside, sample, smooth
from maci2_ros.geometry.camera import Camera, project

_MIN_CORRELATION = 0.6
_RING, _MIN_PROMINENCE = 2, 0.02  # Cells, and correlation. A lone edge gives a ridge, which is no peak.
_OWN_PEAK = 2.0  # Cells.


@dataclass(frozen=True, eq=False)
class View:
    camera: Camera
    pyramid: list[Array]
    smoothed: Array

    @staticmethod
    def of(camera: Camera, pyramid: list[Array]) -> "View":
        return View(camera, pyramid, smooth(pyramid[0]))


class Search(NamedTuple):
    """Sizes are in cells, which are a pyramid level's pixels, along the plane's two axes."""

    level: int
    half_size: tuple[int, int]
    reach: tuple[int, int]


@dataclass(frozen=True, eq=False)
class Patch:
    """A part of a plane, in the source camera's frame."""

    centre: Array
    axes: Array
    """(2, 3): the steps along the plane that move its image by a pixel."""

    @staticmethod
    def amid(camera: Camera, plane: Plane, rays: Array, along: Array) -> "Patch":
        """Amid these rays, with its first axis as near to `along` as the plane allows."""
        ray = rays.mean(axis=0)
        centre, normal = ray / (ray @ plane.normal), plane.normal
        first = along * (normal @ normal) - normal * (normal @ along)
        axes = np.array([first, normal[[1, 2, 0]] * first[[2, 0, 1]] - normal[[2, 0, 1]] * first[[1, 2, 0]]])
        axes *= 1e-4 / np.linalg.norm(axes, axis=1, keepdims=True)
        pixels = camera.project(centre + np.vstack([np.zeros(3), axes]))
        return Patch(centre, axes / np.hypot(*(pixels[1:] - pixels[0]).T)[:, None])


def aliases(source: View, target: View, T_target_source: Array, patch: Patch, search: Search) -> Array:
    """(M, 4, 4): the other `T_target_source` under which the patch is found again, best first."""
    (width, height), (across, down), scale = search.half_size, search.reach, 2.0**search.level
    R, steps = T_target_source[:3, :3], scale * patch.axes
    template = _rectified(
        source.pyramid[search.level], source.camera.lens, scale, patch.centre, steps, width, height
    )
    centre, steps = R @ patch.centre + T_target_source[:3, 3], steps @ R.T
    margin = width + across + _RING, height + down + _RING
    window = _rectified(target.pyramid[search.level], target.camera.lens, scale, centre, steps, *margin)
    peaks = _peaks(cv2.matchTemplate(window, template, cv2.TM_CCOEFF_NORMED))
    # A lone peak elsewhere is a plane that moves, not one that repeats.
    peaks = peaks[(np.hypot(peaks[:, 0], peaks[:, 1]) > _OWN_PEAK) & (len(peaks) > 1)]
    motions = np.tile(T_target_source, (len(peaks), 1, 1))
    motions[:, :3, 3] += peaks[np.argsort(-peaks[:, 2]), :2] @ steps
    return motions


@exported
def _rectified(
    image: Grey, lens: Vector, scale: float, centre: Vector, steps: Matrix, width: int, height: int
) -> Array:
    """The plane seen from straight above. What the image lacks is the mean of the rest, dithered."""
    view, total, seen = np.full((2 * height + 1, 2 * width + 1), np.nan, np.float32), 0.0, 0
    for row in range(view.shape[0]):
        for column in range(view.shape[1]):
            a, b = column - width, row - height
            x, y = project(
                lens,
                (
                    centre[0] + a * steps[0, 0] + b * steps[1, 0],
                    centre[1] + a * steps[0, 1] + b * steps[1, 1],
                    centre[2] + a * steps[0, 2] + b * steps[1, 2],
                ),
            )
            if inside(image, x / scale, y / scale, 0.0):
                view[row, column] = sample(image, x / scale, y / scale)
                total, seen = total + view[row, column], seen + 1
    for row in range(view.shape[0]):
        for column in range(view.shape[1]):
            value = view[row, column]
            view[row, column] = float((row + column) % 2) if np.isnan(value) else value - total / seen
    return view


@exported
def _peaks(scores: SingleRows) -> Array:
    """(M, 3): each peak's place from the middle, and its height."""
    height, width = scores.shape
    peaks, count = np.empty((scores.size // 4, 3)), 0
    for y in range(_RING, height - _RING):
        for x in range(_RING, width - _RING):
            top = scores[y, x]
            if top < _MIN_CORRELATION:
                continue
            highest = True
            for down in range(-_RING, _RING + 1):
                for across in range(-_RING, _RING + 1):
                    if across or down:
                        on_ring = max(abs(across), abs(down)) == _RING
                        highest &= scores[y + down, x + across] < top - on_ring * _MIN_PROMINENCE
            if highest:
                left, right, above, below = (
                    scores[y, x - 1],
                    scores[y, x + 1],
                    scores[y - 1, x],
                    scores[y + 1, x],
                )
                peaks[count, 0] = x - width // 2 + 0.5 * (right - left) / (2 * top - left - right)
                peaks[count, 1] = y - height // 2 + 0.5 * (below - above) / (2 * top - above - below)
                peaks[count, 2], count = top, count + 1
    return peaks[:count]

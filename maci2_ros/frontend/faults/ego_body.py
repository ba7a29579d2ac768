"""Things that ride with the camera: the robot's body, and a projector's dots. Both look like rest."""

import cv2
import numpy as np

from maci2_ros.base.numerics import Array, Grey, Matrix, middle
from maci2_ros.base.reasons import Reason
from maci2_ros.compiled.kernels import exported, kernel
from maci2_ros.frontend.matching.matcher import Lost, Matches
from maci2_ros.frontend.pose.scene_motion import TWO_MOTIONS
from maci2_ros.frontend.tracking.patches import inside
from maci2_ros.geometry.camera import Camera

_STILL = 1.0  # Pixels in an interval.
_REACH = 1.0  # Metres: how far the robot's own parts may be.
_MIN_BODY, _MIN_SCENE = 8, 20  # Points.
_BEHIND = 1.1  # Times as far.
_WHOLE_VIEW = 0.6  # Of the image. What is spread over more is a wall.
_MIN_DOTS, _DOT_SHARE = 8, 0.2
_SEARCH, _DOT_RADII, _DOT_CONTRAST = 5, (4, 6), 20
_CIRCLE = np.exp(2j * np.pi * np.arange(24) / 24).view(float).reshape(24, 2)
_RINGS = np.rint(np.multiply.outer(_DOT_RADII, _CIRCLE)).astype(int)
_MASK_MARGIN = 10  # Pixels. A patch must not reach the masked part.

_PROJECTOR = (
    "the view is full of bright dots that stay in place, as an infrared projector's do: turn it off in the "
    "driver (RealSense: depth_module.emitter_enabled 0; OAK-D: driver.r_laser_dot_intensity 0, or in "
    "version 2 camera.i_laser_dot_brightness 0)"
)
_BODY = (
    "all that is tracked is near and stays in place, so it may be the robot itself: point the cameras at "
    "something lit and textured, over a metre away, or move the rig"
)


class Mask:
    """`usable` is a boolean image, false where the camera's is to be ignored."""

    def __init__(self, usable: Array, camera: Camera) -> None:
        self.shape = usable.shape
        scaled = cv2.resize(
            usable.astype(np.uint8), (camera.width, camera.height), interpolation=cv2.INTER_NEAREST
        )
        self._bits = 255 * scaled
        self._clear = cv2.erode(self._bits, np.ones((2 * _MASK_MARGIN + 1,) * 2, np.uint8)) > 0

    def hide(self, image: Array) -> None:
        """So that no keypoints are spent there."""
        image &= self._bits

    def clear(self, pixels: Array) -> Array:
        columns, rows = np.nan_to_num(pixels).astype(int).T
        return self._clear.ravel().take(rows * self._clear.shape[1] + columns, mode="clip")


class EgoBody:
    """Sorts one track's matches. A point that has once moved in the image is no part of the body."""

    def __init__(self, camera: Camera, mask: Mask | None) -> None:
        self._camera, self._mask = camera, mask
        self._moved_ids = np.empty(0, int)
        self._movers: Matches

    def without(self, matches: Matches, before: Array, image: Array) -> Matches:
        """The matches that may be of the scene, between these two left images."""
        start, end = matches.start.pixels(self._camera), matches.end.pixels(self._camera)
        travel, has_moved = np.hypot(*(end - start).T), matches.among(self._moved_ids)
        moves = travel > _STILL
        self._moved_ids = matches.ids[moves | has_moved]
        usable = self._mask.clear(start) & self._mask.clear(end) if self._mask else np.ones(len(end), bool)

        dots = _fixed_dots(before, image, end) & usable & (moves | ~has_moved)
        if np.count_nonzero(dots) >= max(_MIN_DOTS, _DOT_SHARE * np.count_nonzero(usable)):
            raise Lost(Reason.PROJECTOR, _PROJECTOR)
        body = usable & ~moves & ~has_moved & (matches.start.coordinates[:, 2] > 1 / _REACH)
        if np.count_nonzero(body) >= _MIN_BODY:
            if np.count_nonzero(usable & ~body) >= _MIN_SCENE:
                usable &= ~body
            elif cv2.contourArea(cv2.convexHull(end[body].astype(np.float32))) < _WHOLE_VIEW * image.size:
                raise Lost(Reason.EGO_BODY, _BODY)
        self._movers = matches[usable & (travel > 2 * _STILL) & matches.end.has_depth]
        return matches if usable.all() else matches[usable]

    def require_scene(self, chosen: Matches) -> None:
        """Points that have never moved are the scene only if what does move passes before some of them."""
        if len(self._movers) < _MIN_BODY or chosen.among(self._moved_ids).mean() > 0.1:
            return
        others = self._movers.start.coordinates[~self._movers.among(chosen.ids), 2]
        if len(others) >= _MIN_BODY:
            behind = _BEHIND * chosen.start.coordinates[:, 2] < middle(others)
            if np.count_nonzero(behind) < _MIN_BODY:
                raise Lost(Reason.TWO_MOTIONS, TWO_MOTIONS)


@exported
def _fixed_dots(before: Grey, after: Grey, pixels: Matrix) -> Array:
    """Which pixels have a small bright spot beside them, in the same place in both images."""
    found = np.zeros(len(pixels), np.bool_)
    for i in range(len(pixels)):
        if not inside(after, pixels[i, 0], pixels[i, 1], float(_SEARCH + _DOT_RADII[-1] + 1)):
            continue
        x, y = _brightest_spot(after, int(pixels[i, 0] + 0.5), int(pixels[i, 1] + 0.5))
        for ring in _RINGS:
            found[i] |= _is_dot(after, x, y, ring) and _is_dot(before, x, y, ring)
    return found


@kernel
def _brightest_spot(image: Array, column: int, row: int) -> tuple[int, int]:
    """Near a pixel. Of a spot that is saturated, the middle."""
    x, y, brightest = column, row, 0
    for r in range(row - _SEARCH, row + _SEARCH + 1):
        for c in range(column - _SEARCH, column + _SEARCH + 1):
            if image[r, c] > brightest:
                x, y, brightest = c, r, image[r, c]
    for _ in range(2):
        count = across = down = 0
        for r in range(max(y - 3, row - _SEARCH), min(y + 3, row + _SEARCH) + 1):
            for c in range(max(x - 3, column - _SEARCH), min(x + 3, column + _SEARCH) + 1):
                if image[r, c] + _DOT_CONTRAST // 4 >= brightest:
                    count, across, down = count + 1, across + c, down + r
        if count:
            x, y = (across + count // 2) // count, (down + count // 2) // count
    return x, y


@kernel
def _is_dot(image: Array, x: int, y: int, ring: Array) -> bool:
    darkest, brightest = 255, 0
    for k in range(len(ring)):
        value = int(image[y + ring[k, 1], x + ring[k, 0]])
        darkest, brightest = min(darkest, value), max(brightest, value)
    return int(image[y, x]) - brightest > max(_DOT_CONTRAST, brightest - darkest)

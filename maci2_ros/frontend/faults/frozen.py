"""Tells a driver that repeats an old image from a noiseless simulator at rest."""

from collections import deque

import cv2
import numpy as np

from maci2_ros.base.numerics import Array, middle
from maci2_ros.base.reasons import Reason
from maci2_ros.frontend.matching.matcher import Lost
from maci2_ros.frontend.tracking import corners, flow
from maci2_ros.frontend.tracking.patches import pyramid

_BLOCK = 16  # Pixels.
_ROUNDING = 12**-0.5  # Grey levels: the sigma of rounding to whole ones.
_RENDERED_GRAIN = 3 * _ROUNDING  # Rounding and aliasing leave less in a rendering's smoothest parts.
_SMOOTHEST = 0.05  # Of the blocks.
_FOURTH_DIFFERENCE = np.array([1, -4, 6, -4, 1]) / np.sqrt(70)  # It keeps the sigma of white noise.
_BRAKING = 0.5  # A rig that brakes evenly covers at most a third as much in its last step as in that before.
_KEYPOINTS, _FLOW_ERROR = 50, 0.5  # Pixels.


def frozen(side: str) -> Lost:
    return Lost(
        Reason.FROZEN_IMAGES,
        f"the images are frozen: the driver repeats an old {side} image with new stamps; restart it, and "
        "check the cable and the bandwidth",
    )


class FrozenImages:
    """Watches one camera. Sensor noise never repeats, and a moving rig cannot stop dead."""

    def __init__(self) -> None:
        self._distinct: deque[Array] = deque(maxlen=3)
        self._frozen: bool | None = None
        """The verdict on the newest image, once it has been repeated."""

    def is_stale(self, image: Array, as_received: Array) -> bool:
        """Whether this is an old image with a new stamp. `image` is of the working size, and is kept."""
        if not (self._distinct and _same(self._distinct[-1], image)):
            self._distinct.append(image)
            self._frozen = None
            return False
        if self._frozen is None:
            self._frozen = _has_noise(as_received) or _stopped_abruptly(*self._distinct)
        return self._frozen


def lagging_side(before: tuple[Array, Array], after: tuple[Array, Array]) -> str:
    """Of two (left, right) pairs: the camera that repeats its image while the other's changes, if any."""
    for own, side in enumerate(("left", "right")):
        if _same(before[own], after[own]) and np.ptp(after[own]):
            return side if _change(before[1 - own], after[1 - own]) > _ROUNDING else ""
    return ""


def _change(before: Array, after: Array) -> float:
    """In grey levels, over most of the view."""
    return middle(_block_means(cv2.absdiff(before, after)))


def _same(first: Array, second: Array) -> bool:
    row = len(first) // 2  # It settles nearly every case.
    return first[row].tobytes() == second[row].tobytes() and np.array_equal(first, second)


def _block_means(values: Array) -> Array:
    down, across = (size // _BLOCK for size in values.shape)
    whole = values[: down * _BLOCK, : across * _BLOCK]
    return whole.reshape(down, _BLOCK, across, _BLOCK).mean(axis=(1, 3)).ravel()


def _has_noise(image: Array) -> bool:
    """Texture fades towards the finest scale and leaves some parts smooth; a sensor's noise does neither."""
    finest = cv2.sepFilter2D(image, cv2.CV_32F, _FOURTH_DIFFERENCE, _FOURTH_DIFFERENCE)
    unclipped = _block_means((image == 0) | (image == 255)) == 0
    if not unclipped.any():
        return False
    grain = np.sqrt(np.quantile(_block_means(finest**2)[unclipped], _SMOOTHEST))
    return bool(_RENDERED_GRAIN < grain < image.std() / 2)  # With more, the grain is the picture.


def _stopped_abruptly(*images: Array) -> bool:
    """Whether most of the view was changing, by noise or by motion, with no sign of coming to rest."""
    if len(images) < 3 or not np.ptp(images[-1]):
        return False
    steps = images[:2], images[1:]
    earlier, last = (_change(*step) for step in steps)
    if min(earlier, last) < _ROUNDING or last < _BRAKING * earlier:
        return False
    # A change of brightness levels off once the view moves by more than its texture's grain.
    earlier, last = (_travel(*step) + _FLOW_ERROR for step in steps)
    return not last < _BRAKING * earlier


def _travel(before: Array, after: Array) -> float:
    """The median flow in pixels; NaN if nothing can be followed."""
    old, new = pyramid(before, flow.LEVELS), pyramid(after, flow.LEVELS)
    _, pixels = corners.replenish(old[1], np.empty((0, 2)), _KEYPOINTS)
    travel = np.hypot(*(flow.track(old, new, pixels, np.zeros_like(pixels)) - pixels).T)
    followed = travel[~np.isnan(travel)]
    return middle(followed) if len(followed) else np.nan

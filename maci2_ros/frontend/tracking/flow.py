"""Follows keypoints from frame to frame, well enough to start the alignment at a keyframe."""

import cv2
import numpy as np

from maci2_ros.base.numerics import Array, Grey, Matrix
from maci2_ros.compiled.arguments import InPlace
from maci2_ros.compiled.kernels import exported
from maci2_ros.frontend.tracking.patches import centre, halve, inner, inside, sample_square, split_gradients

LEVELS = 4
_SIZE = 8
_MIN_CORRELATION = 0.75
_ENOUGH = 0.8  # Of the keypoints. With fewer, the prediction was probably poor.


def track(before: list[Array], after: list[Array], pixels: Array, flow: Array) -> Array:
    """Where (N, 2) `pixels` went between two pyramids, given a predicted `flow`; NaN if lost."""
    found = _descend(before, after, pixels, pixels + flow)
    if np.count_nonzero(np.isnan(found[:, 0])) <= (1 - _ENOUGH) * len(pixels):
        return found
    height, width = after[0].shape
    # Keypoints that have left the view are no sign of a poor prediction, and would be found in wrong places.
    staying = np.count_nonzero(((pixels + flow >= 0) & (pixels + flow < (width, height))).all(axis=1))
    for predict in (_shift_of_image, _flow_of_others):
        lost = np.isnan(found[:, 0])
        if np.count_nonzero(~lost) >= _ENOUGH * max(int(staying), len(pixels) / 2):
            break
        guesses = predict(before, after, pixels, found)
        found[lost] = _descend(before, after, pixels[lost], guesses[lost])
    return found


def _shift_of_image(before: list[Array], after: list[Array], pixels: Array, _: Array) -> Array:
    """Predict from the best shift of the whole image: finds sudden turns and dropped frames."""
    old, new = halve(before[-1]), halve(after[-1])
    top, left = old.shape[0] // 4, old.shape[1] // 4
    scores = cv2.matchTemplate(new, old[top:-top, left:-left], cv2.TM_CCOEFF_NORMED)
    return pixels + 2**LEVELS * (np.array(cv2.minMaxLoc(scores)[3]) - (left, top))


def _flow_of_others(_: list[Array], __: list[Array], pixels: Array, found: Array) -> Array:
    """Predict from the similarity that most followed keypoints share: finds roll and zoom."""
    followed = ~np.isnan(found[:, 0])
    if np.count_nonzero(followed) < 4:
        return pixels
    motion, _ = cv2.estimateAffinePartial2D(  # type: ignore[assignment]
        pixels[followed], found[followed], ransacReprojThreshold=8.0, maxIters=100, refineIters=1
    )
    return pixels if motion is None else pixels @ motion[:, :2].T + motion[:, 2]


def _descend(before: list[Array], after: list[Array], pixels: Array, guesses: Array) -> Array:
    found = guesses.copy()
    for level in range(LEVELS - 1, 0, -1):  # Level 0 is left to the keyframe's alignment.
        _lucas_kanade(before[level], after[level], pixels, found, 2.0**level, level == 1)
    return found


@exported
def _lucas_kanade(
    before: Grey, after: Grey, pixels: Matrix, found: InPlace[Matrix], scale: float, last: bool
) -> None:
    """Improve `found` on one level, whatever the gain and offset between the images."""
    padded = np.empty((_SIZE + 2) ** 2, np.float32)
    work = np.empty((4, _SIZE**2), np.float32)
    template, dx, dy, patch = work[0], work[1], work[2], work[3]
    size = min(_SIZE, before.size)  # A short loop of known length would be unrolled, and not vectorized.
    for i in range(len(pixels)):
        sample_square(before, pixels[i, 0] / scale, pixels[i, 1] / scale, _SIZE + 2, padded)
        split_gradients(padded, size, template, dx, dy)
        energy, xx, yy, xy = centre(template), centre(dx), centre(dy), inner(dx, dy)
        damping = 0.01 * (xx + yy)  # Keeps a patch on an edge from sliding along it.
        xx, yy = xx + damping, yy + damping
        along_x, along_y = inner(dx, template), inner(dy, template)
        x, y, correlation = found[i, 0] / scale, found[i, 1] / scale, 0.0
        for _ in range(8):
            if not inside(after, x, y, 0.0):
                correlation = 0.0
                break
            sample_square(after, x, y, size, patch)
            gain = np.sqrt(energy / centre(patch))
            correlation = gain * inner(patch, template) / energy
            ex, ey = gain * inner(dx, patch) - along_x, gain * inner(dy, patch) - along_y
            step_x = (yy * ex - xy * ey) / (xx * yy - xy * xy)
            step_y = (xx * ey - xy * ex) / (xx * yy - xy * xy)
            x, y = x - step_x, y - step_y
            if step_x**2 + step_y**2 < (0.01 if last else 0.06):
                break
        if correlation > _MIN_CORRELATION:
            found[i, 0], found[i, 1] = x * scale, y * scale
        elif last:
            found[i, 0] = found[i, 1] = np.nan

"""Chooses where to put keypoints: on the strongest corners, spread over the whole view."""

import cv2
import numpy as np

from maci2_ros.frontend.alignment import HALF
from maci2_ros.numerics import Array, kernel

_CELLS = 640  # About this many cover the image. A cell holds one keypoint; four make a block.
_MIN_STRENGTH = 2e-5


def replenish(half_size: Array, pixels: Array, budget: int) -> tuple[Array, Array]:
    """Which of the (N, 2) full-size `pixels` to keep, and the new ones to add.

    Every block that has a corner gets a keypoint. Further corners fill the rest of the budget.
    """
    strength = cv2.cornerMinEigenVal(half_size, 5)
    cell = max(6, round(np.sqrt(half_size.size / _CELLS)))
    keep, candidates, crowding, strengths = _candidates(strength, pixels, cell)
    order = np.lexsort((-strengths, crowding))
    wanted = max(budget - np.count_nonzero(keep), np.count_nonzero(crowding == 0))
    return keep, candidates[order[:wanted]]


@kernel
def _candidates(strength: Array, pixels: Array, cell: int) -> tuple[Array, Array, Array, Array]:
    """Each free cell's best corner, and how many keypoints come before it in its block."""
    height, width = strength.shape
    rows, columns = 2 * (height // (2 * cell) + 1), 2 * (width // (2 * cell) + 1)
    best, places = np.zeros((rows, columns)), np.zeros((rows, columns, 2))
    margin = HALF // 2 + 2
    for y in range(margin, height - margin):
        for column in range(columns):
            for x in range(max(margin, column * cell), min(width - margin, (column + 1) * cell)):
                value = strength[y, x]
                if value > best[y // cell, column] and value >= max(
                    strength[y, x - 1], strength[y, x + 1], strength[y - 1, x], strength[y + 1, x]
                ):
                    best[y // cell, column] = value
                    places[y // cell, column, 0], places[y // cell, column, 1] = 2 * x, 2 * y
    keep = np.zeros(len(pixels), np.bool_)
    for i in range(len(pixels)):
        x, y = int(pixels[i, 0] / 2), int(pixels[i, 1] / 2)
        # A keypoint whose corner has faded, or that has run into another, makes room.
        if best[y // cell, x // cell] < np.inf and strength[y, x] > 0.15 * best[y // cell, x // cell]:
            keep[i], best[y // cell, x // cell] = True, np.inf
    found, count = np.empty((rows * columns, 2)), 0
    crowding, strengths = np.zeros(rows * columns, np.int64), np.empty(rows * columns)
    for row in range(rows):
        for column in range(columns):
            if _MIN_STRENGTH < best[row, column] < np.inf:
                found[count, 0], found[count, 1] = places[row, column, 0], places[row, column, 1]
                strengths[count] = best[row, column]
                for r, c in ((row ^ 1, column), (row, column ^ 1), (row ^ 1, column ^ 1)):
                    crowding[count] += best[r, c] > best[row, column]
                count += 1
    return keep, found[:count], crowding[:count], strengths[:count]

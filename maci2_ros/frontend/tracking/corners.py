"""Chooses where to put keypoints: on the strongest corners, spread over the whole view."""

import numpy as np

from maci2_ros.base.numerics import Array, Grey, Matrix, SingleRows, single
from maci2_ros.compiled.kernels import exported, kernel
from maci2_ros.frontend.tracking.alignment import HALF

_CELLS = 640  # About this many cover the image. A cell holds one keypoint; four make a block.
_MIN_STRENGTH = 2e-5


def replenish(half_size: Array, pixels: Array, budget: int) -> tuple[Array, Array]:
    """Which of the (N, 2) full-size `pixels` to keep, and the new ones to add.

    Every block that has a corner gets a keypoint. Further corners fill the rest of the budget.
    """
    strength = _strength(half_size)
    cell = max(6, round(np.sqrt(half_size.size / _CELLS)))
    keep, candidates, crowding, strengths = _candidates(strength, pixels, cell)
    order = np.lexsort((-strengths, crowding))
    wanted = max(budget - np.count_nonzero(keep), np.count_nonzero(crowding == 0))
    return keep, candidates[order[:wanted]]


@exported
def _strength(image: Grey) -> Array:
    """OpenCV's cornerMinEigenVal over 5x5 pixels, away from the border, in one pass over the image."""
    height, width = image.shape
    strength = np.zeros((height, width), np.float32)
    products, sums = np.zeros((3, width), np.float32), np.zeros((5, 3, width), np.float32)
    scale, half = single((4 * 5 * 255) ** -2), single(0.5)
    for y in range(1, height - 1):
        above, row, below, latest = image[y - 1], image[y], image[y + 1], sums[y % 5]
        for x in range(width - 2):
            rising, falling = single(above[x + 2]) - single(below[x]), single(below[x + 2]) - single(above[x])
            dx = falling + rising + single(2) * (single(row[x + 2]) - single(row[x]))
            dy = falling - rising + single(2) * (single(below[x + 1]) - single(above[x + 1]))
            products[0, x], products[1, x], products[2, x] = dx * dx, dx * dy, dy * dy
        for k in range(3):
            terms, out = products[k], latest[k]
            for x in range(width - 6):
                out[x] = terms[x] + terms[x + 1] + terms[x + 2] + terms[x + 3] + terms[x + 4]
        if y < 5:
            continue
        for k in range(3):
            out, a, b, c, d, e = products[k], sums[0, k], sums[1, k], sums[2, k], sums[3, k], sums[4, k]
            for x in range(width - 6):
                out[x] = a[x] + b[x] + c[x] + d[x] + e[x]
        out = strength[y - 2, 3:]
        for x in range(width - 6):
            xx, xy, yy = half * products[0, x], products[1, x], half * products[2, x]
            out[x] = scale * (xx + yy - np.sqrt((xx - yy) * (xx - yy) + xy * xy))
    return strength


@kernel
def _peaks(strength: Array, cell: int) -> tuple[Array, Array]:
    """Each cell's strongest local maximum, and its full-size pixel. Both counts of cells are even."""
    height, width = strength.shape
    rows, columns = 2 * (height // (2 * cell) + 1), 2 * (width // (2 * cell) + 1)
    best, places = np.zeros((rows, columns)), np.zeros((rows, columns, 2))
    margin = HALF // 2 + 2
    highest, found_at = np.empty(width - 2 * margin, np.float32), np.empty(width - 2 * margin, np.int32)
    for row in range(rows):
        highest[:] = 0.0
        for y in range(max(margin, row * cell), min(height - margin, (row + 1) * cell)):
            above, own, below = strength[y - 1, margin:], strength[y, margin - 1 :], strength[y + 1, margin:]
            for x in range(len(highest)):
                value = own[x + 1]
                wins = (value > highest[x]) & (value >= max(max(own[x], own[x + 2]), max(above[x], below[x])))
                highest[x], found_at[x] = value if wins else highest[x], np.int32(y) if wins else found_at[x]
        for x in range(len(highest)):
            column = (x + margin) // cell
            if highest[x] > best[row, column]:
                best[row, column] = highest[x]
                places[row, column, 0], places[row, column, 1] = 2 * (x + margin), 2 * found_at[x]
    return best, places


@exported
def _candidates(strength: SingleRows, pixels: Matrix, cell: int) -> tuple[Array, Array, Array, Array]:
    """Each free cell's best corner, and how many keypoints come before it in its block."""
    best, places = _peaks(strength, cell)
    rows, columns = best.shape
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

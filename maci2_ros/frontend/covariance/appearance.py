"""What an aligned pair of patches looks like, as the numbers that the learned covariance takes."""

import numpy as np

from maci2_ros.base.numerics import Array, single
from maci2_ros.compiled.kernels import kernel

GRID = 3
MAPS = 7
APPEARANCE = MAPS * GRID**2 + 9


@kernel
def describe(
    basis: Array, patch: Array, gain: float, size: int, sums: Array, columns: Array, out: Array
) -> None:
    """Fill `out` from `alignment`'s basis, and the centred target `patch` times `gain`.

    Each cell of a 3x3 grid gives its gradients' strength and direction, its residual, and the shift
    that it would make alone. An edge, a corner, and a second surface in one cell all differ there.
    `sums` is (9, 6) float32 scratch, and `columns` (6, size + 1). The patches have a spare element.
    """
    cell = size // GRID
    sums[:] = 0.0
    across = down = source_across = source_down = energy = single(0)
    for band in range(GRID):
        for column in range(size + size % 2):  # An even count fills whole registers; the spare is not used.
            xx = xy = yy = squares = along_x = along_y = single(0)
            for row in range(band * cell, (band + 1) * cell):
                at = np.uint64(row * size + column)
                dx, dy, residual = basis[0, at], basis[1, at], single(gain) * patch[at] - basis[6, at]
                xx, xy, yy = xx + dx * dx, xy + dx * dy, yy + dy * dy
                squares, along_x, along_y = (
                    squares + residual**2,
                    along_x + dx * residual,
                    along_y + dy * residual,
                )
            columns[0, column], columns[1, column], columns[2, column] = xx, xy, yy
            columns[3, column], columns[4, column], columns[5, column] = squares, along_x, along_y
        for m in range(6):
            for column in range(size):
                sums[band * GRID + column // cell, m] += columns[m, column]
    for k in range(np.uint64(size * (size - 1))):
        right, below = k + np.uint64(1), k + np.uint64(size)
        inside = single(np.uint16(right) % np.uint16(size) != 0)
        across += inside * (patch[right] - patch[k]) ** 2
        source_across += inside * (basis[6, right] - basis[6, k]) ** 2
        down += (patch[below] - patch[k]) ** 2
        source_down += (basis[6, below] - basis[6, k]) ** 2
        energy += basis[6, k] ** 2

    strength = misfit = single(1)
    for c in range(GRID**2):
        strength, misfit = strength + sums[c, 0] + sums[c, 2], misfit + sums[c, 3]
    for c in range(GRID**2):
        own = sums[c, 0] + sums[c, 2] + single(0.01) * strength
        maps = (
            np.sqrt(own / strength),
            (sums[c, 0] - sums[c, 2]) / own,
            sums[c, 1] / own,
            np.sqrt(sums[c, 3] / misfit),
            np.sqrt(np.sqrt(sums[c, 3] / own)),
            _soften(sums[c, 4] / own),
            _soften(sums[c, 5] / own),
        )
        for m in range(MAPS):
            out[MAPS * c + m] = maps[m]
    # Contrast and exposure, then sharpness in each image: blur that differs moves a match.
    squared_gain = single(gain * gain)
    wholes = (
        energy + single(1), strength, misfit, squared_gain, misfit / (energy + single(1)),
        (source_across + single(1)) / (energy + single(1)), (source_down + single(1)) / (energy + single(1)),
        (squared_gain * across + single(1)) / (source_across + single(1)),
        (squared_gain * down + single(1)) / (source_down + single(1)),
    )  # fmt: skip
    for m in range(len(wholes)):
        out[MAPS * GRID**2 + m] = np.log(wholes[m])


@kernel
def _soften(shift: float) -> float:
    return shift / (abs(shift) + single(0.2))

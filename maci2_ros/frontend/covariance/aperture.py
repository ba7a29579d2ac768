"""The aperture problem: along a plain edge a patch has only the gradients of its own noise.

They pass for texture, so the match stays where it was guessed, with a small sigma. Neighbours share
their guess, so these errors do not average out. Texture is told from noise by being in both images.
"""

import numpy as np

from maci2_ros.base.numerics import Array, Matrix, single
from maci2_ros.compiled.kernels import exported, kernel

_FALSE_DISCOVERY_RATE = 0.25  # The robust solve copes with so many; a lower rate costs faint texture.
_STAIRCASE = 0.004  # Of an edge's gradient energy: what the pixel grid puts along it, alike in both images.


@kernel
def measure_coherence(template: Array, patch: Array, gain: float, size: int, out: Array) -> None:
    """Fill `out` with two aligned patches' plainest direction, and their gradients' correlation along it."""
    xx = xy = yy = noise_xx = noise_xy = noise_yy = single(0)
    one, stride, scale = np.uint64(1), np.uint64(size), single(gain)
    for row in range(1, size - 1):
        for k in range(np.uint64(row * size + 1), np.uint64((row + 1) * size - 1)):
            ax, ay = template[k + one] - template[k - one], template[k + stride] - template[k - stride]
            bx, by = (
                scale * (patch[k + one] - patch[k - one]),
                scale * (patch[k + stride] - patch[k - stride]),
            )
            xx, xy, yy = xx + (ax + bx) ** 2, xy + (ax + bx) * (ay + by), yy + (ay + by) ** 2
            noise_xx += (ax - bx) ** 2
            noise_xy += (ax - bx) * (ay - by)
            noise_yy += (ay - by) ** 2
    angle = 0.5 * np.arctan2(2.0 * xy, xx - yy)
    x, y = -np.sin(angle), np.cos(angle)
    both = x * x * xx + 2 * x * y * xy + y * y * yy
    noise = x * x * noise_xx + 2 * x * y * noise_xy + y * y * noise_yy
    out[0], out[1], out[2] = x, y, (both - noise - _STAIRCASE * (xx + yy)) / (both + noise + 1e-3)


@exported
def slides(coherence: Matrix, samples: float) -> Array:
    """Which matches noise alone may have placed, by Benjamini and Hochberg's procedure.

    It judges them together, so a view of nothing but one edge has no lucky survivors. `coherence` has
    `measure_coherence`'s rows, NaN for a failed match. A patch has so many independent `samples`.
    """
    chance, tested = np.zeros(len(coherence)), 0
    for i in range(len(coherence)):
        value = coherence[i, 2]
        chance[i] = 1.0 if value < 0 else np.exp(-0.5 * samples * value**2)
        tested += not np.isnan(value)
    passed, before, limit = tested, -1, 0.0
    while passed != before:
        limit, before, passed = _FALSE_DISCOVERY_RATE * passed / max(tested, 1), passed, 0
        for value in chance:
            passed += int(value <= limit)
    return chance > limit

"""Sub-pixel matching of a patch under an affine warp, a gain and an offset."""

from dataclasses import dataclass

import numpy as np

from maci2_ros.base.numerics import Array, Grey, Matrices, Matrix, cholesky, cholesky_solve
from maci2_ros.compiled.kernels import exported, kernel
from maci2_ros.frontend.covariance.aperture import measure_coherence, slides
from maci2_ros.frontend.covariance.appearance import APPEARANCE, describe
from maci2_ros.frontend.tracking.patches import (
    centre,
    inside,
    sample_points,
    sample_square,
    split_gradients,
)

SIZE = 15
HALF = SIZE // 2
_ROW = 232  # A patch, padded so that each row of a buffer starts on a whole register.
_SLOPE_SIGMA = 1.5  # Of a surface against the line of sight: the tangent of its slant.
_WARP_SIGMA = 0.015  # What no slope explains.
_PIXELS_PER_SAMPLE = 8.0  # Smoothing and interpolation tie neighbouring residuals together.
_MAX_TRAVEL = 5.0
_MIN_CORRELATION = 0.7


@dataclass(frozen=True, eq=False)
class Prediction:
    """Where N patches should be in the target image, and how they should look."""

    pixels: Array
    """(N, 2)."""
    warps: Array
    """(N, 2, 2): from offsets in the source to offsets in the target."""
    slant: Array
    """(N, 2): what a surface slope of one adds to a column of the warp."""


@dataclass(frozen=True, eq=False)
class Alignment:
    """N matches in the target image. A failed one has NaN pixels."""

    origins: Array
    """(N, 2): in the source image."""
    predicted: Prediction
    pixels: Array
    """(N, 2)."""
    fit_covariance: Array
    """(N, 2, 2), in px²: what the residual and the gradients alone imply."""
    appearance: Array
    """(N, APPEARANCE): see `appearance.describe`."""
    deformation: Array
    """(N, 2, 2): the warp that the fit needed beyond the predicted one."""
    plainest: Array
    """(N, 2): the direction in which the patch has least texture."""
    slides: Array
    """(N,): whether it has none there but noise, so that the match says nothing along it."""


def align(source: Array, target: Array, pixels: Array, predicted: Prediction) -> Alignment:
    """Find `source`'s patches at (N, 2) `pixels` in `target`, near where they are predicted."""
    found, covariance, appearance, deformation, coherence = _align(
        source, target, pixels, predicted.pixels, predicted.warps, predicted.slant
    )
    sliding = slides(coherence, SIZE**2 / _PIXELS_PER_SAMPLE)
    return Alignment(pixels, predicted, found, covariance, appearance, deformation, coherence[:, :2], sliding)


@exported
def _align(
    source: Grey, target: Grey, pixels: Matrix, guesses: Matrix, warps: Matrices, slant: Matrix
) -> tuple[Array, Array, Array, Array, Array]:
    count = len(pixels)
    found, covariance = np.full((count, 2), np.nan), np.zeros((count, 2, 2))
    appearance, deformation = np.zeros((count, APPEARANCE), np.float32), np.zeros((count, 2, 2))
    coherence = np.full((count, 3), np.nan)
    padded = np.empty((SIZE + 2) ** 2, np.float32)
    basis = np.zeros((7, _ROW), np.float32)  # Shift (2), warp (4), then the template for gain.
    work = np.zeros((5, _ROW), np.float32)
    offset_x, offset_y, xs, ys, patch = work[0], work[1], work[2], work[3], work[4, : SIZE**2]
    for k in range(SIZE**2):
        offset_x[k], offset_y[k] = k % SIZE - HALF, k // SIZE - HALF
    sums, scratch = np.empty((9, 6), np.float32), np.empty(SIZE**2, np.int32)
    columns = np.empty((6, SIZE + 1), np.float32)
    gram, factor, step, bent = np.empty((7, 7)), np.empty((7, 7)), np.empty(7), np.empty(4)

    size = min(SIZE, source.size)  # A short loop of known length would be unrolled, and not vectorized.
    for i in range(count):
        x, y = guesses[i, 0], guesses[i, 1]
        if not (inside(source, pixels[i, 0], pixels[i, 1], HALF) and inside(target, x, y, 0.0)):
            continue
        sample_square(source, pixels[i, 0], pixels[i, 1], SIZE + 2, padded)
        split_gradients(padded, size, basis[6], basis[0], basis[1])
        _fill_basis(offset_x, offset_y, basis, gram)
        a, b, c, d = warps[i, 0, 0], warps[i, 0, 1], warps[i, 1, 0], warps[i, 1, 1]
        bent[:] = 0.0
        # The warp's prior is loose only in the direction of the parallax, which a slope scales.
        loose = _SLOPE_SIGMA / (a * d - b * c)
        sx, sy = loose * (d * slant[i, 0] - b * slant[i, 1]), loose * (a * slant[i, 1] - c * slant[i, 0])
        inverse = 1.0 / (_WARP_SIGMA**2 * (_WARP_SIGMA**2 + sx * sx + sy * sy))
        xx, xy, yy = (
            inverse * (_WARP_SIGMA**2 + sy * sy),
            -inverse * sx * sy,
            inverse * (_WARP_SIGMA**2 + sx * sx),
        )
        correlation, gain, noise, moved = 0.0, 1.0, 0.0, np.inf
        for _ in range(10):
            if not inside(target, x, y, HALF * max(abs(a) + abs(b), abs(c) + abs(d)) + 0.01):
                moved = np.inf
                break
            for k in range(SIZE**2):
                xs[k] = np.float32(x) + np.float32(a) * offset_x[k] + np.float32(b) * offset_y[k]
                ys[k] = np.float32(y) + np.float32(c) * offset_x[k] + np.float32(d) * offset_y[k]
            sample_points(target, xs, ys, patch, scratch)
            gain = np.sqrt(gram[6, 6] / centre(patch))
            _project(basis, patch, step)
            for k in range(7):
                step[k] = gain * step[k] - gram[6, k]
                for m in range(k + 1):
                    factor[k, m] = gram[k, m]
            correlation = 1.0 + step[6] / gram[6, 6]
            noise = _PIXELS_PER_SAMPLE * (max(-2.0 * step[6], 0.0) / SIZE**2 + 0.01)
            for k in range(2):
                factor[k, k] += noise / _MAX_TRAVEL**2
                factor[2 + k, 2 + k] += noise * xx
                factor[4 + k, 2 + k] += noise * xy
                factor[4 + k, 4 + k] += noise * yy
                step[2 + k] -= noise * (xx * bent[k] + xy * bent[2 + k])
                step[4 + k] -= noise * (xy * bent[k] + yy * bent[2 + k])
            cholesky(factor)
            cholesky_solve(factor, step)
            for k in range(4):
                bent[k] += step[2 + k]
            # The step warps the template, so the target's warp takes its inverse.
            a, b = a - a * step[2] - b * step[4], b - a * step[3] - b * step[5]
            c, d = c - c * step[2] - d * step[4], d - c * step[3] - d * step[5]
            x, y = x - a * step[0] - b * step[1], y - c * step[0] - d * step[1]
            moved = step[0] ** 2 + step[1] ** 2
            if moved < 0.02**2:
                break
        travel = np.hypot(x - guesses[i, 0], y - guesses[i, 1])
        if not (moved < 0.2**2 and travel < _MAX_TRAVEL and correlation > _MIN_CORRELATION):
            continue
        found[i, 0], found[i, 1] = x, y
        describe(basis, work[4], gain, SIZE, sums, columns, appearance[i])
        measure_coherence(basis[6], patch, gain, SIZE, coherence[i])
        for k in range(2):
            step[:] = 0.0
            step[0], step[1] = (a, b) if k == 0 else (c, d)
            cholesky_solve(factor, step)
            covariance[i, k, 0] = noise * (a * step[0] + b * step[1])
            covariance[i, k, 1] = noise * (c * step[0] + d * step[1])
            deformation[i, k, 0], deformation[i, k, 1] = -bent[2 * k], -bent[2 * k + 1]
    return found, covariance, appearance, deformation, coherence


@kernel
def _fill_basis(offset_x: Array, offset_y: Array, basis: Array, gram: Array) -> None:
    """From the template and its gradients: how it changes with each parameter, and their products."""
    for k in range(SIZE**2):
        basis[2, k], basis[3, k] = basis[0, k] * offset_x[k], basis[0, k] * offset_y[k]
        basis[4, k], basis[5, k] = basis[1, k] * offset_x[k], basis[1, k] * offset_y[k]
    for k in range(7):
        centre(basis[k, : SIZE**2])
    for k in range(7):
        _project(basis, basis[k], gram[k])
        gram[k, k] += 1e-3


@kernel
def _project(basis: Array, patch: Array, products: Array) -> None:
    """The patch's inner product with each row of the basis, in one pass."""
    a = b = c = d = e = f = g = np.float32(0)
    for k in range(SIZE**2):
        value = patch[k]
        a, b, c = a + value * basis[0, k], b + value * basis[1, k], c + value * basis[2, k]
        d, e, f = d + value * basis[3, k], e + value * basis[4, k], f + value * basis[5, k]
        g += value * basis[6, k]
    for k, product in enumerate((a, b, c, d, e, f, g)):
        products[k] = product

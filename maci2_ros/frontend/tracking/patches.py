"""Image pyramids and square patches. A patch is a flat float32 array, row by row."""

from typing import Any

import cv2
import numpy as np

from maci2_ros.base.numerics import Array, Grey, single
from maci2_ros.compiled.kernels import exported, kernel

# Unsigned indices spare numba the test for negative ones, which would stop vectorization.
_index = np.uint64


def pyramid(image: Array, levels: int) -> list[Array]:
    """The image and its halvings. Pixel x of level 0 is pixel `x / 2**k` of level k."""
    images = [image]
    for _ in range(levels - 1):
        images.append(halve(images[-1]))
    return images


def resample(image: Array, pixels: Array, outside: float = 0.0) -> Array:
    """The image at (rows, columns, 2) float32 `pixels`."""
    return cv2.remap(image, pixels[..., 0], pixels[..., 1], cv2.INTER_LINEAR, borderValue=(outside,) * 4)


@kernel
def inside(image: Array, x: float, y: float, margin: float) -> bool:
    return margin <= x < image.shape[1] - 1 - margin and margin <= y < image.shape[0] - 1 - margin


@kernel
def sample(image: Array, x: float, y: float) -> float:
    """The brightness between pixels. Outside the image, that of the nearest edge."""
    x = min(x, image.shape[1] - 1.01) if x > 0.0 else 0.0
    y = min(y, image.shape[0] - 1.01) if y > 0.0 else 0.0
    column, row = np.uint32(np.int32(x)), np.uint32(np.int32(y))
    right, below = _index(column) + _index(1), _index(row) + _index(1)
    corners = image[row, column], image[row, right], image[below, column], image[below, right]
    return _blend(corners, single(x) - single(column), single(y) - single(row))


@kernel
def _blend(corners: tuple[Any, ...], across: float, down: float) -> float:
    upper, lower = single(corners[0]), single(corners[2])
    upper += across * (single(corners[1]) - upper)
    lower += across * (single(corners[3]) - lower)
    return upper + down * (lower - upper)


@kernel
def sample_square(image: Array, x: float, y: float, size: int, patch: Array) -> None:
    """Fill `patch` with the upright square centred on (x, y)."""
    half = (size - 1) / 2
    if not inside(image, x, y, half):
        for i in range(size):
            for j in range(size):
                patch[i * size + j] = sample(image, x - half + j, y - half + i)
        return
    column, row, one = _index(x - half), _index(y - half), _index(1)
    a, b = single(x - half - column), single(y - half - row)
    w00, w01 = (single(1) - a) * (single(1) - b), a * (single(1) - b)
    w10, w11 = (single(1) - a) * b, a * b
    for r in range(_index(size)):
        for c in range(_index(size)):
            patch[r * _index(size) + c] = (
                w00 * single(image[row + r, column + c])
                + w01 * single(image[row + r, column + c + one])
                + w10 * single(image[row + r + one, column + c])
                + w11 * single(image[row + r + one, column + c + one])
            )


@kernel
def sample_points(image: Array, xs: Array, ys: Array, patch: Array, scratch: Array) -> None:
    """Fill `patch` from float32 positions, which the caller keeps inside the image. `scratch` is int32.

    Only the middle loop, which packs each point's four pixels into a word, cannot be vectorized.
    """
    pixels, width, one = image.flat, _index(image.shape[1]), _index(1)
    for i in range(len(patch)):
        scratch[i] = np.int32(ys[i]) * np.int32(width) + np.int32(xs[i])
    for i in range(len(patch)):
        at = _index(np.uint32(scratch[i]))
        upper, lower = pixels[at] | pixels[at + one] << 8, pixels[at + width] | pixels[at + width + one] << 8
        scratch[i] = upper | lower << 16
    for i in range(len(patch)):
        word = scratch[i]
        corners = np.uint8(word), np.uint8(word >> 8), np.uint8(word >> 16), np.uint8(word >> 24)
        patch[i] = _blend(corners, xs[i] - np.floor(xs[i]), ys[i] - np.floor(ys[i]))


@exported
def smooth(image: Grey) -> Array:
    """Under a 3x3 binomial filter. Bilinear interpolation of a sharp image pulls matches to whole pixels."""
    height, width = image.shape
    smoothed, sums = np.empty_like(image), np.empty(width + 2, np.uint16)
    for y in range(height):
        above, row, below = image[abs(y - 1)], image[y], image[y + 1 if y + 1 < height else y - 1]
        inner_sums, after, out = sums[1:], sums[2:], smoothed[y]
        for x in range(width):
            inner_sums[x] = above[x] + 2 * row[x] + below[x]
        sums[0], sums[-1] = sums[2], sums[-3]
        for x in range(width):
            out[x] = np.uint16(sums[x] + 2 * inner_sums[x] + after[x] + 8) >> 4
    return smoothed


@exported
def halve(image: Grey) -> Array:
    """As `cv2.pyrDown`, in a third of its time: sixteen bits hold the sums."""
    height, width = image.shape
    halved, sums = np.empty(((height + 1) // 2, (width + 1) // 2), np.uint8), np.empty(width + 5, np.uint16)
    for y in range(len(halved)):
        a, b = image[_mirrored(2 * y - 2, height)], image[_mirrored(2 * y - 1, height)]
        c, d, e = image[2 * y], image[_mirrored(2 * y + 1, height)], image[_mirrored(2 * y + 2, height)]
        inner_sums, out = sums[2:], halved[y]
        for x in range(width):
            inner_sums[x] = a[x] + e[x] + 4 * (b[x] + d[x]) + 6 * c[x]
        for x in (-2, -1, width, width + 1):
            sums[x + 2] = inner_sums[_mirrored(x, width)]
        for x in range(len(out)):
            k = 2 * x
            out[x] = (
                np.uint16(sums[k] + sums[k + 4] + 4 * (sums[k + 1] + sums[k + 3]) + 6 * sums[k + 2] + 128)
                >> 8
            )
    return halved


@kernel
def _mirrored(index: int, size: int) -> int:
    return abs(size - 1 - abs(size - 1 - abs(index))) % size


@kernel
def inner(a: Array, b: Array) -> float:
    total = single(0)
    for i in range(len(a)):
        total += a[i] * b[i]
    return float(total)


@kernel
def centre(patch: Array) -> float:
    """Subtract the mean, and return the sum of squares that remains (never zero)."""
    total = single(0)
    for i in range(len(patch)):
        total += patch[i]
    mean = total / single(len(patch))
    for i in range(len(patch)):
        patch[i] -= mean
    return inner(patch, patch) + 1e-3


@kernel
def split_gradients(padded: Array, size: int, values: Array, dx: Array, dy: Array) -> None:
    """From a square of `size + 2`, fill the inner square and its two gradients.

    Rows are made even, to fill whole registers. So with an odd size, the outputs need a spare element.
    """
    stride, one = _index(size + 2), _index(1)
    for r in range(_index(size)):
        for c in range(_index(size + size % 2)):
            source, target = (r + one) * stride + c + one, r * _index(size) + c
            values[target] = padded[source]
            dx[target] = single(0.5) * (padded[source + one] - padded[source - one])
            dy[target] = single(0.5) * (padded[source + stride] - padded[source - stride])

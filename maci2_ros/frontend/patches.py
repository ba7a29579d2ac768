"""Image pyramids and square patches. A patch is a flat float32 array, row by row."""

import cv2
import numpy as np

from maci2_ros.numerics import Array, kernel, single

# Unsigned indices spare numba the test for negative ones, which would stop vectorization.
_index = np.uint64


def pyramid(image: Array, levels: int) -> list[Array]:
    """The image and its halvings. Pixel x of level 0 is pixel `x / 2**k` of level k."""
    images = [image]
    for _ in range(levels - 1):
        images.append(cv2.pyrDown(images[-1]))
    return images


def resample(image: Array, pixels: Array, outside: float = 0.0) -> Array:
    """The image at (rows, columns, 2) float32 `pixels`."""
    return cv2.remap(image, pixels[..., 0], pixels[..., 1], cv2.INTER_LINEAR, borderValue=(outside,) * 4)


@kernel
def inside(image: Array, x: float, y: float, margin: float) -> bool:
    return margin <= x < image.shape[1] - 1 - margin and margin <= y < image.shape[0] - 1 - margin


@kernel
def _bilinear(image: Array, x: float, y: float) -> float:
    column, row = np.uint32(np.int32(x)), np.uint32(np.int32(y))
    right, below = _index(column) + _index(1), _index(row) + _index(1)
    a, b = single(x) - single(column), single(y) - single(row)
    upper, lower = single(image[row, column]), single(image[below, column])
    upper += a * (single(image[row, right]) - upper)
    lower += a * (single(image[below, right]) - lower)
    return upper + b * (lower - upper)


@kernel
def sample(image: Array, x: float, y: float) -> float:
    """The brightness between pixels. Outside the image, that of the nearest edge."""
    x = min(x, image.shape[1] - 1.01) if x > 0.0 else 0.0
    y = min(y, image.shape[0] - 1.01) if y > 0.0 else 0.0
    return _bilinear(image, x, y)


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
def sample_points(image: Array, xs: Array, ys: Array, patch: Array) -> None:
    """Fill `patch` from float32 positions, which the caller keeps inside the image."""
    for i in range(len(patch)):
        patch[i] = _bilinear(image, xs[i], ys[i])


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
    """From a square of `size + 2`, fill the inner square and its two gradients."""
    stride, one = _index(size + 2), _index(1)
    for r in range(_index(size)):
        for c in range(_index(size)):
            source, target = (r + one) * stride + c + one, r * _index(size) + c
            values[target] = padded[source]
            dx[target] = single(0.5) * (padded[source + one] - padded[source - one])
            dy[target] = single(0.5) * (padded[source + stride] - padded[source - stride])

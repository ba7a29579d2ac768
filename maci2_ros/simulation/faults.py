"""What stands between a perfect view and a real image."""

from dataclasses import replace

import cv2
import numpy as np

from maci2_ros.base.numerics import Array, Matrices, SingleRows, Singles
from maci2_ros.compiled.kernels import exported
from maci2_ros.frontend.tracking.patches import sample_square
from maci2_ros.geometry.camera import Camera
from maci2_ros.geometry.rig import Rig, Stereo
from maci2_ros.geometry.rotations import exp, transform
from maci2_ros.simulation.choices import Faults

BLUR_BLOCK = 8
"""Pixels. Each square of this size is blurred along one motion."""
_SHOT_NOISE = 0.012  # Variance per grey level.


class Sensor:
    """One camera's exposure, vignetting and noise. An image depends only on the seed and its time."""

    def __init__(self, camera: Camera, faults: Faults, duration: float, rng: np.random.Generator) -> None:
        self._faults, self._seed = faults, int(rng.integers(2**31))
        offsets = camera.pixel_grid() - (camera.cx, camera.cy)
        squares = np.square(offsets).sum(axis=1).reshape(camera.height, camera.width)
        gain = 255 * faults.light * np.exp(rng.uniform(-0.5, 0.5) * faults.exposure_mismatch)
        self._gain = (gain * (1 - faults.vignetting * squares / squares.max())).astype(np.float32)
        self._step_times = np.cumsum(rng.uniform(0.3, 1.5, int(duration / 0.3) + 2))
        self._steps = np.exp(rng.uniform(-0.5, 0.5, len(self._step_times) + 1) * faults.exposure_steps)
        self._noise = rng.standard_normal(4 * squares.size, np.float32)

    def expose(self, radiance: Array, time: float) -> Array:
        covered = time % 6.0 > 6.0 - self._faults.covered_s
        if covered:  # A hand lets a little light through, and no detail.
            radiance = np.full_like(radiance, 0.04)
        start = np.random.default_rng([self._seed, round(abs(time) * 1e6)]).integers(3 * radiance.size)
        exposure = self._steps[np.searchsorted(self._step_times, time)]
        noise = self._noise[start : start + radiance.size]
        return _expose(radiance.ravel(), self._gain.ravel(), exposure, noise, self._faults.noise).reshape(
            radiance.shape
        )


@exported
def _expose(radiance: Singles, gain: Singles, exposure: float, noise: Singles, read_noise: float) -> Array:
    image, real = np.empty(len(radiance), np.uint8), np.float32
    for k in range(len(radiance)):
        level = radiance[k] * gain[k] * real(exposure)
        level += noise[k] * np.sqrt(real(read_noise**2) + real(_SHOT_NOISE) * abs(level))
        image[k] = np.uint8(min(max(level + real(0.5), real(0)), real(255)))
    return image


def blur(radiance: Array, flow: Array) -> Array:
    """Smear each block along its (rows, columns, 2) `flow` in pixels, centred on the instant."""
    height, width = radiance.shape
    padded = cv2.copyMakeBorder(
        radiance, 0, -height % BLUR_BLOCK, 0, -width % BLUR_BLOCK, cv2.BORDER_REPLICATE
    )
    return _blur(padded, np.clip(np.nan_to_num(flow), -60, 60))[:height, :width]


@exported
def _blur(radiance: SingleRows, flow: Matrices) -> Array:
    blurred, patch = np.zeros_like(radiance), np.empty(BLUR_BLOCK**2, np.float32)
    total, middle = np.empty_like(patch), (BLUR_BLOCK - 1) / 2
    for row in range(flow.shape[0]):
        for column in range(flow.shape[1]):
            dx, dy = flow[row, column, 0], flow[row, column, 1]
            taps = min(int(np.hypot(dx, dy) / 1.2 + 1.3), 24)
            total[:] = 0.0
            for tap in range(taps):
                along = (tap + 0.5) / taps - 0.5
                x, y = column * BLUR_BLOCK + middle + along * dx, row * BLUR_BLOCK + middle + along * dy
                sample_square(radiance, x, y, BLUR_BLOCK, patch)
                for k in range(BLUR_BLOCK**2):
                    total[k] += patch[k] / np.float32(taps)
            for k in range(BLUR_BLOCK**2):
                blurred[row * BLUR_BLOCK + k // BLUR_BLOCK, column * BLUR_BLOCK + k % BLUR_BLOCK] = total[k]
    return blurred


def miscalibrate(rig: Rig, scale: float, rng: np.random.Generator) -> Rig:
    """The rig that `rig` is a slightly wrong calibration of."""

    def error(sigma: float, size: int = 1) -> Array:
        return scale * sigma * rng.standard_normal(size)

    def bend(camera: Camera) -> Camera:
        own_zoom, shift = zoom + error(6e-4)[0], (decentring + error(3e-4, 2)) * camera.fx
        distortion = np.array(camera.distortion or (0.0,) * 4)
        distortion[:4] += np.array([bulge, 0, 0, 0]) + error(4e-4, 4)
        return replace(
            camera,
            fx=camera.fx * own_zoom,
            fy=camera.fy * own_zoom,
            cx=camera.cx + shift[0],
            cy=camera.cy + shift[1],
            distortion=tuple(distortion.tolist()),
        )

    zoom, bulge, decentring = 1 + error(0.003)[0], error(0.003)[0], error(0.002, 2)
    T_right_left = (
        transform(exp(error(4e-4, 3)), error(0.006 * rig.stereo.baseline, 3) * (1, 0.3, 0.3))
        @ rig.stereo.T_right_left
    )
    stereo = Stereo(bend(rig.stereo.left), bend(rig.stereo.right), T_right_left)
    stereo = Stereo.single(stereo.left) if rig.stereo.mono else stereo
    T_imu_cam = rig.T_imu_cam @ transform(exp(error(np.radians(0.1), 3)), error(0.003, 3))
    return replace(rig, stereo=stereo, T_imu_cam=T_imu_cam, time_offset=rig.time_offset + error(3e-4)[0])

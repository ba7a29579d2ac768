"""A small stereo rig over a flat floor, drawn by a homography: quick, and with exact truth."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from maci2_ros import configure
from maci2_ros.geometry.camera import Camera
from maci2_ros.geometry.relative_pose import RelativePose
from maci2_ros.geometry.rig import Rig, Stereo
from maci2_ros.geometry.rotations import invert, log, transform
from maci2_ros.io.messages import StereoFrame
from maci2_ros.pipeline.frontend import make_frontend

CAMERA = Camera(400, 256, 250.0, 250.0, 199.5, 127.5)
RIG = Rig(Stereo(CAMERA, CAMERA, transform(np.eye(3), np.array([-0.11, 0.0, 0.0]))), np.eye(4))
RATE, TEXELS, TEXEL = 10, 1440, 0.005


def grain(rng, size, blur=2.0):
    """Random texture of unit sigma, which joins up with itself."""
    frequency = np.hypot(np.fft.fftfreq(size)[:, None], np.fft.rfftfreq(size))
    spectrum = np.fft.rfft2(rng.standard_normal((size, size))) * np.exp(-2 * (np.pi * blur * frequency) ** 2)
    field = np.fft.irfft2(spectrum, (size, size))
    return (field - field.mean()) / field.std()


@cache
def gravel(seed=0):
    return 128 + 30 * grain(np.random.default_rng(seed), TEXELS, 3.0)


def tiles(texels=48, stains=0.0, printed=30.0, seed=0):
    """Dark joints around tiles that all bear the same print. Only the stains tell them apart."""
    rng = np.random.default_rng(seed)
    tile = 140 + printed * grain(rng, texels)
    tile[:3] = tile[:, :3] = 50
    return np.tile(tile, (TEXELS // texels,) * 2) + stains * grain(rng, TEXELS)


@dataclass(frozen=True)
class Ride:
    """Along the floor's x axis, unless it turns. The cameras look forward, and `down` degrees down."""

    speed: Callable[[np.ndarray], np.ndarray] = np.ones_like
    seconds: float = 1.2
    height: float = 1.2
    down: float = 90.0
    heading: float = 0.0
    turn: float = 0.0
    """Radians a second."""

    def poses(self):
        """`T_floor_camera` of each frame."""
        times = np.arange(round(100 * self.seconds) + 1) / 100
        heading = self.heading + self.turn * times
        steps = self.speed(times)[:, None] / 100 * np.c_[np.cos(heading), np.sin(heading), 0 * times]
        angles = np.c_[heading - np.pi / 2, np.full_like(times, -np.radians(90 + self.down))]
        positions = np.cumsum(steps, axis=0) + (0.013, 0.021, self.height)
        return transform(Rotation.from_euler("ZX", angles).as_matrix(), positions)[:: 100 // RATE]


def film(floor, ride, noise=2.0, seed=0):
    """The frames, and the left camera's pose at each stamp. The floor's x axis is the array's second."""
    rng, frames, poses = np.random.default_rng(seed), [], {}
    rays = CAMERA.rays(CAMERA.pixel_grid()).reshape(CAMERA.height, CAMERA.width, 3)
    floor = floor.astype(np.float32)
    for k, pose in enumerate(ride.poses()):
        images = []
        for T in (pose, pose @ invert(RIG.stereo.T_right_left)):
            directions = rays @ T[:3, :3].T
            hits = T[:2, 3] - T[2, 3] * directions[..., :2] / directions[..., 2:]
            lookup = (hits / TEXEL % TEXELS).astype(np.float32)
            image = cv2.remap(floor, lookup, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
            images.append(np.rint(rng.normal(image, noise)).clip(0, 255).astype(np.uint8))
        frames.append(StereoFrame(k * 10**9 // RATE, *images))
        poses[frames[-1].stamp_ns] = pose
    return frames, poses


class Scored(NamedTuple):
    pose: RelativePose
    error: np.ndarray
    """Position and rotation vector."""

    @property
    def end(self):
        return self.pose.interval.end_ns / 1e9

    @property
    def sigmas_off(self):
        """The larger of position's and rotation's error over its sigma."""
        variances = self.pose.covariance.diagonal().reshape(2, 3).sum(axis=1)
        return np.sqrt(np.square(self.error).reshape(2, 3).sum(axis=1) / variances).max()


def scored_against(pose, truth):
    error = invert(truth[pose.interval.start_ns] @ pose.T_start_end) @ truth[pose.interval.end_ns]
    return Scored(pose, np.concatenate([error[:3, 3], log(error[:3, :3].copy())]))


def track(frames, truth, rig=RIG):
    frontend = make_frontend(rig, configure(imu_model="none").settings)
    return [scored_against(pose, truth) for frame in frames if (pose := frontend.add(*frame))]


def reasons(scored):
    """Of the lost poses."""
    return {pose.reason for pose, _ in scored if not pose.valid}


def assert_none_wrong(scored):
    assert scored
    wrong = [(each.end, each.error) for each in scored if each.pose.valid and each.sigmas_off > 4]
    assert not wrong, wrong


def assert_all_right(scored):
    assert not reasons(scored), reasons(scored)
    assert_none_wrong(scored)
    assert max(np.linalg.norm(each.error[:3]) for each in scored) < 0.02


def assert_all_lost(scored, reason):
    assert not any(pose.valid for pose, _ in scored)
    assert reasons(scored) == {reason}, reasons(scored)

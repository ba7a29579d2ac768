"""Runs each part once on made-up data, so that its compiled code is ready before real data comes.

The first time on a machine this compiles, which takes about half a minute. Later it takes a moment.
"""

from dataclasses import replace

import cv2
import numpy as np

from maci2_ros.configuration import configure
from maci2_ros.estimator.window import SPAN_S
from maci2_ros.frontend.patches import resample
from maci2_ros.geometry.relative_pose import Interval, RelativePose
from maci2_ros.geometry.rig import Rig
from maci2_ros.geometry.rotations import from_xyzw, to_xyzw
from maci2_ros.inertial.preintegration import Preintegration
from maci2_ros.numerics import NS_PER_S
from maci2_ros.pipeline import make_frontend, make_initializer, make_preintegrator
from maci2_ros.settings import Settings

_STEP_NS = NS_PER_S // 2


def warm_up_frontend(rig: Rig, settings: Settings) -> None:
    """A textured sky, which both cameras see at infinity."""
    stereo, rng = rig.stereo, np.random.default_rng(0)
    left = cv2.resize(rng.integers(0, 255, (60, 80), np.uint8), (stereo.left.width, stereo.left.height))
    coarse = np.dstack(
        np.meshgrid(
            *((np.arange(32) + 0.5) * size / 32 - 0.5 for size in (stereo.right.width, stereo.right.height))
        )
    )
    seen = stereo.left.project(stereo.right.rays(coarse.reshape(-1, 2)) @ stereo.T_right_left[:3, :3])
    lookup = cv2.resize(
        np.nan_to_num(seen).reshape(32, 32, 2).astype(np.float32), (stereo.right.width, stereo.right.height)
    )
    right, frontend = resample(left, lookup), make_frontend(rig, settings)
    for k in range(3):
        frontend.add(k * _STEP_NS, left, right)
    frontend.landmarks.cartesian()
    to_xyzw(np.eye(3))


def warm_up_preintegrator(rig: Rig, settings: Settings, steps: int = 1) -> list[Preintegration]:
    """An IMU at rest."""
    preintegrator, done = make_preintegrator(rig, settings), []
    for stamp_ns in range(-2 * _STEP_NS, (steps + 2) * _STEP_NS, NS_PER_S // 200):
        preintegrator.add_sample(stamp_ns, (0.0, 0.0, 0.0, 0.0, 0.0, settings.gravity_magnitude))
    for k in range(steps):
        done += preintegrator.add_interval(Interval(0, k * _STEP_NS, (k + 1) * _STEP_NS))
    from_xyzw(to_xyzw(np.eye(3)))
    return done


def warm_up_initializer(rig: Rig, settings: Settings) -> None:
    initializer = make_initializer(rig, replace(settings, calibrate=False))
    for preintegration in warm_up_preintegrator(rig, settings, int(2 * SPAN_S) + 2):
        initializer.add_pose(RelativePose(preintegration.interval, match_covariance=1e-8 * np.eye(6)))
        initializer.add_preintegration(preintegration)


if __name__ == "__main__":
    default = configure()
    warm_up_frontend(default.rig, default.settings)
    warm_up_initializer(default.rig, default.settings)

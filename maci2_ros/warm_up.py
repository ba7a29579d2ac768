"""Runs each part once on made-up data, so that its compiled code is ready before real data comes.

The first time on a machine this compiles, which takes about a minute. Later it takes a moment.
"""

from dataclasses import replace

import cv2
import numpy as np

from maci2_ros.configuration import configure
from maci2_ros.estimator.window import SPAN_S
from maci2_ros.frontend.two_frame import refit
from maci2_ros.geometry.camera import Camera
from maci2_ros.geometry.relative_pose import Interval, RelativePose
from maci2_ros.geometry.rig import Rig, Stereo
from maci2_ros.geometry.rotations import from_xyzw, to_xyzw, transform
from maci2_ros.inertial.preintegration import Preintegration
from maci2_ros.numerics import NS_PER_S
from maci2_ros.pipeline import make_frontend, make_initializer, make_preintegrator
from maci2_ros.settings import Settings

_STEP_NS = NS_PER_S // 2


def warm_up_frontend(settings: Settings) -> None:
    """A small rig that speeds up along a textured wall."""
    camera, rng = Camera(192, 144, 150.0, 150.0, 96.0, 72.0), np.random.default_rng(0)
    rig = Rig(Stereo(camera, camera, transform(np.eye(3), np.array([-0.1, 0.0, 0.0]))), np.eye(4))
    wall = cv2.resize(rng.integers(0, 255, (24, 48), np.uint8), (2 * camera.width, camera.height))
    frontend = make_frontend(rig, replace(settings, mask="", keyframe_period=0.1))
    for k, shift in enumerate((0, 1, 4, 10, 18)):
        left, right = (wall[:, at : at + camera.width] for at in (shift, shift + 6))
        frontend.add(k * NS_PER_S // 20, left, right)
    frontend.keyframe.landmarks.cartesian()
    refit(np.eye(4), frontend.keyframe.matches.start, frontend.keyframe.matches.end)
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
    warm_up_frontend(default.settings)
    warm_up_initializer(default.rig, default.settings)

"""Makes the preintegrator."""

import numpy as np

from maci2_ros.base.numerics import NS_PER_S
from maci2_ros.configuration.settings import Settings
from maci2_ros.geometry.relative_pose import Interval
from maci2_ros.geometry.rig import Rig
from maci2_ros.geometry.rotations import from_xyzw, to_xyzw
from maci2_ros.inertial.conventions import Conventions
from maci2_ros.inertial.imu_model import RawImu
from maci2_ros.inertial.learned_imu import load_imu_model
from maci2_ros.inertial.preintegration import Preintegration
from maci2_ros.inertial.preintegrator import Preintegrator

_STEP_NS = NS_PER_S // 2


def make_preintegrator(rig: Rig, settings: Settings) -> Preintegrator:
    gravity = settings.gravity_magnitude
    model = load_imu_model(settings.imu_model, gravity) or RawImu(rig.imu_noise, gravity, rig.imu_intrinsics)
    return Preintegrator(model, rig.time_offset, Conventions.of(settings))


def warm_up_preintegrator(rig: Rig, settings: Settings, steps: int = 1) -> list[Preintegration]:
    """An IMU at rest."""
    preintegrator, done = make_preintegrator(rig, settings), []
    for stamp_ns in range(-2 * _STEP_NS, (steps + 2) * _STEP_NS, NS_PER_S // 200):
        preintegrator.add_sample(stamp_ns, (0.0, 0.0, 0.0, 0.0, 0.0, settings.gravity_magnitude))
    for k in range(steps):
        done += preintegrator.add_interval(Interval(0, k * _STEP_NS, (k + 1) * _STEP_NS))
    from_xyzw(to_xyzw(np.eye(3)))
    return done

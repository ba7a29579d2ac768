"""Makes the initializer."""

from dataclasses import replace

import numpy as np

from maci2_ros.configuration.settings import Settings
from maci2_ros.estimator.supervisor import Supervisor
from maci2_ros.estimator.synchronizer import Synchronizer
from maci2_ros.geometry.relative_pose import SPAN_S, RelativePose
from maci2_ros.geometry.rig import Rig
from maci2_ros.inertial.learned_imu import load_imu_model
from maci2_ros.pipeline.imu import warm_up_preintegrator


def make_initializer(rig: Rig, settings: Settings) -> Synchronizer:
    return Synchronizer(
        Supervisor(rig, settings, load_imu_model(settings.imu_model, settings.gravity_magnitude))
    )


def warm_up_initializer(rig: Rig, settings: Settings) -> None:
    initializer = make_initializer(rig, replace(settings, calibrate=False))
    for preintegration in warm_up_preintegrator(rig, settings, int(2 * SPAN_S) + 2):
        initializer.add_pose(RelativePose(preintegration.interval, match_covariance=1e-8 * np.eye(6)))
        initializer.add_preintegration(preintegration)

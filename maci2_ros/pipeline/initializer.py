"""Makes the initializer."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from maci2_ros.configuration.settings import Settings
from maci2_ros.estimator.acceptance import Limits
from maci2_ros.estimator.calibrator import Calibrator
from maci2_ros.estimator.fusion import Fusion
from maci2_ros.estimator.guard import GuardedInitializer
from maci2_ros.estimator.initializer import Initializer
from maci2_ros.estimator.priors import Belief, cold_start
from maci2_ros.estimator.screen import Screen
from maci2_ros.estimator.window import SPAN_S
from maci2_ros.geometry.relative_pose import RelativePose
from maci2_ros.geometry.rig import Rig
from maci2_ros.inertial.conventions import Conventions
from maci2_ros.inertial.imu_model import RawImu
from maci2_ros.inertial.learned_imu import load_imu_model
from maci2_ros.pipeline.imu import warm_up_preintegrator


def make_initializer(rig: Rig, settings: Settings, kind: Callable[..., Initializer] = Initializer) -> Fusion:
    limits = Limits(settings.max_gravity_sigma_deg, settings.max_velocity_sigma)

    def initializer(calibrated: Rig, belief: Belief) -> Initializer:
        return kind(calibrated, belief, limits, settings.gravity_magnitude)

    model, raw_model = load_imu_model(settings.imu_model), RawImu(rig.imu_noise)
    stated, unknown = cold_start(rig, settings.bias_sigmas), replace(rig, accel_bias=None)
    starts = [cold_start(unknown, model.bias_sigma), stated] if model else [stated]
    widest = cold_start(unknown, np.maximum(settings.bias_sigmas, Settings().bias_sigmas))
    if not np.array_equal(widest.covariance, stated.covariance):
        starts.append(widest)
    given = GuardedInitializer(starts, partial(initializer, rig), model, rig.imu_noise)
    calibrator = Calibrator(rig, None if settings.calibrate else given, stated, raw_model, initializer)
    return Fusion(Screen(calibrator, Conventions.of(settings), settings.gravity_magnitude))


def warm_up_initializer(rig: Rig, settings: Settings) -> None:
    initializer = make_initializer(rig, replace(settings, calibrate=False))
    for preintegration in warm_up_preintegrator(rig, settings, int(2 * SPAN_S) + 2):
        initializer.add_pose(RelativePose(preintegration.interval, match_covariance=1e-8 * np.eye(6)))
        initializer.add_preintegration(preintegration)

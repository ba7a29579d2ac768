"""Makes the odometer."""

import numpy as np

from maci2_ros.base.numerics import NS_PER_S
from maci2_ros.configuration.settings import Settings
from maci2_ros.geometry.rig import Rig
from maci2_ros.inertial.imu_model import RawImu
from maci2_ros.inertial.preintegrator import Preintegrator
from maci2_ros.odometry.fix import ERRORS, Fix, ImuErrors
from maci2_ros.odometry.odometer import Odometer
from maci2_ros.pipeline.imu import make_preintegrator


def make_odometer(rig: Rig, settings: Settings, preintegrator: Preintegrator) -> Odometer:
    """It reads the samples that the preintegrator is given."""
    raw = RawImu(rig.imu_noise, settings.gravity_magnitude, rig.imu_intrinsics)
    return Odometer(preintegrator, raw, settings)


def warm_up_odometer(rig: Rig, settings: Settings) -> None:
    """An IMU at rest, in two epochs."""
    preintegrator = make_preintegrator(rig, settings)
    odometer = make_odometer(rig, settings, preintegrator)
    imu = ImuErrors(False, np.zeros(6), np.eye(6), np.zeros(6), np.zeros(6))
    for k in range(8):
        stamp_ns = k * NS_PER_S // 200
        preintegrator.add_sample(stamp_ns, (0.0, 0.0, 0.0, 0.0, 0.0, settings.gravity_magnitude))
        if odometry := odometer.read():
            odometry.of_base(np.eye(4))
        if k % 4 == 0:
            odometer.add_fix(
                Fix(stamp_ns, k, np.zeros(3), np.eye(3), np.zeros(3), np.zeros((ERRORS, ERRORS)), imu)
            )

"""Makes the odometer."""

from maci2_ros.configuration.settings import Settings
from maci2_ros.geometry.rig import Rig
from maci2_ros.inertial.imu_model import RawImu
from maci2_ros.inertial.preintegrator import Preintegrator
from maci2_ros.odometry.odometer import Odometer


def make_odometer(rig: Rig, settings: Settings, preintegrator: Preintegrator) -> Odometer:
    """It reads the samples that the preintegrator is given."""
    raw = RawImu(rig.imu_noise, settings.gravity_magnitude, rig.imu_intrinsics)
    return Odometer(preintegrator, raw, settings)

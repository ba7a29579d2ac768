"""Makes the preintegrator."""

from maci2_ros.compiled import kernels
from maci2_ros.configuration.settings import Settings
from maci2_ros.geometry.rig import Rig
from maci2_ros.inertial.conventions import Conventions
from maci2_ros.inertial.imu_model import RawImu
from maci2_ros.inertial.learned_imu import load_imu_model
from maci2_ros.inertial.preintegrator import Preintegrator


def make_preintegrator(rig: Rig, settings: Settings) -> Preintegrator:
    kernels.load()
    gravity = settings.gravity_magnitude
    model = load_imu_model(settings.imu_model, gravity) or RawImu(rig.imu_noise, gravity, rig.imu_intrinsics)
    return Preintegrator(model, rig.time_offset, Conventions.of(settings))

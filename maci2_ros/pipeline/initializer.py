"""Makes the initializer."""

from maci2_ros.compiled import kernels
from maci2_ros.configuration.settings import Settings
from maci2_ros.estimator.supervisor import Supervisor
from maci2_ros.estimator.synchronizer import Synchronizer
from maci2_ros.geometry.rig import Rig
from maci2_ros.inertial.learned_imu import load_imu_model


def make_initializer(rig: Rig, settings: Settings) -> Synchronizer:
    kernels.load()
    return Synchronizer(
        Supervisor(rig, settings, load_imu_model(settings.imu_model, settings.gravity_magnitude))
    )

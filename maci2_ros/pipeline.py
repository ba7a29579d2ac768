"""The frontend, the preintegrator and the initializer, joined as the three nodes join them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from maci2_ros.estimator.acceptance import Limits
from maci2_ros.estimator.calibrator import Calibrator
from maci2_ros.estimator.fusion import Fusion
from maci2_ros.estimator.initializer import Initializer, Update
from maci2_ros.estimator.model_guard import GuardedInitializer
from maci2_ros.estimator.priors import Belief, cold_start
from maci2_ros.frontend import match_covariance
from maci2_ros.frontend.dense_matcher import DenseMatcher
from maci2_ros.frontend.matcher import IdentityCovariance, Matcher
from maci2_ros.frontend.odometry import Frontend
from maci2_ros.frontend.sparse_matcher import SparseMatcher
from maci2_ros.geometry.relative_pose import RelativePose
from maci2_ros.geometry.rig import Rig, Stereo
from maci2_ros.inertial.conventions import imu_conversion
from maci2_ros.inertial.imu_model import RawImu
from maci2_ros.inertial.learned_imu import load_imu_model
from maci2_ros.inertial.preintegration import Preintegration
from maci2_ros.inertial.preintegrator import Preintegrator
from maci2_ros.io.messages import ImuSample, StereoFrame
from maci2_ros.numerics import Array
from maci2_ros.settings import Settings


def _matcher_factory(settings: Settings) -> Callable[[Stereo], Matcher]:
    if settings.matcher == "macvo":
        from maci2_ros.frontend.macvo import load_network

        network = load_network(settings.macvo_path, settings.macvo_checkpoint)
        return lambda stereo: DenseMatcher(stereo, network)
    if settings.match_covariance == "identity":
        return lambda stereo: IdentityCovariance(SparseMatcher(stereo, match_covariance.constant))
    covariance = match_covariance.load(settings.match_covariance)
    return lambda stereo: SparseMatcher(stereo, covariance)


def make_frontend(rig: Rig, settings: Settings, first_track_id: int = 0) -> Frontend:
    return Frontend(
        rig.stereo,
        _matcher_factory(settings),
        settings.keyframe_period,
        adaptive=settings.adaptive_keyframes,
        first_track_id=first_track_id,
    )


def make_preintegrator(rig: Rig, settings: Settings) -> Preintegrator:
    return Preintegrator(
        load_imu_model(settings.imu_model) or RawImu(rig.imu_noise), rig.time_offset, imu_conversion(settings)
    )


def make_initializer(rig: Rig, settings: Settings, kind: Callable[..., Initializer] = Initializer) -> Fusion:
    limits = Limits(settings.max_gravity_sigma_deg, settings.max_velocity_sigma)

    def initializer(calibrated: Rig, belief: Belief) -> Initializer:
        return kind(calibrated, belief, limits, settings.gravity_magnitude)

    raw_model, raw_start = RawImu(rig.imu_noise), cold_start(rig, settings.bias_sigmas)
    raw = initializer(rig, raw_start)
    given: Initializer | GuardedInitializer = raw
    if model := load_imu_model(settings.imu_model):
        learned = initializer(rig, cold_start(replace(rig, accel_bias=None), model.bias_sigma))
        given = GuardedInitializer(model, learned, raw_model, raw)
    return Fusion(
        Calibrator(
            rig,
            None if settings.calibrate else given,
            raw_start,
            raw_model,
            initializer,
            settings.gravity_magnitude,
        )
    )


class Pipeline:
    """Feed it images and IMU samples; either may run ahead. Each keyframe gives one `Update`."""

    def __init__(self, rig: Rig, settings: Settings) -> None:
        self.frontend = make_frontend(rig, settings)
        self.preintegrator = make_preintegrator(rig, settings)
        self.initializer = make_initializer(rig, settings)

    def add_stereo(self, stamp_ns: int, left: Array, right: Array) -> list[Update]:
        """Take two 8-bit grey images, as the cameras give them."""
        pose = self.frontend.add(stamp_ns, left, right)
        return [] if pose is None else self.add_pose(pose)

    def add_pose(self, pose: RelativePose) -> list[Update]:
        """Take a keyframe's motion, from `self.frontend` or from any other visual odometry."""
        return self.initializer.add_pose(pose) + self._fuse(self.preintegrator.add_interval(pose.interval))

    def add_imu(self, stamp_ns: int, gyro: Sequence[float], accel: Sequence[float]) -> list[Update]:
        """Take angular rate in rad/s and specific force in m/s²."""
        return self._fuse(self.preintegrator.add_sample(stamp_ns, (*gyro, *accel)))

    def run(self, messages: Iterable[StereoFrame | ImuSample]) -> Iterator[Update]:
        for message in messages:
            if isinstance(message, ImuSample):
                yield from self.add_imu(*message)
            else:
                yield from self.add_stereo(*message)

    def _fuse(self, preintegrations: list[Preintegration]) -> list[Update]:
        return [update for item in preintegrations for update in self.initializer.add_preintegration(item)]

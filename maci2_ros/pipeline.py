"""The frontend, the preintegrator and the initializer, joined as the three nodes join them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from maci2_ros.estimator.acceptance import Limits
from maci2_ros.estimator.calibrator import Calibrator
from maci2_ros.estimator.fusion import Fusion
from maci2_ros.estimator.guard import GuardedInitializer
from maci2_ros.estimator.initializer import Initializer, Update
from maci2_ros.estimator.priors import Belief, cold_start
from maci2_ros.estimator.screen import Screen
from maci2_ros.frontend import match_covariance
from maci2_ros.frontend.dense_matcher import DenseMatcher
from maci2_ros.frontend.matcher import IdentityCovariance, Matcher
from maci2_ros.frontend.odometry import Frontend
from maci2_ros.frontend.sparse_matcher import SparseMatcher
from maci2_ros.geometry.relative_pose import RelativePose
from maci2_ros.geometry.rig import Rig, Stereo
from maci2_ros.inertial.conventions import Conventions
from maci2_ros.inertial.imu_model import RawImu
from maci2_ros.inertial.learned_imu import load_imu_model
from maci2_ros.inertial.preintegration import Preintegration
from maci2_ros.inertial.preintegrator import Preintegrator
from maci2_ros.io.images import read_mask
from maci2_ros.io.messages import ImuSample, StereoFrame
from maci2_ros.numerics import Array
from maci2_ros.settings import Settings

_MAX_LEAD_S = 1000.0  # No stream runs further ahead of the other on the same clock.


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
        mask=read_mask(settings.mask) if settings.mask else None,
        first_track_id=first_track_id,
    )


def make_preintegrator(rig: Rig, settings: Settings) -> Preintegrator:
    model = load_imu_model(settings.imu_model) or RawImu(rig.imu_noise)
    return Preintegrator(model, rig.time_offset, Conventions.of(settings))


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
        updates = self.initializer.add_pose(pose) + self._fuse(self.preintegrator.add_interval(pose.interval))
        if not updates and (complaint := self.preintegrator.complaint(_MAX_LEAD_S)):
            return [Update(pose.interval.end_ns, None, complaint)]
        return updates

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

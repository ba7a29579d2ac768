"""The frontend, the preintegrator and the initializer, joined as the three nodes join them."""

from collections.abc import Iterable, Iterator, Sequence

from maci2_ros.base.numerics import Array
from maci2_ros.base.reasons import Reason
from maci2_ros.configuration.settings import Settings
from maci2_ros.estimator.status import Update
from maci2_ros.geometry.relative_pose import RelativePose
from maci2_ros.geometry.rig import Rig
from maci2_ros.inertial.preintegration import Preintegration
from maci2_ros.io.messages import ImuSample, StereoFrame
from maci2_ros.pipeline.frontend import make_frontend
from maci2_ros.pipeline.imu import make_preintegrator
from maci2_ros.pipeline.initializer import make_initializer

_MAX_LEAD_S = 1000.0  # No stream runs further ahead of the other on the same clock.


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
            return [Update(pose.interval.end_ns, None, Reason.NO_IMU, complaint)]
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

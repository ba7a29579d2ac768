"""The frontend, the preintegrator and the initializer, joined as the three nodes join them."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence

from maci2_ros.base.errors import InputError
from maci2_ros.base.numerics import Array
from maci2_ros.base.reasons import Reason
from maci2_ros.configuration.settings import USE_ONE_CAMERA, Settings
from maci2_ros.estimator.status import Update
from maci2_ros.geometry.relative_pose import RelativePose
from maci2_ros.geometry.rig import Rig
from maci2_ros.inertial.preintegration import Preintegration
from maci2_ros.io.messages import ImuSample, StereoFrame
from maci2_ros.odometry.motion import Odometry
from maci2_ros.pipeline.frontend import make_frontend
from maci2_ros.pipeline.imu import make_preintegrator
from maci2_ros.pipeline.initializer import make_initializer
from maci2_ros.pipeline.odometer import make_odometer

_MAX_LEAD_S = 1000.0  # No stream runs further ahead of the other on the same clock.


class Pipeline:
    """Feed it images and IMU samples; either may run ahead. Each keyframe gives one `Update`."""

    def __init__(self, rig: Rig, settings: Settings) -> None:
        self._mono = rig.stereo.mono
        self.frontend = make_frontend(rig, settings)
        self.preintegrator = make_preintegrator(rig, settings)
        self.initializer = make_initializer(rig, settings)
        self.odometer = make_odometer(rig, settings, self.preintegrator)

    def add_image(self, stamp_ns: int, image: Array) -> list[Update]:
        """Take an 8-bit grey image of a rig with one camera, as the camera gives it."""
        return self.add_stereo(stamp_ns, image, None)

    def add_stereo(self, stamp_ns: int, left: Array, right: Array | None) -> list[Update]:
        """Take two 8-bit grey images, as the cameras give them. A rig with one camera ignores `right`."""
        if right is None and not self._mono:
            raise InputError(f"this rig is a stereo pair, so add_stereo needs both images; {USE_ONE_CAMERA}")
        pose = self.frontend.add(stamp_ns, left, right)
        return [] if pose is None else self.add_pose(pose)

    def add_pose(self, pose: RelativePose) -> list[Update]:
        """Take a keyframe's motion, from `self.frontend` or from any other visual odometry."""
        updates = self._hand_on(self.initializer.add_pose(pose))
        updates += self._fuse(self.preintegrator.add_interval(pose.interval))
        if not updates and (complaint := self.preintegrator.complaint(_MAX_LEAD_S)):
            return [Update(pose.interval.end_ns, None, Reason.NO_IMU, complaint)]
        return updates

    def add_imu(self, stamp_ns: int, gyro: Sequence[float], accel: Sequence[float]) -> list[Update]:
        """Take angular rate in rad/s and specific force in m/s²."""
        return self._fuse(self.preintegrator.add_sample(stamp_ns, (*gyro, *accel)))

    def odometry(self) -> Odometry | None:
        """At the newest IMU sample. None before the first state, and while dead reckoning is of no use."""
        return self.odometer.read()

    def reset(self) -> None:
        """Forget all that was estimated. The next state, and the odometry, have a new origin."""
        self.initializer.reset()
        self.odometer.withdraw(Reason.RESTARTED)

    def run(
        self,
        messages: Iterable[StereoFrame | ImuSample],
        on_odometry: Callable[[Odometry], object] | None = None,
    ) -> Iterator[Update]:
        """`on_odometry` is given each sample's, up to the last image."""
        since_image: deque[Odometry] = deque()
        for message in messages:
            if isinstance(message, ImuSample):
                yield from self.add_imu(*message)
                if on_odometry and (odometry := self.odometer.read_new()):
                    since_image.append(odometry)
            else:
                while on_odometry and since_image:
                    on_odometry(since_image.popleft())
                yield from self.add_stereo(*message)

    def _fuse(self, preintegrations: list[Preintegration]) -> list[Update]:
        return [
            update
            for item in preintegrations
            for update in self._hand_on(self.initializer.add_preintegration(item))
        ]

    def _hand_on(self, updates: list[Update]) -> list[Update]:
        for update in updates:
            if update.state:
                self.odometer.add_fix(update.state.fix)
            else:
                self.odometer.withdraw(update.reason)
        return updates

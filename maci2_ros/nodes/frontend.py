"""The frontend node: images to `relative_pose`, `landmarks` and `debug_image`."""

import secrets
import time
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from maci2_interfaces.msg import Interval, RelativePose
from sensor_msgs.msg import CompressedImage, Image, PointCloud2

from maci2_ros.base.errors import InputError
from maci2_ros.base.numerics import NS_PER_S, Array
from maci2_ros.frontend.drawing import draw_matches
from maci2_ros.io.messages import NEVER_PAIRED, PAIRING_DEPTH, SIDES, Side, sides_by_source, stamp_ns, views
from maci2_ros.nodes import ros_extras
from maci2_ros.nodes.base import ERROR, IMAGE_DEPTH, INTERVAL_DEPTH, OK, WARN, prompt
from maci2_ros.nodes.conversions import image_message, interval_message, pose_message
from maci2_ros.nodes.sensor_input import SensorInput, complaints
from maci2_ros.nodes.stage_node import StageNode
from maci2_ros.pipeline.frontend import make_frontend

_LANDMARK_FIELDS = ["x", "y", "z", "cov_xx", "cov_xy", "cov_xz", "cov_yy", "cov_yz", "cov_zz"]
_MAX_DELAY_S = 0.5  # That a frame may wait.
_OVERLOAD_S = 5.0  # After a longer wait, only the newest frame is taken for this long.
_MAX_DRAIN_S = 0.01  # So that a flood of images leaves time to track some.


class FrontendNode(StageNode):
    def __init__(self) -> None:
        super().__init__("frontend")
        self._poses = self.create_publisher(RelativePose, "relative_pose", prompt(INTERVAL_DEPTH))
        self._intervals = self.create_publisher(Interval, "interval", prompt(INTERVAL_DEPTH))
        self._debug = self.create_publisher(Image, "debug_image", 1)
        self._landmarks = (
            self.create_publisher(PointCloud2, "landmarks", 5) if ros_extras.CAN_MAKE_CLOUDS else None
        )
        self._pairs: deque[tuple[float, Any, Any]] = deque(maxlen=IMAGE_DEPTH)
        self._synchronize = ros_extras.stereo_synchronizer(self._on_pair)
        self._newest_ns = dict.fromkeys(SIDES, 0)
        self._unpaired = self._dropped = 0
        self._overloaded_until, self._frame = 0.0, ""
        self._sides = sides_by_source(self.settings.image_topics, self.settings)
        self._inputs = [
            SensorInput(self, name, [Image, CompressedImage], IMAGE_DEPTH, partial(self._on_image, sides))
            for name, sides in zip(self.settings.topic_settings, self._sides.values(), strict=False)
        ]
        self.start()
        self.report_waiting(f"waiting for images on {' and '.join(camera.topic for camera in self._inputs)}")

    def start(self) -> None:
        self._frontend = make_frontend(self.configuration.rig, self.settings, secrets.randbits(48))
        self._frontend.announce = lambda interval: self._intervals.publish(
            interval_message(interval, self._frame)
        )

    def check(self) -> None:
        if complaint := complaints(self._inputs):
            self.report_waiting(complaint)
        elif self._unpaired > PAIRING_DEPTH:
            self.report(ERROR, NEVER_PAIRED)

    def connected(self) -> bool:
        return self.peers("relative_pose")[1] >= 2 and all(
            self.peers(camera.topic)[0] for camera in self._inputs
        )

    def work(self) -> None:
        if not self._pairs:
            self.dispatch()
            return
        deadline = time.monotonic() + _MAX_DRAIN_S
        # A backlog left in the middleware's queues would hide an overload.
        while self.dispatcher.turn(0.0) and time.monotonic() < deadline:
            pass
        self._track(*self._next_pair())

    def _on_image(self, sides: Sequence[Side], message: Any) -> None:
        side = sides[0]
        if len(self._sides) == 1:  # One camera, or both views in one image.
            self._on_pair(message, message)
            return
        before_ns, self._newest_ns[side] = self._newest_ns[side], stamp_ns(message)
        # message_filters evicts the earliest stamps, so after a loop it would keep only stale images.
        if self._newest_ns[side] < before_ns - NS_PER_S // 2:
            self._synchronize = ros_extras.stereo_synchronizer(self._on_pair)
            self._newest_ns = dict.fromkeys(SIDES, 0)
        self._unpaired += 1
        self._synchronize(side, message)

    def _on_pair(self, left: Any, right: Any) -> None:
        self._unpaired = 0
        self._pairs.append((time.monotonic(), left, right))

    def _next_pair(self) -> tuple[Any, Any]:
        now = time.monotonic()
        late = now - self._pairs[0][0] > _MAX_DELAY_S / min(self.options.rate, 1.0)
        if late or len(self._pairs) == IMAGE_DEPTH or (len(self._pairs) > 1 and now < self._overloaded_until):
            self._overloaded_until = now + _OVERLOAD_S
            while len(self._pairs) > 1:
                self._pairs.popleft()
                self._dropped += 1
        return self._pairs.popleft()[1:]

    def _track(self, left: Any, right: Any) -> None:
        if self.uncalibrated:
            return
        self._frame = left.header.frame_id
        decoders: dict[Side, Callable[[], Array]] = {
            "left": partial(ros_extras.decode_grey, left),
            "right": partial(ros_extras.decode_grey, right),
        }
        if self.settings.side_by_side:
            halves = views(stamp_ns(left), self._sides[self.settings.image_topics[0]], decoders["left"])
            decoders = {half.side: half.decode for half in halves}
        try:
            pose = self._frontend.add(stamp_ns(left), decoders["left"](), decoders["right"])
        except InputError as error:
            self.watch()  # A driver may have just come with the calibration for these images.
            if not self.uncalibrated:
                self.report(ERROR, str(error))
            return
        if pose is None:
            return
        if pose.bridge:
            self._poses.publish(pose_message(pose.bridge, self._frame))
        self._poses.publish(pose_message(pose, self._frame))
        if time.monotonic() < self._overloaded_until:
            self.report(
                WARN,
                f"overloaded: {self._dropped} frames were dropped to keep up; lower the cameras' rate or "
                "resolution, or free a core",
            )
        else:
            self.report(
                *((OK, f"tracking {pose.inliers} points") if pose.valid else (WARN, pose.lost, pose.reason))
            )
        self._show(left)

    def _show(self, left: Any) -> None:
        keyframe = self._frontend.keyframe
        if self._landmarks is not None and self._landmarks.get_subscription_count():
            positions, covariances = keyframe.landmarks.cartesian()
            rows = np.hstack([positions, covariances[(slice(None), *np.triu_indices(3))]])
            self._landmarks.publish(ros_extras.point_cloud(left.header, _LANDMARK_FIELDS, rows))
        if self._debug.get_subscription_count():
            self._debug.publish(image_message(stamp_ns(left), left.header.frame_id, draw_matches(keyframe)))

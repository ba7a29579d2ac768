"""The initializer node: `relative_pose` and `preintegration` to `init_state` and `odometry`."""

import time
from pathlib import Path
from typing import Any

from maci2_interfaces import msg
from nav_msgs.msg import Odometry
from rclpy.duration import Duration
from std_srvs.srv import Trigger

from maci2_ros.base.errors import InputError
from maci2_ros.base.reasons import Reason
from maci2_ros.estimator.state import State
from maci2_ros.estimator.status import Update
from maci2_ros.io.calibration_export import calibration_files, save_files
from maci2_ros.nodes import conversions, wording
from maci2_ros.nodes.base import INTERVAL_DEPTH, INTERVALS, LATCHED, OK, WARN
from maci2_ros.nodes.stage_node import StageNode
from maci2_ros.nodes.state_views import StateViews
from maci2_ros.pipeline.initializer import make_initializer


class InitializerNode(StageNode):
    def __init__(self) -> None:
        super().__init__("initializer")
        # A base frame is the IMU's parent already, and the IMU node broadcasts it.
        on_tf = self.options.publish_tf and not self.options.base_frame
        self._views = StateViews(self, self.options.world_frame, on_tf)
        self._calibrated: State | None = None
        self._epoch, self._joined = 0, False
        self._imu_frame = self._camera_frame = self._notice = ""
        self._published: Any = None
        """The latched InitState."""
        self._last_pose = self._last_update = float("-inf")
        self._states = self.create_publisher(msg.InitState, "init_state", LATCHED)
        self._odometry = self.create_publisher(Odometry, "odometry", 50)
        self._fixes = self.create_publisher(msg.Fix, "fix", INTERVAL_DEPTH)
        self.create_subscription(msg.RelativePose, "relative_pose", self._on_pose, INTERVALS)
        self.create_subscription(msg.Preintegration, "preintegration", self._on_preintegration, INTERVALS)
        self.create_service(Trigger, "reset", self._on_reset)
        self.create_service(Trigger, "save_calibration", self._on_save)
        self.start()
        self.check()

    def start(self) -> None:
        if not self.uncalibrated:
            unless = (
                ", unless a driver publishes its own" if self.follows_driver and not self.from_driver else ""
            )
            self.get_logger().info(f"using {self.configuration.description}{unless}")
        self._initializer = make_initializer(self.configuration.rig, self.settings)
        self._initializer.reset(self._epoch)
        if self._standing:
            self._withdraw(Reason.RESTARTED, "the driver has published a calibration: starting again")

    @property
    def _standing(self) -> bool:
        return self._published is not None and self._published.valid

    @property
    def _idle(self) -> bool:
        return self.options.once and self._standing

    def check(self) -> None:
        since = time.monotonic() - self.silence_s
        if self._idle or (self._last_update > since and not self.uncalibrated):
            return
        if self.uncalibrated:
            self._wait(Reason.NO_CALIBRATION, self.uncalibrated)
        elif self._last_pose > since:
            self._wait(
                Reason.NO_IMU,
                f"waiting for IMU samples on {self.settings.imu_topic}, stamped on the images' clock",
            )
        else:
            images = "images" if self.settings.mono else "stereo images"
            topics = " and ".join(dict.fromkeys(self.settings.image_topics))
            self._wait(Reason.NO_IMAGES, f"waiting for {images} on {topics}")

    def connected(self) -> bool:
        return all(self.peers(topic)[0] for topic in ("relative_pose", "preintegration"))

    def close(self) -> None:
        if self._standing and not self.options.once:
            self._withdraw(Reason.STOPPED, "the initializer has stopped")
            self._states.wait_for_all_acked(Duration(seconds=0.3))

    def _on_pose(self, message: Any) -> None:
        if self._last_pose < time.monotonic() - self.silence_s:
            self._last_update = time.monotonic()  # Give the IMU node its time to answer.
        self._last_pose, self._camera_frame = time.monotonic(), message.header.frame_id
        if not (self._idle or self.uncalibrated):
            self._publish(self._initializer.add_pose(conversions.pose_of(message)))

    def _on_preintegration(self, message: Any) -> None:
        self._imu_frame = message.header.frame_id
        if not self._joined:  # An initializer before this one began at most an epoch in each interval.
            self._epoch, self._joined = message.sequence, True
            self._initializer.reset(self._epoch)
        if not (self._idle or self.uncalibrated):
            self._publish(self._initializer.add_preintegration(conversions.preintegration_of(message)))

    def _on_reset(self, _request: Any, response: Any) -> Any:
        self._initializer.reset(self._epoch)
        self._notice, self._calibrated, self._last_update = "", None, time.monotonic()
        self._withdraw(Reason.RESTARTED, "reset: starting again")
        response.success, response.message = True, "starting again"
        return response

    def _on_save(self, _request: Any, response: Any) -> Any:
        try:
            if self._calibrated is None:
                raise InputError(
                    "there is no estimated calibration yet: launch with calibrate:=true, and wave the rig"
                )
            files = calibration_files(
                self.configuration.rig, self.settings, self._calibrated, (self._imu_frame, self._camera_frame)
            )
            output = Path(self.options.calibration_output).expanduser()
            save_files(output, files, self.options.overwrite_calibration)
            response.success, response.message = True, f"saved in {output.absolute()}"
        except (InputError, OSError) as error:
            response.success, response.message = False, str(error)
        return response

    def _publish(self, updates: list[Update]) -> None:
        for update in updates:
            self._last_update, state = time.monotonic(), update.state
            if update.notice:
                self.get_logger().warning(update.notice)
                self._notice = f"; {update.notice}"
            if state is None:
                self._withdraw(update.reason, update.waiting_for)
                continue
            frames = self.options.world_frame, self._imu_frame
            self._published = conversions.state_message(state, *frames)
            self._states.publish(self._published)
            if state.epoch != self._epoch:
                self._epoch = state.epoch
                self.get_logger().info(
                    f"first state of epoch {state.epoch}: {wording.motion(self._published)}"
                )
            if self._fixes.get_subscription_count():
                self._fixes.publish(conversions.fix_message(state.fix, self.options.world_frame))
            if self._odometry.get_subscription_count():
                self._odometry.publish(conversions.odometry_message(state, *frames))
            self._calibrated = state if update.advice or self._notice else None
            self._views.publish(state, self._imu_frame, self._camera_frame)
            advice = f"; {update.advice}" if update.advice else ""
            self.report(
                OK,
                f"initialized: gravity to {state.gravity_sigma_deg:.2f} deg, velocity to "
                f"{state.velocity_sigma:.3f} m/s{advice}{self._notice}",
            )

    def _wait(self, reason: Reason, sentence: str) -> None:
        self._publish_cause(reason, sentence)
        self.report_waiting(sentence, reason)

    def _withdraw(self, reason: Reason, sentence: str) -> None:
        self._publish_cause(reason, sentence)
        self.report(WARN, sentence, reason)

    def _publish_cause(self, reason: Reason, sentence: str) -> None:
        """Again for each new reason, so that the latched withdrawal never gives one that has passed."""
        if self._published is not None and self._published.reason != reason:
            self._published = conversions.withdrawal_message(self._published, reason, sentence)
            self._states.publish(self._published)
        if self._fixes.get_subscription_count():
            self._fixes.publish(msg.Fix(reason=str(reason)))

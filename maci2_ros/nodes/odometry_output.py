"""The odometry at the IMU's rate, as a topic and a transform. Without a subscriber, nothing runs."""

from typing import Any

import numpy as np
from maci2_interfaces import msg
from nav_msgs.msg import Odometry

from maci2_ros.base.numerics import Array
from maci2_ros.base.reasons import Reason
from maci2_ros.inertial.preintegrator import Preintegrator
from maci2_ros.io.static_transforms import TF_STATIC, StaticTransforms
from maci2_ros.nodes.base import INTERVAL_DEPTH, Maci2Node
from maci2_ros.nodes.conversions import fix_of
from maci2_ros.nodes.packed import Packer
from maci2_ros.nodes.ros_extras import TFMessage, follow_static_transforms, require_tf
from maci2_ros.odometry.odometer import Odometer
from maci2_ros.pipeline.odometer import make_odometer

_DEPTH = 200


class OdometryOutput:
    def __init__(self, node: Maci2Node) -> None:
        self._node, self._base = node, node.options.base_frame
        self._T_base_imu: Array | None = node.given_imu_pose
        self._static, self._imu_frame = StaticTransforms(), ""
        self._odometer: Odometer | None = None
        self._packer: Packer | None = None
        self._fixes: Any = None
        self._transforms: Any = None
        if self._base and node.given_imu_pose is None:
            require_tf("base_frame without imu_in_base")
            follow_static_transforms(node, self._on_transforms)
        if self._base and node.options.publish_tf:
            require_tf("publish_tf")
            self._transforms = node.create_publisher(TFMessage, "/tf", _DEPTH)
        self._publisher = node.create_publisher(Odometry, "fast_odometry", _DEPTH)
        self._find_frames()

    @property
    def wanted(self) -> bool:
        return self._odometer is not None

    @property
    def complaint(self) -> str:
        if self._packer:
            return ""
        return (
            f"no odometry: {TF_STATIC} does not join {self._base} to {self._imu_frame or 'an unnamed IMU'}; "
            "publish that transform, or give imu_in_base"
        )

    def refresh(self, source: Preintegrator) -> None:
        """Follow the subscribers as they come and go. The initializer sends fixes only while we listen."""
        node, outputs = self._node, (self._publisher, self._transforms)
        if not any(output and output.get_subscription_count() for output in outputs):
            self.stop()
        elif not self.wanted:
            self._odometer = make_odometer(node.configuration.rig, node.settings, source)
            self._fixes = node.create_subscription(msg.Fix, "fix", self._on_fix, INTERVAL_DEPTH)

    def stop(self) -> None:
        if self._fixes is not None:
            self._node.destroy_subscription(self._fixes)
        self._odometer = self._fixes = None

    def publish(self, imu_frame: str) -> None:
        """For the newest sample."""
        if imu_frame != self._imu_frame:
            self._imu_frame = imu_frame
            self._find_frames()
        if not (self._odometer and self._packer and (odometry := self._odometer.read_new())):
            return
        if self._T_base_imu is not None:
            odometry = odometry.of_base(self._T_base_imu)
        self._publisher.publish(self._packer.odometry(odometry))
        if self._transforms:
            self._transforms.publish(self._packer.transform(odometry))

    def _on_fix(self, message: Any) -> None:
        if self._odometer and message.reason:
            self._odometer.withdraw(Reason(message.reason))
        elif self._odometer:
            self._odometer.add_fix(fix_of(message))

    def _on_transforms(self, message: Any) -> None:
        self._static.add(message)
        self._find_frames()

    def _find_frames(self) -> None:
        base, imu = self._base, self._imu_frame
        if base and self._node.given_imu_pose is None:
            self._T_base_imu = np.eye(4) if base == imu else self._static.between(base, imu)
        known = not base or self._T_base_imu is not None
        self._packer = Packer(self._node.options.world_frame, base or imu) if known else None

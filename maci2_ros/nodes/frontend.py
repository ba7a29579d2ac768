"""The frontend node: stereo images to `relative_pose` and `landmarks`."""

import secrets
from functools import partial
from typing import Any

import numpy as np
from maci2_interfaces.msg import RelativePose
from sensor_msgs.msg import Image, PointCloud2

from maci2_ros.errors import InputError
from maci2_ros.estimator.acceptance import tracking_lost
from maci2_ros.io.asl import CAMERAS
from maci2_ros.io.messages import MAX_STEREO_SKEW_NS, PAIRING_DEPTH, Side, stamp_ns
from maci2_ros.nodes import ros_extras
from maci2_ros.nodes.base import ERROR, IMAGE_DEPTH, INTERVALS, OK, WARN, Maci2Node
from maci2_ros.nodes.conversions import pose_message
from maci2_ros.nodes.sensor_input import SensorInput, complaints
from maci2_ros.pipeline import make_frontend
from maci2_ros.warm_up import warm_up_frontend

_LANDMARK_FIELDS = ["x", "y", "z", "cov_xx", "cov_xy", "cov_xz", "cov_yy", "cov_yz", "cov_zz"]


class FrontendNode(Maci2Node):
    def __init__(self) -> None:
        super().__init__("frontend")
        warm_up_frontend(self.rig, self.settings)
        self._frontend = make_frontend(self.rig, self.settings, first_track_id=secrets.randbits(48))
        self._poses = self.create_publisher(RelativePose, "relative_pose", INTERVALS)
        self._landmarks = (
            self.create_publisher(PointCloud2, "landmarks", 5) if ros_extras.CAN_MAKE_CLOUDS else None
        )
        self._synchronize = ros_extras.stereo_synchronizer(self._on_pair)
        self._unpaired = 0
        self._inputs = [
            SensorInput(self, f"{side}_topic", Image, IMAGE_DEPTH, partial(self._on_image, side))
            for side in CAMERAS
        ]
        self.report(WARN, f"waiting for images on {self._inputs[0].topic} and {self._inputs[1].topic}")

    def watch(self) -> None:
        if complaint := complaints(self._inputs):
            self.report(WARN, complaint)
        elif self._unpaired > PAIRING_DEPTH:
            self.report(
                ERROR,
                f"the left and right stamps are never within {MAX_STEREO_SKEW_NS / 1e6:g} ms: "
                "trigger the cameras together",
            )

    def connected(self) -> bool:
        return self.peers("relative_pose")[1] >= 2 and all(
            self.peers(camera.topic)[0] for camera in self._inputs
        )

    def _on_image(self, side: Side, message: Any) -> None:
        self._unpaired += 1
        self._synchronize(side, message)

    def _on_pair(self, left: Any, right: Any) -> None:
        self._unpaired = 0
        try:
            pose = self._frontend.add(
                stamp_ns(left), ros_extras.grey_image(left), ros_extras.grey_image(right)
            )
        except InputError as error:
            self.report(ERROR, str(error))
            return
        if pose is None:
            return
        self._poses.publish(pose_message(pose, left.header.frame_id))
        self.report(
            *((OK, f"tracking {pose.inliers} points") if pose.valid else (WARN, tracking_lost(pose.lost)))
        )
        if self._landmarks is not None and self._landmarks.get_subscription_count():
            positions, covariances = self._frontend.landmarks.cartesian()
            rows = np.hstack([positions, covariances[(slice(None), *np.triu_indices(3))]])
            self._landmarks.publish(ros_extras.point_cloud(left.header, _LANDMARK_FIELDS, rows))

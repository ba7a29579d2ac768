"""What a driver publishes of a rig, as plain fields for rclpy and for rosbags."""

import cv2
import numpy as np

from maci2_ros.geometry.rotations import invert, to_xyzw, transform

FRAMES = "cam0", "cam1"


def camera_infos(stereo, model="plumb_bob", rectification=True):
    """Each camera's CameraInfo fields. Without `rectification`, R and P say nothing of the pair."""
    cameras, T = (stereo.left, stereo.right), stereo.T_right_left
    Ks = [np.array([[c.fx, 0, c.cx], [0, c.fy, c.cy], [0, 0, 1]]) for c in cameras]
    length = {"plumb_bob": 5, "rational_polynomial": 8, "equidistant": 4}[model]
    Ds = [np.pad(c.distortion, (0, length - len(c.distortion))) for c in cameras]
    size = stereo.left.width, stereo.left.height
    views = [np.eye(3), np.eye(3), *(K @ np.eye(3, 4) for K in Ks)]
    if rectification:
        views = cv2.stereoRectify(Ks[0], None, Ks[1], None, size, T[:3, :3], T[:3, 3:])
    return [
        {"width": size[0], "height": size[1], "distortion_model": model}
        | {"d": Ds[k], "k": Ks[k].ravel(), "r": views[k].ravel(), "p": views[2 + k].ravel()}
        for k in range(2)
    ]


def static_transforms(rig):
    """(parent, child, position, xyzw) for each: the IMU and the cameras hang from a body frame."""
    T_body_imu = transform(cv2.Rodrigues(np.array([0.3, -1.0, 2.0]))[0], np.array([0.1, 0.2, 0.3]))
    links = [
        ("body", "imu0", T_body_imu),
        ("/body", "cam0", T_body_imu @ rig.T_imu_cam),
        ("cam0", "cam1", invert(rig.stereo.T_right_left)),
    ]
    return [(parent, child, T[:3, 3], to_xyzw(T[:3, :3].copy())) for parent, child, T in links]

from dataclasses import replace

import numpy as np

from maci2_ros import Pipeline, configure
from maci2_ros.geometry.rotations import transform
from maci2_ros.io.messages import ImuSample, StereoFrame
from maci2_ros.io.recording import excerpt, open_recording, paired
from maci2_ros.pipeline import make_frontend


class Clip:
    """Real data whose images have been through the frontend once."""

    def __init__(self, path, start=0.0, duration=10.0):
        self.setup = setup = configure(recording=path, imu_model="none")
        messages = list(paired(excerpt(open_recording(path, setup.settings), start, duration)))
        frontend = make_frontend(setup.rig, setup.settings)
        self.poses = [pose for m in messages if isinstance(m, StereoFrame) and (pose := frontend.add(*m))]
        self.samples = [message for message in messages if isinstance(message, ImuSample)]

    def run(self, given=None, turn=None, shift=0.0):
        """With the IMU turned and its stamps shifted. Returns the updates, and the rig that this makes."""
        rig, turn = self.setup.rig, np.eye(3) if turn is None else turn
        pipeline = Pipeline(
            given or replace(rig, T_imu_cam=np.eye(4)), replace(self.setup.settings, calibrate=given is None)
        )
        for stamp, gyro, accel in self.samples:
            pipeline.add_imu(stamp + round(shift * 1e9), turn @ gyro, turn @ accel)
        updates = [update for pose in self.poses for update in pipeline.add_pose(pose)]
        return updates, replace(
            rig, T_imu_cam=transform(turn, np.zeros(3)) @ rig.T_imu_cam, time_offset=shift
        )

"""Measurements drawn from their own covariances, for testing the estimator without images."""

from dataclasses import replace

import numpy as np

from maci2_ros.estimator.priors import CALIBRATION_SIGMAS
from maci2_ros.geometry.relative_pose import Interval, RelativePose
from maci2_ros.geometry.rotations import angle_between, exp, invert, transform
from maci2_ros.pipeline.online import Pipeline
from maci2_ros.simulation.motions import make_motion

POSE_SIGMAS = np.repeat([4e-4, 2e-4], 3)
DENSITIES = np.repeat([2.5e-4, 5e-3], 3)


class Flight:
    def __init__(self, configuration, motion="flight", duration=3.0, seed=0, period=0.1, accel_bias=None):
        rng, self.rig, self.settings = np.random.default_rng(seed), configuration.rig, configuration.settings
        self.trajectory = trajectory = make_motion(motion, self.rig, duration + 0.6, rng)
        error = CALIBRATION_SIGMAS * rng.standard_normal(7)
        self.T_imu_cam = transform(
            exp(error[3:6]) @ self.rig.T_imu_cam[:3, :3], self.rig.T_imu_cam[:3, 3] + error[:3]
        )
        self.bias = np.repeat(
            [self.settings.gyro_bias_sigma, self.settings.accel_bias_sigma], 3
        ) * rng.standard_normal(6)
        if accel_bias is not None:
            self.bias[3:] = accel_bias
        times = np.arange(0.0, duration + 0.6, 0.005)
        self.imu_stamps = (trajectory.start_ns + np.rint(times * 1e9).astype(np.int64)).tolist()
        self.imu = (
            trajectory.imu(times)
            + self.bias
            + DENSITIES * np.sqrt(200) * rng.standard_normal((len(times), 6))
        )
        times = 0.3017 + np.arange(0.0, duration + 1e-6, period)
        stamps = (trajectory.start_ns + np.rint(times * 1e9).astype(np.int64)).tolist()
        cameras = trajectory.pose(times + self.rig.time_offset + error[6]) @ self.T_imu_cam
        self.poses = []
        for k in range(len(times) - 1):
            noise = POSE_SIGMAS * rng.standard_normal(6)
            T = invert(cameras[k]) @ cameras[k + 1] @ transform(exp(noise[3:]), noise[:3])
            self.poses.append(RelativePose(Interval(0, stamps[k], stamps[k + 1]), T, np.diag(POSE_SIGMAS**2)))

    def disturb(self, k, metres):
        T = self.poses[k].T_start_end @ transform(np.eye(3), np.array([metres, 0.0, 0.0]))
        self.poses[k] = replace(self.poses[k], T_start_end=T)

    def run(self, pipeline=None, lead=0.0):
        """The IMU runs `lead` seconds ahead of the poses."""
        self.pipeline = pipeline = pipeline or Pipeline(self.rig, self.settings)
        events = [(stamp - lead * 1e9, k, None) for k, stamp in enumerate(self.imu_stamps)]
        events += [(pose.interval.end_ns, k, pose) for k, pose in enumerate(self.poses)]
        updates = []
        for _, k, pose in sorted(events, key=lambda event: event[:2]):
            updates += (
                pipeline.add_pose(pose)
                if pose
                else pipeline.add_imu(self.imu_stamps[k], self.imu[k, :3], self.imu[k, 3:])
            )
        return updates

    def errors(self, state):
        """Gravity in degrees, and velocity."""
        time = self.trajectory.seconds(state.stamp_ns)
        to_imu = self.trajectory.rotation(time).inv()
        tilt = np.degrees(angle_between(state.gravity, to_imu.apply([0.0, 0.0, -1.0])))
        return tilt, np.linalg.norm(state.velocity - to_imu.apply(self.trajectory.velocity(time)))

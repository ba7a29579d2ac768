from dataclasses import replace
from functools import cached_property
from types import SimpleNamespace

import numpy as np

from maci2_ros import Pipeline, Reason, configure
from maci2_ros.evaluation.scoring import max_velocity
from maci2_ros.evaluation.truth import load_truth
from maci2_ros.geometry.rotations import transform
from maci2_ros.io.messages import ImuSample, StereoFrame, imu_messages
from maci2_ros.io.recording import excerpt, open_recording, paired
from maci2_ros.pipeline.frontend import make_frontend
from maci2_ros.simulation.rigs.trial import UNKNOWN_RIG


def resized(rig, size):
    """The rig whose images are these, stretched to `size`."""

    def stretched(camera):
        x, y = size[0] / camera.width, size[1] / camera.height
        centre = {"cx": (camera.cx + 0.5) * x - 0.5, "cy": (camera.cy + 0.5) * y - 0.5}
        return replace(camera, width=size[0], height=size[1], fx=camera.fx * x, fy=camera.fy * y, **centre)

    return replace(
        rig, stereo=replace(rig.stereo, left=stretched(rig.stereo.left), right=stretched(rig.stereo.right))
    )


class Clip:
    """Real data in memory, to be spoilt and run. Its images go through the frontend only once."""

    def __init__(self, path, start=0.0, duration=10.0, **options):
        self._path, self.setup = path, configure(recording=path, imu_model="none", **options)
        messages = list(paired(excerpt(open_recording(path, self.setup.settings), start, duration)))
        self.frames = [message for message in messages if isinstance(message, StereoFrame)]
        self.samples = [message for message in messages if isinstance(message, ImuSample)]

    @cached_property
    def poses(self):
        return self.track(self.frames, self.setup.rig, self.setup.settings)

    @cached_property
    def truth(self):
        return load_truth(self._path, self.setup.settings)

    @property
    def start_ns(self):
        return self.frames[0].stamp_ns

    @staticmethod
    def track(frames, rig, settings):
        frontend = make_frontend(rig, settings)
        return [pose for frame in frames if (pose := frontend.add(*frame))]

    def updates(self, frames=None, samples=None, rig=None, **settings):
        """With any of the clip's own parts replaced."""
        rig, settings = rig or self.setup.rig, replace(self.setup.settings, **settings)
        pipeline = Pipeline(rig, settings)
        for sample in samples or self.samples:
            pipeline.add_imu(*sample)
        poses = self.track(frames, rig, settings) if frames else self.poses
        return [update for pose in poses for update in pipeline.add_pose(pose)]

    def messages(self):
        return sorted(self.samples + self.frames, key=lambda message: message.stamp_ns)

    def changed_samples(self, change):
        """`change` takes the (N, 6) values and their seconds from the start, and gives new values."""
        stamps = np.array([sample.stamp_ns for sample in self.samples])
        values = change(np.array([(*s.gyro, *s.accel) for s in self.samples]), (stamps - stamps[0]) / 1e9)
        return [ImuSample(int(t), row[:3], row[3:]) for t, row in zip(stamps, values, strict=True)]

    def resampled(self, rate):
        stamps = np.array([sample.stamp_ns for sample in self.samples])
        values, wanted = (
            np.array([(*s.gyro, *s.accel) for s in self.samples]),
            np.arange(0, np.ptp(stamps), 10**9 // rate),
        )
        rows = np.column_stack(
            [np.interp(wanted, stamps - stamps[0], channel) for channel in values.T]
        ).tolist()
        return [ImuSample(int(stamps[0] + t), row[:3], row[3:]) for t, row in zip(wanted, rows, strict=True)]

    def changed_frames(self, change):
        """`change` takes an image and 0 or 1 for its side, and gives a new image."""
        return [StereoFrame(stamp, change(left, 0), change(right, 1)) for stamp, left, right in self.frames]

    def right_states(self, updates):
        """The accepted states. None may be both outside the success thresholds and beyond 3 sigmas."""
        states = [update.state for update in updates if update.state]
        for state in states:
            gravity, velocity = self.truth.errors(state.stamp_ns, state.gravity, state.velocity)
            when = f"at {(state.stamp_ns - self.start_ns) / 1e9:.1f} s"
            assert gravity < max(2.0, 3 * state.gravity_sigma_deg), (when, gravity, state.gravity_sigma_deg)
            assert velocity < max(max_velocity(self.truth), 3 * state.velocity_sigma), (
                when,
                velocity,
                state.velocity_sigma,
            )
        return states

    def assert_named(self, updates, *causes, within=2.0):
        """From `within` seconds on there is no state. A cause is its `Reason`, or words of its sentence."""
        late = [update for update in updates if update.stamp_ns > self.start_ns + within * 1e9]
        assert late
        for update in late:
            assert update.state is None, f"a state at {(update.stamp_ns - self.start_ns) / 1e9:.1f} s"
            for cause in causes:
                named = update.reason == cause if isinstance(cause, Reason) else cause in update.waiting_for
                assert named, (update.reason, update.waiting_for)

    def run(self, given=None, turn=None, shift=0.0):
        """With the IMU turned and its stamps shifted. Returns the updates, and the rig that this makes."""
        rig, turn = self.setup.rig, np.eye(3) if turn is None else turn
        samples = [(stamp + round(shift * 1e9), turn @ w, turn @ a) for stamp, w, a in self.samples]
        unknown = replace(rig, T_imu_cam=np.eye(4))
        updates = self.updates(samples=samples, rig=given or unknown, calibrate=given is None)
        return updates, replace(
            rig, T_imu_cam=transform(turn, np.zeros(3)) @ rig.T_imu_cam, time_offset=shift
        )


class SimulatedClip(Clip):
    """A simulated rig, for the tests that also run on a real clip. It has poses, but no images."""

    def __init__(self, trial):
        self.setup = SimpleNamespace(rig=trial.rig, settings=UNKNOWN_RIG)
        self.samples, self.poses, self.truth = list(imu_messages(trial.samples)), trial.poses, trial.truth

    @property
    def start_ns(self):
        return self.poses[0].interval.start_ns

"""The initializer: feeds the window, publishes what is accepted, and restarts what has failed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from maci2_ros.base.numerics import NS_PER_S
from maci2_ros.estimator import priors
from maci2_ros.estimator.acceptance import DISAGREEMENT, Evidence, Limits, wrong_scale
from maci2_ros.estimator.layout import ACCEL_BIAS, GYRO_BIAS, KEYFRAME, ROTATION, SHARED, VELOCITY, rotation
from maci2_ros.estimator.state import State
from maci2_ros.estimator.window import Window
from maci2_ros.geometry.relative_pose import Interval, RelativePose
from maci2_ros.geometry.rig import Rig
from maci2_ros.geometry.rotations import to_xyzw
from maci2_ros.inertial.preintegration import Preintegration

_TRUSTED_S = 0.8  # After this much agreement, a conflict is blamed on the new pose.
_MAX_BLIND_S = 3.0
_MAX_DISAGREEMENT_S = 10.0  # After that, whatever fills the view counts as the scene.
_PROBATIONS_S = 1.5, 6.0
# Stated random walks are measured at rest. In motion, gain errors make a bias seem to wander more.
_LOWEST_WALK, _HIGHEST_WALK = np.repeat([1e-4, 0.01], 3), np.repeat([5e-4, 0.02], 3)


@dataclass(frozen=True, eq=False)
class Update:
    """The outcome at one keyframe: an accepted state, or what the initializer waits for."""

    stamp_ns: int
    state: State | None
    waiting_for: str = ""
    notice: str = ""
    """Something that the user should be told, once."""
    advice: str = ""
    """While calibrating: how well it is known, and what motion would improve it."""
    surprise: float = np.nan
    """The chi² that this keyframe's pose added. About 6 is expected."""
    wrong_scale: float | None = None
    """The motion that the cameras see over what the IMU feels, if that is why there is no state."""


class Initializer:
    """Takes one interval after another."""

    def __init__(self, rig: Rig, cold_start: priors.Belief, limits: Limits, gravity: float) -> None:
        self._rig, self.cold_start, self._limits, self._gravity = rig, cold_start, limits, gravity
        stated = np.repeat([rig.imu_noise.gyroscope_random_walk, rig.imu_noise.accelerometer_random_walk], 3)
        self.random_walk = np.clip(stated, _LOWEST_WALK, _HIGHEST_WALK)
        self._offset_ns = round(rig.time_offset * NS_PER_S)
        self.make_window: Callable[..., Window] = Window
        self.make_evidence: Callable[..., Evidence] = Evidence
        self.wrong_scale: Callable[[priors.Belief, int], float | None] = wrong_scale
        self.calibrating = False
        """Whether states carry the estimated calibration."""
        self._anchored = False
        self.reset(0)

    def reset(self, epoch: int, on_probation: bool = False) -> None:
        """Forget everything, the biases included. The next state has the epoch after this one."""
        self.epoch = epoch
        self._window: Window | None = None
        self._last: Interval | None = None
        self._learned: tuple[int, priors.Belief] | None = None
        self._poses = 0
        self._probation_s = _PROBATIONS_S[0] if on_probation else 0.0

    @property
    def belief(self) -> priors.Belief | None:
        """Of the newest keyframe, accepted or not."""
        return None if self._window is None else self._window.belief

    def step(self, pose: RelativePose, preintegration: Preintegration) -> Update:
        interval, stamp_ns = pose.interval, pose.interval.end_ns + self._offset_ns
        if self._last is None or not interval.follows(self._last):
            self._window = None
        self._last = interval
        if self._window is None:
            if not pose.valid:
                return Update(stamp_ns, None, pose.lost)
            force = preintegration.deltas.velocity / preintegration.deltas.duration
            self._window = self._open(interval.start_ns, self._remembered(interval.start_ns).levelled(force))
        surprise, slip = self._window.extend(pose, preintegration, self._evidence.admits)
        self._evidence.add(pose, surprise, slip)
        self._poses += 1
        return replace(self._judge(self._window, preintegration), surprise=surprise if pose.valid else np.nan)

    def adopt(self, window: Window, pairs: Sequence[tuple[RelativePose, Preintegration]]) -> Update:
        """Go on from a window that was filled with these intervals, and that fits them."""
        self._window, self._last, self._anchored = window, pairs[-1][0].interval, False
        self._evidence = self.make_evidence(window.stamps_ns[0])
        self._poses += len(pairs)
        for pose, _ in pairs:
            self._evidence.add(pose, window.misfit / len(pairs), 0.0)
        return self._judge(window, pairs[-1][1])

    def open_window(self, start_ns: int, belief: priors.Belief) -> Window:
        return self.make_window(start_ns, belief, self._gravity, self.random_walk, self.cold_start)

    def _judge(self, window: Window, preintegration: Preintegration) -> Update:
        interval, evidence = preintegration.interval, self._evidence
        stamp_ns = interval.end_ns + self._offset_ns
        if not np.isfinite(window.solution.cost) or (evidence.in_conflict and evidence.agreed_s < _TRUSTED_S):
            return self._abandon(stamp_ns)
        state = self._state(window, preintegration)
        objection = evidence.objection(state, self._limits)
        if evidence.disagreed_s > _MAX_DISAGREEMENT_S:
            self._lengthen_probation()
            self._restart_in_place(window)
        elif evidence.blind_s > _MAX_BLIND_S and not evidence.in_conflict:
            self._restart_in_place(window)
        if scale := self.wrong_scale(window.belief, self._poses):
            return Update(stamp_ns, None, DISAGREEMENT, wrong_scale=scale)
        if objection:
            return Update(stamp_ns, None, objection)
        if not self._anchored:
            window.anchor()
            self._anchored, self._probation_s, self.epoch = True, 0.0, self.epoch + 1
            state = self._state(window, preintegration)
        if evidence.agreed_s >= _TRUSTED_S:
            self._learned = interval.end_ns, window.belief
        return Update(stamp_ns, state)

    def _open(self, start_ns: int, belief: priors.Belief) -> Window:
        self._evidence, self._anchored = self.make_evidence(start_ns, self._probation_s), False
        return self.open_window(start_ns, belief)

    def _remembered(self, now_ns: int) -> priors.Belief:
        """The biases and calibration of the last trusted state, as far as they have not drifted."""
        if self._learned is None or now_ns < self._learned[0]:
            return self.cold_start
        belief = self._learned[1].keeping(priors.SENSORS)
        biases = np.arange(GYRO_BIAS, KEYFRAME)
        belief.covariance[biases, biases] += self.random_walk**2 * (now_ns - self._learned[0]) / NS_PER_S
        # A bias that has drifted further than at a cold start says nothing, but the calibration holds.
        drifted = biases[belief.covariance[biases, biases] > self.cold_start.covariance[biases, biases]]
        belief.mean[drifted] = self.cold_start.mean[drifted]
        belief.covariance[drifted] = self.cold_start.covariance[drifted]
        belief.covariance[:, drifted] = self.cold_start.covariance[:, drifted]
        return belief

    def _abandon(self, stamp_ns: int) -> Update:
        """A young window in conflict: which side is wrong is unknown, so nothing of it is kept."""
        self._window = self._learned = None
        self._lengthen_probation()
        return Update(stamp_ns, None, DISAGREEMENT)

    def _lengthen_probation(self) -> None:
        """What made vision and the IMU disagree may also make them agree for a while, by chance."""
        self._probation_s = float(np.clip(self._probation_s + 0.5, *_PROBATIONS_S))

    def _restart_in_place(self, window: Window) -> None:
        """Velocity and position are lost by now. The gyro has kept the tilt, which checks the next scene."""
        self._window = self._open(window.stamps_ns[-1], window.belief.keeping(priors.SENSORS_AND_TILT))

    def _state(self, window: Window, preintegration: Preintegration) -> State:
        keyframes, signal = window.keyframes, preintegration.signal
        rate = float((len(signal.times) - 1) / (np.ptp(signal.times) or 1.0))
        newest, R_world_imu = keyframes[-1], rotation(keyframes[-1])
        bias = newest[GYRO_BIAS:] + signal.correction
        # The solve allows for the calibration's small errors, but a given one goes out as it is.
        covariance = np.diag(np.concatenate([np.zeros(KEYFRAME), priors.CALIBRATION_SIGMAS**2]))
        belief, solved = window.belief, slice(KEYFRAME + (SHARED if self.calibrating else 0))
        covariance[solved, solved] = belief.covariance[solved, solved]
        return State(
            stamp_ns=window.stamps_ns[-1] + self._offset_ns,
            epoch=self.epoch,
            gravity=-self._gravity * R_world_imu[2],
            velocity=newest[VELOCITY:GYRO_BIAS].copy(),
            orientation=to_xyzw(R_world_imu),
            position=newest[:ROTATION].copy(),
            gyro_bias=bias[:3],
            accel_bias=bias[3:],
            T_imu_cam=belief.T_imu_cam if self.calibrating else self._rig.T_imu_cam.copy(),
            time_offset=self._rig.time_offset + (belief.time_shift if self.calibrating else 0.0),
            covariance=covariance,
            angular_velocity=signal.raw[-1, :3] - bias[:3],
            angular_velocity_variance=covariance.diagonal()[GYRO_BIAS:ACCEL_BIAS]
            + signal.noise[-1, :3] * rate,
            imu_rate=rate,
            keyframe_stamps_ns=np.array(window.stamps_ns) + self._offset_ns,
            keyframe_positions=keyframes[:, :ROTATION].copy(),
            keyframe_velocities=keyframes[:, VELOCITY:GYRO_BIAS].copy(),
            keyframe_orientations=keyframes[:, ROTATION:VELOCITY].copy(),
        )

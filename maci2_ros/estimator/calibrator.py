"""Estimates the camera-IMU calibration, or checks a given one and takes over when it is wrong."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from maci2_ros.base.numerics import NS_PER_S, Array
from maci2_ros.estimator import diagnosis, priors
from maci2_ros.estimator.acceptance import DISAGREEMENT, wrong_scale
from maci2_ros.estimator.bootstrap import MAX_ROTATION_SIGMA, UNRELATED, Bootstrap, Undetermined, bootstrap
from maci2_ros.estimator.doubt import Doubt
from maci2_ros.estimator.guard import GuardedInitializer
from maci2_ros.estimator.history import History
from maci2_ros.estimator.initializer import Initializer, Update
from maci2_ros.estimator.layout import KEYFRAME, SHARED
from maci2_ros.geometry.relative_pose import RelativePose
from maci2_ros.geometry.rig import Rig
from maci2_ros.geometry.rotations import log
from maci2_ros.inertial.imu_model import ImuModel
from maci2_ros.inertial.preintegration import Preintegration

_ATTEMPT_PERIOD_S = 0.5
_TURN_SIGMAS = 3.0
# What imperfect intrinsics leave, however long the data: metres, and radians about the camera's axes.
_LENS_LEVER_SIGMA, _LENS_ROTATION_SIGMAS = 0.0025, np.radians([0.12, 0.12, 0.03])
_CALIBRATION = slice(KEYFRAME, KEYFRAME + SHARED)


class Calibrator:
    """Takes one interval after another.

    `given` is the initializer for the rig's own calibration, or None to calibrate from the start.
    `make_initializer` takes a rig and a cold start.
    """

    def __init__(
        self,
        rig: Rig,
        given: GuardedInitializer | None,
        cold_start: priors.Belief,
        model: ImuModel,
        make_initializer: Callable[[Rig, priors.Belief], Initializer],
    ) -> None:
        self._rig, self._given, self._make_initializer = rig, given, make_initializer
        self._uncalibrated = priors.uncalibrated(cold_start)
        self.offset_ns = round(rig.time_offset * NS_PER_S)
        self._history = History(model, self.offset_ns)
        self._open_window = make_initializer(rig, self._uncalibrated).open_window
        self.epoch = 0
        self.reset(0)

    @property
    def given_mounting(self) -> Array | None:
        """`T_imu_cam`, while the given one is trusted."""
        return self._rig.T_imu_cam if self._trusted else None

    def reset(self, epoch: int) -> None:
        """A given calibration gets another chance too."""
        self._trusted, self.epoch = self._given, max(self.epoch, epoch)
        self._own: Initializer | None = None
        self._doubt, self._accused = Doubt(self._rig), False
        self._history.keep(0)
        self._turning, self._turning_noise = np.zeros((3, 3)), 0.0
        self._since_attempt_s, self._obstacle = 0.0, ""
        if self._trusted:
            self._trusted.reset(self.epoch)

    def step(self, pose: RelativePose, preintegration: Preintegration) -> Update | None:
        """None while a pose waits for its samples."""
        update: Update | None
        self._history.add(pose, preintegration)
        self._since_attempt_s += preintegration.deltas.duration
        if pose.valid:
            turn = log(pose.T_start_end[:3, :3].copy())
            noise = preintegration.deltas.covariance[3:6, 3:6].trace()
            if turn @ turn > _TURN_SIGMAS**2 * noise:  # A long rest takes nothing from the turns before it.
                self._turning += np.outer(turn, turn)
                self._turning_noise += noise
        if self._trusted:
            update = self._trusted.step(pose, preintegration)
            self._doubt.add(
                self._trusted.belief, update.waiting_for == DISAGREEMENT, preintegration.deltas.duration
            )
            update = self._check(update)
        else:
            update = self._refine(self._own, pose) if self._own else self._search()
        self.epoch = update.state.epoch if update and update.state else self.epoch
        return update

    def _attempt(self) -> Bootstrap | None:
        self._since_attempt_s, self._obstacle = 0.0, ""
        try:
            return bootstrap(self._history, self.offset_ns, self._uncalibrated, self._open_window)
        except Undetermined as obstacle:
            self._obstacle = str(obstacle)
            if self._obstacle:  # Whatever spoilt it may be over.
                self._history.keep(max(len(self._history.poses) // 2, 16))
            return None

    def _check(self, update: Update) -> Update:
        """A moving object also makes vision and the IMU disagree, and for a moment another calibration
        may mend that. So it takes two searches in a row to overturn the given one, which must still fail."""
        if (self._doubt.open or self._accused) and self._since_attempt_s >= _ATTEMPT_PERIOD_S:
            recovered = self._accused and update.state is not None and not self._doubt.strained
            found = None if recovered else self._attempt()
            cause = self._contradiction(found) if found else ""
            if found and cause and self._accused:
                self._trusted = None
                notice = f"the data contradicts the given calibration: {cause}. Calibrating instead."
                return replace(self._adopt(found), notice=notice)
            if found and not cause:
                self._doubt.tolerate()
            self._accused = bool(cause)
        if self._obstacle == UNRELATED and self._doubt.open and update.state is None:
            return replace(update, waiting_for=UNRELATED)
        if not (self._doubt.strained or self._accused):
            return update
        reason = f"the given calibration fits poorly; to check it, {diagnosis.coaching(self._turning)}"
        return replace(update, state=None, waiting_for=reason)

    def _contradiction(self, found: Bootstrap) -> str:
        belief = found.window.belief
        if wrong_scale(belief, len(found.pairs)):  # That bends whatever mounting is found.
            return ""
        time_offset = found.offset_ns / NS_PER_S + belief.time_shift
        variances = self._covariance(belief.T_imu_cam, belief.covariance).diagonal()
        return diagnosis.contradiction(self._rig, belief.T_imu_cam, time_offset, variances)

    def _search(self) -> Update:
        if self._since_attempt_s >= _ATTEMPT_PERIOD_S and (found := self._attempt()):
            return self._adopt(found)
        waiting_for = self._obstacle or diagnosis.coaching(self._turning)
        return Update(
            self._history.poses[-1].interval.end_ns + self.offset_ns, None, f"calibrating: {waiting_for}"
        )

    def _adopt(self, found: Bootstrap) -> Update:
        self._own_offset_ns, self._obstacle = found.offset_ns, ""
        self._own = self._make_initializer(
            replace(self._rig, time_offset=found.offset_ns / NS_PER_S), found.prior
        )
        self._own.epoch, self._own.calibrating = self.epoch, True
        done_ns = found.pairs[-1][0].interval.end_ns
        self._pending = [pose for pose in self._history.poses if pose.interval.end_ns > done_ns]
        return self._present(self._own.adopt(found.window, found.pairs))

    def _refine(self, initializer: Initializer, pose: RelativePose) -> Update | None:
        """With a positive time offset, a pose's samples come with the next interval."""
        unbroken = len(self._history.poses) > 1
        self._pending = [*(self._pending if unbroken else []), pose]
        updates = [
            initializer.step(*pair) for pair in self._history.pairs(self._pending, self._own_offset_ns)
        ]
        if not updates:
            return None
        self._pending = [
            p for p in self._pending if p.interval.end_ns + self._own_offset_ns > updates[-1].stamp_ns
        ]
        if initializer.belief and initializer.belief.mounting_sigma > 1.5 * MAX_ROTATION_SIGMA:
            self._own = None  # Its window was dropped, and the calibration with it.
            return self._search()
        return self._present(updates[-1])

    def _present(self, update: Update) -> Update:
        if update.state is None:
            return update
        state = update.state
        covariance = state.covariance.copy()
        covariance[_CALIBRATION, _CALIBRATION] = self._covariance(state.T_imu_cam, covariance)
        advice = diagnosis.progress(covariance.diagonal()[_CALIBRATION], self._turning)
        return replace(update, state=replace(state, covariance=covariance), advice=advice)

    def _covariance(self, T_imu_cam: Array, solved: Array) -> Array:
        """The calibration's 7x7 block, with the lever arm unknown along any axis that no turn has swung.

        The solve takes the noise in its own rotations for such turns, and would claim to know it.
        """
        amounts, axes = np.linalg.eigh(T_imu_cam[:3, :3] @ self._turning @ T_imu_cam[:3, :3].T)
        swing = amounts.sum() - amounts
        doubt = priors.LEVER_ARM_SIGMA * np.minimum(5 * self._turning_noise / (swing + 1e-12), 1.0)
        covariance = solved[_CALIBRATION, _CALIBRATION].copy()
        covariance[:3, :3] += (axes * doubt**2) @ axes.T
        covariance[:3, :3] += _LENS_LEVER_SIGMA**2 * np.eye(3)
        covariance[3:6, 3:6] += (T_imu_cam[:3, :3] * _LENS_ROTATION_SIGMAS**2) @ T_imu_cam[:3, :3].T
        return covariance

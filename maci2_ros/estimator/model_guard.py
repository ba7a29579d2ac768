"""Notices a learned IMU model on the wrong sensor, and goes on with the raw IMU."""

from collections import deque
from dataclasses import replace

import numpy as np

from maci2_ros.estimator.acceptance import DISAGREEMENT
from maci2_ros.estimator.initializer import Initializer, Update
from maci2_ros.estimator.layout import GYRO_BIAS, KEYFRAME
from maci2_ros.estimator.priors import Belief
from maci2_ros.geometry.relative_pose import RelativePose
from maci2_ros.inertial.imu_model import ImuModel
from maci2_ros.inertial.learned_imu import LearnedImu
from maci2_ros.inertial.preintegration import Preintegration, integrate
from maci2_ros.numerics import Array

_RECENT = 16  # Intervals.
_BEYOND_PRIOR = 6.0  # Sigmas.


class GuardedInitializer:
    """Works as the initializer `learned`, until the data shows that `raw` explains it better.

    A moving object also makes vision and the IMU disagree. The model is blamed only if the same
    intervals agree without it, under a bias that it rules out.
    """

    def __init__(
        self, model: LearnedImu, learned: Initializer, raw_model: ImuModel, raw: Initializer
    ) -> None:
        self._model, self._learned, self._raw_model, self._raw = model, learned, raw_model, raw
        self._recent: deque[tuple[RelativePose, Preintegration]] = deque(maxlen=_RECENT)
        self._dropped = False

    @property
    def _active(self) -> Initializer:
        return self._raw if self._dropped else self._learned

    @property
    def belief(self) -> Belief | None:
        return self._active.belief

    def reset(self, epoch: int) -> None:
        """The model gets another chance too."""
        self._learned.reset(epoch)
        self._recent.clear()
        self._dropped = False

    def step(self, pose: RelativePose, preintegration: Preintegration) -> Update:
        if self._dropped:
            return self._step_raw(pose, preintegration)
        self._recent.append((pose, preintegration))
        epoch, cause = self._learned.epoch, self._model.objection(preintegration.signal)
        update = self._learned.step(pose, preintegration)
        if not (
            cause or update.waiting_for == DISAGREEMENT or self._beyond_prior(self._learned, np.zeros(6))
        ):
            return update

        self._raw.reset(epoch)
        replayed = [self._step_raw(*pair) for pair in self._recent]
        if not cause and all(result.waiting_for != DISAGREEMENT for result in replayed):
            cause = self._beyond_prior(
                self._raw,
                np.mean([(p.signal.raw - p.signal.corrected).mean(axis=0) for _, p in self._recent], axis=0),
            )
        if not cause:
            return update
        self._dropped = True
        notice = (
            f"the IMU model {self._model.sensor} is not for this sensor: {cause}. Going on with the raw IMU."
        )
        return replace(replayed[-1], notice=notice)

    def _step_raw(self, pose: RelativePose, preintegration: Preintegration) -> Update:
        signal = self._raw_model(preintegration.signal.times, preintegration.signal.raw)
        return self._raw.step(
            pose,
            Preintegration(
                pose.interval, signal, integrate(signal, preintegration.deltas.duration, np.zeros(6))
            ),
        )

    def _beyond_prior(self, initializer: Initializer, expected: Array) -> str:
        if (belief := initializer.belief) is None:
            return ""
        biases = slice(GYRO_BIAS, KEYFRAME)
        offsets = np.abs(belief.mean[biases] - expected)
        sigmas = offsets / np.sqrt(self._model.bias_sigma**2 + belief.covariance.diagonal()[biases])
        worst = int(sigmas.argmax())
        if sigmas[worst] <= _BEYOND_PRIOR:
            return ""
        sensor, unit = ("gyro", "rad/s") if worst < 3 else ("accelerometer", "m/s²")
        return (
            f"the {sensor}'s bias is {offsets[worst]:.3f} {unit} ({sigmas[worst]:.0f} sigmas) from what "
            "the model expects"
        )

"""Drops what was assumed of the IMU when the data refutes it.

A learned model and a narrow bias prior are such assumptions. So is that most vibration cancels,
which fails where the sensor aliases it.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from maci2_ros.estimator.acceptance import DISAGREEMENT
from maci2_ros.estimator.bias_check import DOUBTED, BiasCheck
from maci2_ros.estimator.history import Pair
from maci2_ros.estimator.initializer import Initializer, Update
from maci2_ros.estimator.layout import BIASES
from maci2_ros.estimator.priors import Belief
from maci2_ros.geometry.relative_pose import RelativePose
from maci2_ros.geometry.rig import ImuNoise
from maci2_ros.inertial.imu_model import RawImu
from maci2_ros.inertial.learned_imu import LearnedImu
from maci2_ros.inertial.preintegration import Preintegration, integrate

_RECENT, _TO_JUDGE_BIAS, _TO_JUDGE_NOISE = 16, 4, 8  # Intervals.
_BEYOND_MODEL, _BEYOND_PRIOR = 6.0, 4.5  # Sigmas.
_TURN = np.radians(0.5)  # In one interval.
_SHAKEN = 4.0  # Times the usual noise variance.


class _Witness:
    """An initializer that assumes less. It runs alongside only while something is suspect."""

    def __init__(self, initializer: Initializer, model: RawImu) -> None:
        self.initializer, self._model = initializer, model
        self._remaining = self._agreed = 0

    def rest(self) -> None:
        self._remaining = 0

    def agrees(self, recent: Sequence[Pair], suspect: bool) -> bool:
        """Take the newest interval. Returns whether vision and the IMU agree in all the `recent` ones."""
        pairs = [recent[-1]]
        if suspect and not self._remaining:
            self.initializer.reset(0)
            pairs, self._agreed = list(recent), 0
        self._remaining = _RECENT if suspect else max(self._remaining - 1, 0)
        if not self._remaining:
            return False
        for pose, samples in pairs:
            update = self.initializer.step(pose, _redone(samples, self._model))
            self._agreed = 0 if update.waiting_for == DISAGREEMENT else self._agreed + 1
        return self._agreed >= len(recent)


class GuardedInitializer:
    """Works from the first of the cold `starts` that the data has not refuted. Each is wider than the last.

    The first goes with `model`, if there is one; the rest take the samples raw.
    A moving object also makes vision and the IMU disagree. So an assumption is blamed only if the
    same intervals agree without it.
    """

    def __init__(
        self,
        starts: Sequence[Belief],
        make_initializer: Callable[[Belief], Initializer],
        model: LearnedImu | None,
        stated_noise: ImuNoise,
    ) -> None:
        self._initializers, self._learned = [make_initializer(start) for start in starts], model
        self._calm, self._shaken = RawImu(stated_noise), RawImu(stated_noise, aliased=True)
        self._any_bias = _Witness(make_initializer(starts[-1]), self._calm)
        self._any_noise = _Witness(make_initializer(starts[-1]), self._shaken)
        self._recent: deque[Pair] = deque(maxlen=_RECENT)
        self._failures: deque[int] = deque(maxlen=_RECENT)
        self._disagrees = self._has_accepted = False
        self.reset(0)

    @property
    def belief(self) -> Belief | None:
        return self._initializers[self._level].belief

    def reset(self, epoch: int) -> None:
        """Every assumption gets another chance too."""
        self._raw = self._calm
        self._start(0, epoch)

    def step(self, pose: RelativePose, preintegration: Preintegration) -> Update:
        active, model = self._initializers[self._level], None if self._level else self._learned
        as_it_came = model or (self._learned is None and self._raw is self._calm)
        epoch = active.epoch
        update = active.step(pose, preintegration if as_it_came else _redone(preintegration, self._raw))
        self._recent.append((pose, preintegration))
        # Once there has been a state, a run of disagreement is one event. A lost window counts as two.
        news = not (self._disagrees and self._has_accepted)
        self._disagrees = update.waiting_for == DISAGREEMENT
        self._has_accepted |= update.state is not None
        self._failures.append(self._disagrees * (2 if active.belief is None else int(news)))
        self._elapsed_s += preintegration.deltas.duration

        cause = (model.objection(preintegration.signal) if model else "") or self._bias_objection(model)
        if cause and model:
            notice = (
                f"the IMU model {model.sensor} is not for this sensor: {cause}. Going on with the raw IMU."
            )
        elif cause:
            notice = f"the bias prior does not fit this IMU: {cause}. Going on as with an unknown IMU."
        elif self._vibration_is_noise():
            notice = (
                "the IMU's vibration does not cancel, so it is taken for noise: to do better, damp the "
                "mount, or turn on the sensor's low-pass filter."
            )
            self._raw = self._shaken
        elif self._bias.doubted and update.state:
            return replace(update, state=None, waiting_for=DOUBTED)
        else:
            return update
        recent = list(self._recent)
        # Wider noise also admits more that is not the scene, so it must agree for longer.
        self._start(self._level + bool(cause or model), epoch, on_probation=not cause)
        replayed = [self.step(*pair) for pair in recent]
        return replace(replayed[-1], notice=" ".join([notice, *(u.notice for u in replayed if u.notice)]))

    def _start(self, level: int, epoch: int, on_probation: bool = False) -> None:
        self._level, self._elapsed_s = level, 0.0
        limit = _BEYOND_MODEL if self._learned and not level else _BEYOND_PRIOR
        self._bias = BiasCheck(self._initializers[-1].cold_start, limit)
        self._disagrees = self._has_accepted = False
        self._initializers[level].reset(epoch, on_probation)
        self._recent.clear()
        self._failures.clear()
        self._any_bias.rest()
        self._any_noise.rest()

    def _bias_objection(self, model: LearnedImu | None) -> str:
        """How the bias breaks the active initializer's prior, or nothing."""
        if self._level == len(self._initializers) - 1:
            return ""
        # Turning shows the bias. A narrow prior would hide that for seconds, so the witness looks.
        turned = bool(np.trace(self._recent[-1][0].T_start_end[:3, :3]) < 1 + 2 * np.cos(_TURN))
        suspect = self._disagrees or self._bias.doubted or (turned and not self._bias.seen)
        witness = self._any_bias if self._raw is self._calm else self._any_noise
        agrees, free = witness.agrees(self._recent, suspect), witness.initializer.belief
        if not agrees or free is None or len(self._recent) < _TO_JUDGE_BIAS:
            return ""
        active = self._initializers[self._level]
        mean = active.cold_start.mean[BIASES]
        variances = active.cold_start.covariance.diagonal()[BIASES] + active.random_walk**2 * self._elapsed_s
        if model:
            mean = mean + np.mean([imu.signal.correction for _, imu in self._recent], axis=0)
        return self._bias.objection(free, mean, variances)

    def _vibration_is_noise(self) -> bool:
        """Whether the active initializer keeps failing, unless all vibration is taken for noise."""
        if self._raw is self._shaken:
            return False
        suspect, signal = self._disagrees and sum(self._failures) > 2, self._recent[-1][1].signal
        if suspect:
            calm, shaken = (model(signal.times, signal.raw).noise for model in (self._calm, self._shaken))
            suspect = bool((shaken > _SHAKEN * calm).any())
        agrees = self._any_noise.agrees(self._recent, suspect)
        return agrees and suspect and len(self._recent) >= _TO_JUDGE_NOISE


def _redone(preintegration: Preintegration, model: RawImu) -> Preintegration:
    signal = model(preintegration.signal.times, preintegration.signal.raw)
    deltas = integrate(signal, preintegration.deltas.duration, np.zeros(6))
    return Preintegration(preintegration.interval, signal, deltas)

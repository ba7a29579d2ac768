"""The supervisor: it feeds the smoother, owns the epoch, and decides what is published."""

from collections import deque
from dataclasses import replace
from functools import partial

import numpy as np

from maci2_ros.base.numerics import NS_PER_S, Array
from maci2_ros.configuration.settings import Settings
from maci2_ros.estimator import status
from maci2_ros.estimator.calibration import progress
from maci2_ros.estimator.calibration.search import search
from maci2_ros.estimator.faults.explanation import Explainer
from maci2_ros.estimator.faults.validity import Saturation, missing_sensor, usable
from maci2_ros.estimator.history import INTERVALS, Pair, reread, revise
from maci2_ros.estimator.models import IN_PLAY
from maci2_ros.estimator.priors import ANY, Part, rig_prior
from maci2_ros.estimator.run import Phase, Run
from maci2_ros.estimator.smoother.fixed_lag import MIN_POSES, TILT, Belief, Smoother
from maci2_ros.estimator.smoother.layout import KEYFRAME
from maci2_ros.estimator.state import State, state_of
from maci2_ros.estimator.status import Cause, Update
from maci2_ros.geometry.relative_pose import RelativePose
from maci2_ros.geometry.rig import Rig
from maci2_ros.inertial.imu_model import RawImu
from maci2_ros.inertial.learned_imu import LearnedImu
from maci2_ros.inertial.preintegration import Preintegration

_MAX_HOLD_OFF_S = 6.0
_MAX_BLIND_S = 1.0  # The IMU alone keeps a state up for so long.
_SEARCH_PERIOD_S, _SUSPECT_NOISE = 0.5, 3.0  # A variance that has grown so much may hide a far model.
_LINEAR_ANGLE = np.radians(15.0)  # A mounting that is less sure has no covariance to speak of.
_FINDING_POSES = 3 * MIN_POSES  # So few fit many mountings.
_TRIES = 3  # The last of so many failed runs starts cold, in case that what was learned is wrong.


class Supervisor:
    """Takes one interval after another. `learned` is the model that the samples have been through."""

    def __init__(self, rig: Rig, settings: Settings, learned: LearnedImu | None = None) -> None:
        self._rig, self._settings, self._gravity = rig, settings, settings.gravity_magnitude
        self._offered, self._raw = learned, RawImu(rig.imu_noise, self._gravity, rig.imu_intrinsics)
        self._offset_ns, self.epoch = round(rig.time_offset * NS_PER_S), 0
        self.reset()

    def reset(self, epoch: int = 0) -> None:
        """Forget everything, the biases included. The next state's epoch is new, and above `epoch`."""
        self.epoch, self._saturation = max(self.epoch, epoch), Saturation()
        self._explainer, self._told = Explainer(self._settings), set[str]()
        self._start(self._offered)

    def step(self, pose: RelativePose, imu: Preintegration) -> Update:
        if self._history and pose.interval.start_ns < self._history[-1][0].interval.start_ns:
            self.reset()  # The clock went back, so this may be another recording.
        if cause := missing_sensor(imu.signal.raw) or self._saturation.check(imu):
            notice = self._once({cause.reason: cause.sentence})
            return Update(pose.interval.end_ns + self._offset_ns, None, *cause, notice)
        pair = usable(pose), imu
        update = self._take(reread(pair, self._raw) if self._offered and not self._learned else pair)
        return self._without_model(update)

    def _take(self, pair: Pair) -> Update:
        self._remember(pair)
        self._track(pair)
        self._look_further(pair[1].deltas.duration)
        update = self._decide(pair)
        self._restart_if_lost()
        return update

    def _start(self, learned: LearnedImu | None) -> None:
        self._learned = learned
        self._prior = rig_prior(self._rig, self._settings, learned.bias_sigma if learned else None)
        self._history: deque[Pair] = deque(maxlen=INTERVALS)
        self._memory: tuple[int, Belief] | None = None
        self._axes: Array | None = None
        self._run: Run | None = None
        self._failures, self._hold_off_s, self._unsearched_s = 0, 0.0, 0.0

    def _remember(self, pair: Pair) -> None:
        if self._history and not pair[0].interval.follows(self._history[-1][0].interval):
            self._history.clear()
            self._close()
        revise(self._history, pair[0])
        self._history.append(pair)

    def _track(self, pair: Pair) -> None:
        pose, imu = pair = pair if self._axes is None else reread(pair, self._raw, self._axes)
        if not self._run and pose.valid and (belief := self._recall(pose.interval.start_ns)):
            self._open(pose.interval.start_ns, belief.levelled(imu.deltas))
        if not (run := self._run):
            return
        run.add(pair)
        if run.phase is Phase.FAILED:
            self._fail(run)
            self._run = None
        elif run.phase is Phase.TRACKING:
            self._failures, self._hold_off_s = 0, 0.0

    def _look_further(self, duration: float) -> None:
        """While the models at hand do badly, try those that need a smoother of their own."""
        run, self._unsearched_s = self._run, self._unsearched_s + duration
        content = run and run.phase is not Phase.CONFLICT and not self._failures and _does_well(run.smoother)
        if content or self._unsearched_s < _SEARCH_PERIOD_S:
            return
        self._unsearched_s, pairs = 0.0, list(self._history)
        belief = None if run else self._recall(pairs[-1][0].interval.end_ns)
        held = run.smoother.rig if run else belief.mean[KEYFRAME:] if belief else None
        attempt = partial(search, prior=self._prior, held=held, raw=self._raw, gravity=self._gravity)
        recent = pairs[-INTERVALS // 2 :]  # Whatever spoilt the older ones may be over.
        renew = bool(run and run.may_have_strayed(sum(imu.deltas.duration for _, imu in recent)))
        found = attempt(pairs, renew=False) if len(pairs) > len(recent) else None
        found = found or attempt(pairs := recent, renew=renew)
        if found and (found.axes is None or not np.array_equal(found.axes, self._axes)):  # type: ignore[arg-type]
            self._run, self._axes = Run(found.smoother, fitted=pairs), found.axes
            self._memory = pairs[-1][0].interval.end_ns, found.smoother.belief()
            self._failures, self._hold_off_s = 0, 0.0

    def _decide(self, pair: Pair) -> Update:
        (pose, imu), run = pair, self._run
        stamp_ns = pose.interval.end_ns + self._offset_ns
        nis = run.monitor.nis if run and pose.valid else np.nan
        self._explainer.add(pair)
        state = self._state(run, imu) if run and run.phase is Phase.TRACKING else None
        if cause := self._objection(pose, state):
            smoother = run.smoother if run else None
            return Update(stamp_ns, None, *self._explainer.explain(cause, self._history, smoother), nis=nis)
        assert run
        assert state
        if not run.anchored:
            run.anchor()
            self.epoch += 1
            state = self._state(run, imu)
        if pose.valid:
            run.mark()
        self._explainer.clear()
        notice = self._once(progress.contradictions(self._rig, state, run.smoother))
        advice = progress.advice(state, self._explainer.turning) if progress.is_finding(run.smoother) else ""
        return Update(stamp_ns, state, notice=notice, advice=advice, nis=nis)

    def _objection(self, pose: RelativePose, state: State | None) -> Cause | None:
        run, settings = self._run, self._settings
        lost = None if pose.valid else Cause(pose.reason, pose.lost)
        if self._axes is not None:
            return self._explainer.wrong_axes(self._axes)
        if run and (run.phase is Phase.CONFLICT or not run.smoother.models.fault < 0.5):
            return lost or status.DISAGREEMENT
        if not run:
            known = self._prior.mounted or self._memory
            return lost or (status.DISAGREEMENT if known else self._explainer.calibrating())
        if not state:
            return lost or (status.HOLDING_OFF if self._failures else status.COLLECTING)
        if lost and run.blind_s > _MAX_BLIND_S:
            return lost
        unfound = (
            run.smoother.model[Part.MOUNTING] == ANY and run.poses <= _FINDING_POSES and not self._memory
        )
        if unfound or not state.mounting_sigma < _LINEAR_ANGLE:
            return self._explainer.calibrating()
        limit = settings.velocity_limit(float(np.linalg.norm(state.velocity)))
        if not state.velocity_sigma <= limit:
            uncertain = status.speed_unseen if self._prior.mono else status.velocity_uncertain
            return lost or uncertain(state.velocity_sigma, limit)
        if not state.gravity_sigma_deg <= settings.max_gravity_sigma_deg:
            return status.gravity_uncertain(state.gravity_sigma_deg, settings.max_gravity_sigma_deg)
        return None

    def _restart_if_lost(self) -> None:
        """Velocity and position are lost by now. The gyro has kept the tilt, which checks the next scene."""
        if not (run := self._run) or not (run.refuted or run.adrift):
            return
        if run.refuted:
            self._fail(run)
        if run.refuted and self._axes is not None:  # The changed axes have done no better.
            self._run = self._axes = self._memory = None
        elif run.smoother.solution.converged:
            self._open(run.smoother.stamps_ns[-1], run.smoother.belief(TILT))
        else:
            self._run = None

    def _without_model(self, update: Update) -> Update:
        """Once the learned model has lost, the history is run again with the raw samples."""
        if not (learned := self._learned):
            return update
        cause = learned.objection(self._history[-1][1].signal)
        if not cause and self._run and self._run.phase is Phase.TRACKING:
            cause = progress.bias_contradiction(self._run.smoother)
        if not cause:
            return update
        pairs = [reread(pair, self._raw) for pair in self._history]
        self._start(None)
        updates = [self._take(pair) for pair in pairs]
        notice = f"the IMU model {learned.sensor} is not for this sensor: {cause}. Going on with the raw IMU."
        return replace(updates[-1], notice=" ".join([notice, *(u.notice for u in updates if u.notice)]))

    def _recall(self, now_ns: int) -> Belief | None:
        """What was learned before a break, unless run after run fails with it; or else the cold start."""
        doubted = self._prior.mounted and self._axes is None and self._failures % _TRIES == _TRIES - 1
        if self._memory and not doubted:
            return self._memory[1].after((now_ns - self._memory[0]) / NS_PER_S)
        return Belief.cold(self._prior) if self._prior.mounted else None

    def _open(self, start_ns: int, belief: Belief) -> None:
        self._run = Run(Smoother(start_ns, belief, self._gravity), self._hold_off_s)

    def _close(self) -> None:
        if (run := self._run) and run.phase is not Phase.CHECKING and run.smoother.solution.converged:
            self._memory = run.smoother.stamps_ns[-1], run.smoother.belief()
        self._run = None

    def _fail(self, run: Run) -> None:
        """What made vision and the IMU disagree may also make them agree, for about as long again."""
        self._explainer.examine(run.smoother)
        self._failures += 1
        self._hold_off_s = min(self._hold_off_s + 2 * run.agreed_s, _MAX_HOLD_OFF_S)

    def _state(self, run: Run, imu: Preintegration) -> State:
        return state_of(run.smoothers, imu.signal, self._rig, self.epoch, self._gravity, bool(self._learned))

    def _once(self, notices: dict[str, str]) -> str:
        new = [sentence for key, sentence in notices.items() if key not in self._told]
        self._told.update(notices)
        return " ".join(new)


def _does_well(smoother: Smoother) -> bool:
    """Whether nothing points to a mounting or to axes that a change of prior cannot reach."""
    far = smoother.models.probability(Part.MOUNTING, ANY) if smoother.model[Part.MOUNTING] < ANY else 0.0
    calm = smoother.noise.scales.max() < _SUSPECT_NOISE and max(smoother.models.fault, far) < IN_PLAY
    return bool(calm and smoother.mounting_sigma < _LINEAR_ANGLE)

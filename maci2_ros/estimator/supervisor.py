"""The supervisor: it feeds the smoother, owns the epoch, and decides what is published."""

from collections import deque
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial

import numpy as np

from maci2_ros.base.numerics import NS_PER_S, Array
from maci2_ros.configuration.settings import Settings
from maci2_ros.estimator import status
from maci2_ros.estimator.calibration import progress
from maci2_ros.estimator.calibration.search import search
from maci2_ros.estimator.faults.explanation import Explainer
from maci2_ros.estimator.faults.validity import Saturation, missing_sensor, usable
from maci2_ros.estimator.history import INTERVALS, Pair, reread
from maci2_ros.estimator.models import IN_PLAY
from maci2_ros.estimator.monitor import Monitor, fits
from maci2_ros.estimator.priors import ANY, Part, rig_prior
from maci2_ros.estimator.smoother.fixed_lag import MIN_POSES, Belief, Smoother
from maci2_ros.estimator.smoother.layout import KEYFRAME
from maci2_ros.estimator.state import State, state_of
from maci2_ros.estimator.status import Cause, Update
from maci2_ros.geometry.relative_pose import RelativePose
from maci2_ros.geometry.rig import Rig
from maci2_ros.inertial.imu_model import RawImu
from maci2_ros.inertial.learned_imu import LearnedImu
from maci2_ros.inertial.preintegration import Preintegration

_MIN_AGREED_S = 0.39
_MAX_HOLD_OFF_S, _MAX_CONFLICT_S = 6.0, 10.0  # After the last, whatever fills the view counts as the scene.
_MAX_BRIDGE_S, _MAX_BLIND_S = 1.0, 3.0  # The IMU alone keeps a state up, and then a world, for so long.
_SEARCH_PERIOD_S = 0.5
_LINEAR_ANGLE = np.radians(15.0)  # A mounting that is less sure has no covariance to speak of.


class Phase(Enum):
    WAITING = auto()
    """There is no smoother: no pose yet, or no guess of the mounting."""
    CHECKING = auto()
    """Vision and the IMU have not yet agreed for long enough."""
    TRACKING = auto()
    CONFLICT = auto()
    """They had agreed, and now do not. The IMU carries the state, and nothing is published."""


@dataclass
class _Run:
    """One smoother, and how it has fared. Each run is a world of its own."""

    smoother: Smoother
    monitor: Monitor
    poses: int = 0
    agreed_s: float = 0.0
    held_s: float = 0.0
    """What that was when vision and the IMU last agreed."""
    blind_s: float = 0.0
    conflict_s: float = 0.0
    in_a_row: int = 0
    anchored: bool = False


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
        self._run: _Run | None = None
        self.phase, self._failures, self._hold_off_s, self._unsearched_s = Phase.WAITING, 0, 0.0, 0.0

    def _remember(self, pair: Pair) -> None:
        if self._history and not pair[0].interval.follows(self._history[-1][0].interval):
            self._history.clear()
            self._close()
        self._history.append(pair)

    def _track(self, pair: Pair) -> None:
        pose, imu = pair = pair if self._axes is None else reread(pair, self._raw, self._axes)
        if not self._run and pose.valid and (belief := self._recall(pose.interval.start_ns)):
            self._open(Smoother(pose.interval.start_ns, belief.levelled(imu.deltas), self._gravity))
        if not (run := self._run):
            return
        smoother, duration, admitted = run.smoother, imu.deltas.duration, pose.valid
        if self.phase is Phase.CHECKING:  # The noise is not known yet, so it has its say before the gate.
            smoother.extend(pair)
            smoother.adapt()
            agrees = fits(smoother) and (not pose.valid or run.monitor.admits(smoother, duration))
        else:
            before = smoother.models.log_total
            smoother.extend(pair)
            if pose.valid and not run.monitor.admits(smoother, duration, smoother.models.log_total - before):
                smoother.reject_newest()
                admitted = False
            smoother.adapt()
            agrees = fits(smoother) and admitted == pose.valid
        run.poses, run.agreed_s = run.poses + admitted, run.agreed_s + admitted * duration
        run.blind_s, run.in_a_row = (
            0.0 if admitted else run.blind_s + duration,
            agrees * (run.in_a_row + admitted),
        )
        run.held_s = run.agreed_s if agrees else run.held_s
        self._advance(run, agrees, duration)

    def _advance(self, run: _Run, agrees: bool, duration: float) -> None:
        match self.phase:
            case Phase.CHECKING if not agrees:
                # A few poses cannot tell noise from a fault. After them, which side is wrong is still
                # unknown, so nothing is kept.
                if run.poses > MIN_POSES + 1 or not np.isfinite(run.smoother.log_evidence):
                    self._fail(run)
                    self._run, self.phase = None, Phase.WAITING
            case Phase.CHECKING if run.poses >= MIN_POSES and run.agreed_s >= max(
                _MIN_AGREED_S, self._hold_off_s
            ):
                self.phase, self._failures, self._hold_off_s = Phase.TRACKING, 0, 0.0
            case Phase.TRACKING if not agrees:
                self.phase, run.conflict_s = Phase.CONFLICT, 0.0
            case Phase.CONFLICT if run.in_a_row >= 2:  # One pose may agree by chance.
                self.phase = Phase.TRACKING
        run.conflict_s += duration * (self.phase is Phase.CONFLICT)

    def _look_further(self, duration: float) -> None:
        """While the models at hand do badly, try those that need a smoother of their own."""
        run, self._unsearched_s = self._run, self._unsearched_s + duration
        if run and self.phase is not Phase.CONFLICT and not self._failures:
            models = run.smoother.models
            far = models.doubt(Part.MOUNTING, ANY) if run.smoother.model[Part.MOUNTING] < ANY else 0.0
            if (
                run.smoother.noise.scales.max() < 3
                and max(models.fault, far) < IN_PLAY
                and run.smoother.mounting_sigma < _LINEAR_ANGLE
            ):
                return
        if self._unsearched_s < _SEARCH_PERIOD_S:
            return
        self._unsearched_s, pairs = 0.0, list(self._history)
        belief = None if run else self._recall(pairs[-1][0].interval.end_ns)
        held = run.smoother.rig if run else belief.mean[KEYFRAME:] if belief else None
        attempt = partial(search, prior=self._prior, held=held, raw=self._raw, gravity=self._gravity)
        recent = pairs[-INTERVALS // 2 :]  # Whatever spoilt the older ones may be over.
        # A run may have gone astray. But only a fit that also holds what came before the conflict shows that.
        astray = run.conflict_s if run and self.phase is Phase.CONFLICT and run.blind_s else 0.0
        renew = _MIN_AGREED_S < astray < sum(imu.deltas.duration for _, imu in recent) / 2
        found = attempt(pairs, renew=False) if len(pairs) > len(recent) else None
        found = found or attempt(pairs := recent, renew=renew)
        if found and (found.axes is None or not np.array_equal(found.axes, self._axes)):  # type: ignore[arg-type]
            run = self._open(found.smoother)
            run.poses = len(pairs)
            run.agreed_s = run.held_s = sum(imu.deltas.duration for _, imu in pairs)
            self.phase, self._axes, self._failures, self._hold_off_s = Phase.TRACKING, found.axes, 0, 0.0
            self._memory = pairs[-1][0].interval.end_ns, found.smoother.belief()

    def _decide(self, pair: Pair) -> Update:
        (pose, imu), run = pair, self._run
        stamp_ns, nis = (
            pose.interval.end_ns + self._offset_ns,
            run.monitor.nis if run and pose.valid else np.nan,
        )
        self._explainer.add(pair)
        state = self._state(run, imu) if run and self.phase is Phase.TRACKING else None
        if cause := self._objection(pose, state):
            smoother = run.smoother if run else None
            return Update(stamp_ns, None, *self._explainer.explain(cause, self._history, smoother), nis=nis)
        assert run
        assert state
        if not run.anchored:
            run.smoother.anchor()
            run.anchored, self.epoch = True, self.epoch + 1
            state = self._state(run, imu)
        self._explainer.clear()
        notice = self._once(progress.contradictions(self._rig, state, run.smoother))
        advice = progress.advice(state, self._explainer.turning) if progress.is_finding(run.smoother) else ""
        return Update(stamp_ns, state, notice=notice, advice=advice, nis=nis)

    def _objection(self, pose: RelativePose, state: State | None) -> Cause | None:
        run, settings = self._run, self._settings
        lost = None if pose.valid else Cause(pose.reason, pose.lost)
        if self._axes is not None:
            return self._explainer.wrong_axes(self._axes)
        if self.phase is Phase.CONFLICT or (run and not run.smoother.models.fault < 0.5):
            return lost or status.DISAGREEMENT
        if not run:
            known = self._prior.mounted or self._memory
            return lost or (status.DISAGREEMENT if known else self._explainer.calibrating())
        if not state:
            return lost or (status.HOLDING_OFF if self._failures else status.COLLECTING)
        if lost and run.blind_s > _MAX_BRIDGE_S:
            return lost
        # A few poses fit many mountings, so one that owes nothing to the given one must first be found.
        unfound = run.smoother.model[Part.MOUNTING] == ANY and run.poses <= 3 * MIN_POSES and not self._memory
        if unfound or not state.mounting_sigma < _LINEAR_ANGLE:
            return self._explainer.calibrating()
        if not state.velocity_sigma <= (
            limit := settings.velocity_limit(float(np.linalg.norm(state.velocity)))
        ):
            return lost or status.velocity_uncertain(state.velocity_sigma, limit)
        if not state.gravity_sigma_deg <= settings.max_gravity_sigma_deg:
            return status.gravity_uncertain(state.gravity_sigma_deg, settings.max_gravity_sigma_deg)
        return None

    def _restart_if_lost(self) -> None:
        """Velocity and position are lost by now. The gyro has kept the tilt, which checks the next scene."""
        if not (run := self._run):
            return
        if self.phase is Phase.CONFLICT:
            # The longer a world has held, the longer it is believed over what contradicts it.
            if run.conflict_s <= min(4 * run.held_s, _MAX_CONFLICT_S) and np.isfinite(
                run.smoother.log_evidence
            ):
                return
            self._fail(run)
            if self._axes is not None:  # The changed axes have done no better.
                self._run, self._axes, self._memory, self.phase = None, None, None, Phase.WAITING
                return
        elif run.blind_s <= _MAX_BLIND_S:
            return
        if run.smoother.solution.converged:
            self._open(
                Smoother(run.smoother.stamps_ns[-1], run.smoother.belief(with_tilt=True), self._gravity)
            )
        else:
            self._close()

    def _without_model(self, update: Update) -> Update:
        """Once the learned model has lost, the history is run again with the raw samples."""
        if not (learned := self._learned):
            return update
        cause = learned.objection(self._history[-1][1].signal)
        if not cause and self._run and self.phase is Phase.TRACKING:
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
        if self._memory and not (self._prior.mounted and self._failures % 3 == 2 and self._axes is None):
            return self._memory[1].after((now_ns - self._memory[0]) / NS_PER_S)
        return Belief.cold(self._prior) if self._prior.mounted else None

    def _open(self, smoother: Smoother) -> _Run:
        self._run, self.phase = _Run(smoother, Monitor()), Phase.CHECKING
        return self._run

    def _close(self) -> None:
        if (
            self._run
            and self.phase in (Phase.TRACKING, Phase.CONFLICT)
            and self._run.smoother.solution.converged
        ):
            self._memory = self._run.smoother.stamps_ns[-1], self._run.smoother.belief()
        self._run, self.phase = None, Phase.WAITING

    def _fail(self, run: _Run) -> None:
        """What made vision and the IMU disagree may also make them agree, for about as long again."""
        self._explainer.examine(run.smoother)
        self._failures += 1
        self._hold_off_s = min(self._hold_off_s + 2 * run.held_s, _MAX_HOLD_OFF_S)

    def _state(self, run: _Run, imu: Preintegration) -> State:
        return state_of(run.smoother, imu.signal, self._rig, self.epoch, self._gravity)

    def _once(self, notices: dict[str, str]) -> str:
        new = [sentence for key, sentence in notices.items() if key not in self._told]
        self._told.update(notices)
        return " ".join(new)

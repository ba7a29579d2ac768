"""The fixed-lag smoother. Keyframes that leave its window live on in a prior."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from maci2_ros.base.numerics import NS_PER_S, Array, Matrix, Vector, fill_whitener
from maci2_ros.compiled.kernels import exported
from maci2_ros.estimator.history import Pair
from maci2_ros.estimator.models import Models, weigh
from maci2_ros.estimator.priors import Model, RigPrior
from maci2_ros.estimator.smoother import signals, solver
from maci2_ros.estimator.smoother.factors import BIAS_MEMORY_S, LINK, Link, Links, camera, predict
from maci2_ros.estimator.smoother.layout import (
    ACCEL_BIAS,
    BIASES,
    GAINS,
    GYRO_BIAS,
    GYRO_GAIN,
    KEYFRAME,
    NEWEST,
    RIG,
    ROTATION,
    SCALE,
    SHARED,
    TIME_SHIFT,
    TURN_ON,
    VELOCITY,
    inverse_gain,
    rotation,
)
from maci2_ros.estimator.smoother.noise import Noise
from maci2_ros.estimator.smoother.solver import Prior, Solution
from maci2_ros.geometry.lens_evidence import believed
from maci2_ros.geometry.relative_pose import BASELINE_SIGMA, MAX_INTERVALS, SPAN_S, Revision
from maci2_ros.geometry.rotations import level, log, transform
from maci2_ros.inertial.preintegration import Deltas, Signal, integrate

MIN_POSES = 3
"""Two poses fix velocity and gravity. The third is the first that can be checked."""
# Beyond these, correcting the deltas to first order is no longer enough: rad/s, and a gain's error.
_STALE_GYRO_BIAS, _STALE_GAIN = 0.02, 0.003
_MAX_ROUNDS, _SETTLED = 12, 1.2  # A variance that changes by less than a fifth is not solved for again.
_OUTLIER_ODDS, _OUTLIER_SIZE = 0.005, 20.0  # Of a pose, and its error in sigmas.

# Position and yaw are ours to choose, and are pinned. Tilt and velocity may be anything.
_START_SIGMAS = np.array([1e-4] * 3 + [3.0, 3.0, 1e-4] + [100.0] * 3)
TILT = ROTATION, ROTATION + 1
_MOTION = *TILT, *range(VELOCITY, GYRO_BIAS)
_SHARED = np.ix_(*[np.append(KEYFRAME + np.arange(SHARED, GYRO_GAIN), NEWEST)] * 2)


def mounting_sigma(covariance: Array) -> float:
    """The expected RMS error of the mounting's rotation, in radians, from a keyframe's and the rig's."""
    return float(np.sqrt(covariance.diagonal()[KEYFRAME:][ROTATION:TIME_SHIFT].sum()))


def _blurred(quadratic: Array, places: Array, informations: Array) -> Array:
    """After noise of these informations has been added to the unknowns at these places."""
    own = quadratic[np.ix_(places, places)] + np.diag(informations)
    return quadratic - quadratic[:, places] @ np.linalg.solve(own, quadratic[places])


def _without_scale(quadratic: Array, variance: float) -> Array:
    """After the scale's logarithm has wandered by this variance."""
    return _blurred(quadratic, np.array([SCALE]), np.array([BASELINE_SIGMA**2 / min(variance, 1e4)]))


@dataclass(frozen=True, eq=False)
class Belief:
    """What a smoother starts from, and all that it hands on to the next."""

    prior: RigPrior
    model: Model
    noise: Noise
    mean: Array
    """Of a keyframe and the rig."""
    data: Array
    """The quadratic about that mean, which the data alone has given."""
    matches: Array
    """The sum of the matches' quadratics in the shared errors."""

    @staticmethod
    def cold(prior: RigPrior) -> "Belief":
        mean = np.concatenate([np.zeros(GYRO_BIAS), prior.mean[TURN_ON:], prior.mean])
        wander = np.zeros((6, NEWEST + 1))  # The biases start within a moment's walk of the turn-on ones.
        wander[:, BIASES], wander[:, KEYFRAME + TURN_ON : -1] = np.eye(6), -np.eye(6)
        data = wander.T @ (wander / (0.1 * prior.random_walk[:, None] ** 2))
        return Belief(prior, prior.claimed, Noise(), mean, data, np.zeros(LINK["matches"].shape))

    def after(self, seconds: float) -> "Belief":
        """With the biases having wandered for so long."""
        kept = np.exp(-seconds / BIAS_MEMORY_S)
        variances = self.prior.random_walk**2 * BIAS_MEMORY_S * (1 - kept**2) / 2
        return replace(
            self, data=_blurred(self.data, np.arange(GYRO_BIAS, KEYFRAME), 1 / (variances + 1e-18))
        )

    def levelled(self, deltas: Deltas) -> "Belief":
        """With the orientation guessed from the accelerometer, as if the rig did not accelerate."""
        mean = self.mean.copy()
        mean[ROTATION:VELOCITY] = log(level(deltas.velocity / deltas.duration - mean[ACCEL_BIAS:KEYFRAME]))
        return replace(self, mean=mean)


class Smoother:
    """Keyframes joined by links, their estimate, and the model and noise that fit them best."""

    def __init__(self, start_ns: int, belief: Belief, gravity: float, gauge: Array | None = None) -> None:
        """`gauge` has the first pose's six variances, of which the position's and the yaw's count."""
        self.prior, self.model, self.noise, self._gravity = belief.prior, belief.model, belief.noise, gravity
        quadratic, variances = belief.data.copy(), _START_SIGMAS**2
        variances[:VELOCITY] += 0.0 if gauge is None else gauge
        quadratic[:GYRO_BIAS, :GYRO_BIAS] += np.diag(1 / variances)
        self._past = Prior(belief.mean, quadratic, gravity * belief.data[ROTATION].any(), self.prior.mono)
        self._origin_ns = start_ns
        self._links, self._samples = np.zeros(0, LINK), np.zeros((0, 13))
        self._signals: list[Signal] = []
        self._past_matches = belief.matches
        self._outliers_ns: list[int] = []
        self.unknowns = belief.mean
        self.stamps_ns = [start_ns]
        """Of the keyframes, on the camera's clock."""
        self.solution: Solution
        self.models: Models

    @property
    def keyframes(self) -> Array:
        """(N, KEYFRAME), oldest first."""
        return self.unknowns[:-RIG].reshape(-1, KEYFRAME)

    @property
    def rig(self) -> Array:
        return self.unknowns[-RIG:]

    @property
    def excited(self) -> bool:
        """Whether the motion changes by more than its noise."""
        return bool(self._links["excited_change"].any())

    @property
    def mounting_sigma(self) -> float:
        """Under the present model alone."""
        return mounting_sigma(self.solution.covariance)

    @property
    def log_evidence(self) -> float:
        """Of the window's links, over all the models. It compares smoothers that hold the same links."""
        priors = self.models.log_prior + self.noise.log_prior + len(self._outliers_ns) * np.log(_OUTLIER_ODDS)
        return float(np.fmax(self.solution.log_evidence + priors + self.models.log_total, -np.inf))

    def extend(self, pair: Pair) -> float:
        """Add a keyframe and solve, under the model and the noise as they were.

        Returns the log evidence that it gives the other models that have states to give.
        """
        before = self.models.log_sound if len(self._links) else None
        revision = pair[0].revision
        self._slide(pair[0].interval.end_ns, revision)
        self._append(pair)
        if revision:
            self._revise(revision)
        self._take_stock()
        self.solve()
        return 0.0 if before is None else max(self.models.log_sound - before, 0.0)

    def fill(self, pairs: Sequence[Pair]) -> None:
        """Solve a new smoother for many intervals at once, however long they span."""
        for pair in pairs:
            self._append(pair)
        # The IMU alone drifts far. Residuals are linear in position and velocity, so zero will do.
        self.keyframes[:, :ROTATION] = self.keyframes[:, VELOCITY:GYRO_BIAS] = 0.0
        self._take_stock()
        self.solve()

    def _append(self, pair: Pair) -> None:
        """Add a keyframe where the IMU predicts it."""
        pose, imu = pair
        self._links = self._links.copy()
        self._links.resize(len(self._links) + 1, refcheck=False)  # `np.append` is slow on records.
        self._signals.append(imu.signal)
        self.stamps_ns.append(pose.interval.end_ns)
        link, deltas = self._links[-1], imu.deltas
        link["start"], link["seen"] = (pose.interval.start_ns - self._origin_ns) / NS_PER_S, pose.valid
        link["camera_position"], link["camera_rotation"] = pose.T_start_end[:3, 3], pose.T_start_end[:3, :3]
        link["match_covariance"], link["shared_jacobian"] = pose.match_covariance, pose.shared_jacobian
        link["matches"][:-1, :-1], link["matches"][-1, :-1] = pose.shared_information, pose.shared_gradient
        _set_deltas(link, deltas)
        _set_imu_noise(link, deltas.covariance, self.prior.random_walk)
        since = self._links[0]["start"] - signals.MAX_SHIFT_S
        self._samples = signals.appended(
            self._samples, link["start"] + imu.signal.times, imu.signal.corrected, since
        )
        self._reintegrate()
        end = predict(self.keyframes[-1], link, self._gravity)
        self.unknowns = np.concatenate([self.unknowns[:-RIG], end, self.rig])
        self._predicted = self.unknowns

    def solve(self) -> None:
        _set_pose_noise(self._links, self._samples, self.rig[TIME_SHIFT])
        on_rig = np.zeros((NEWEST + 1, NEWEST + 1))
        on_rig[KEYFRAME:-1, KEYFRAME:-1] = self.prior.information(self.model)
        on_rig[_SHARED] += self._on_lenses
        priors = self._past, Prior(np.concatenate([np.zeros(KEYFRAME), self.prior.mean]), on_rig)
        scales = np.array([*self.noise.scales, 1.0, self.noise.accel_walk])
        self.solution = solver.solve(
            self.unknowns, self._links, self._samples, *priors, scales, self._gravity
        )
        self.unknowns = self.solution.unknowns
        self.models = weigh(self.prior, self.model, self.unknowns[-NEWEST:], self.solution.covariance)

    def adapt(self) -> Self:
        """Take the model with the most evidence, and then the noise that its residuals show."""
        tried: dict[Model, float] = {}
        stride = np.zeros(solver.SENSORS)
        for _ in range(_MAX_ROUNDS if len(self._links) >= MIN_POSES else 0):
            if not np.isfinite(evidence := self.log_evidence):
                break
            # A far model is weighed only to first order, so among those solved for, their solves decide.
            tried[self.model] = evidence - self.models.log_total
            if (best := self.models.best) in tried:
                best = max(tried, key=tried.__getitem__)
            if best != self.model:
                self.model = best
            else:
                fitted = self.noise.fitted(self.solution, stride)
                stride = np.log(fitted.scales / self.noise.scales)
                if np.abs(stride).max() < np.log(_SETTLED):
                    break
                self.noise, tried = fitted, {}
            self._reintegrate()
            self.solve()
        return self

    def variant(self, noise: Noise, *, model: Model | None = None, outlier: int | None = None) -> "Smoother":
        """A copy, solved under another noise or model, or with that link's pose taken for an outlier."""
        other = copy(self)
        other._links, other._signals, other.stamps_ns = (
            self._links.copy(),
            [*self._signals],
            [*self.stamps_ns],
        )
        other.noise, other.model = noise, model or self.model
        if outlier is not None:
            other._links[outlier]["match_covariance"] *= _OUTLIER_SIZE**2
            other._outliers_ns = [*self._outliers_ns, self.stamps_ns[outlier]]
        other.solve()
        return other

    def outlier_log_odds(self) -> Array:
        """For each link, that its pose is an outlier."""
        residuals, spare = self.solution.residuals, np.eye(6) * (1 + 1e-9) - self.solution.leverages
        wider = np.eye(6) + (_OUTLIER_SIZE**2 - 1) * spare
        explained = (
            (_OUTLIER_SIZE**2 - 1) * residuals[:, None] @ np.linalg.solve(wider, residuals[:, :, None])
        )
        return np.log(_OUTLIER_ODDS) + (explained.ravel() - np.linalg.slogdet(wider)[1]) / 2

    def innovation(self) -> tuple[Array, Array]:
        """How far the newest pose is from what all else predicts, and the 6x6 covariance of that."""
        colour = np.linalg.inv(self._links[-1]["visual_whitener"]) * np.sqrt(self.noise.scales[solver.VISION])
        spread = colour @ np.linalg.inv(np.eye(6) * (1 + 1e-9) - self.solution.leverages[-1])
        return spread @ self.solution.residuals[-1], spread @ colour.T

    def imu_headroom(self) -> Array:
        """6x6: what that covariance would gain if the IMU were as noisy as it can be."""
        link, spare = self._links[-1], np.maximum(self.noise.ceiling - self.noise.scales, 0.0)
        turn, speed = spare[: solver.VISION] * link["imu_variance"] / 3 * link["duration"] ** 2
        return np.diag(np.repeat([speed * link["duration"] ** 2, turn], 3))

    def reject_newest(self) -> None:
        """Leave the newest interval to the IMU."""
        self._links[-1]["seen"], self.unknowns = False, self._predicted
        self._take_stock()
        self.solve()

    def belief(self, motion: Sequence[int] = ()) -> Belief:
        """What holds over a break in the data: the biases, the rig, the noise, and these of the motion."""
        newest, count = self.unknowns[-NEWEST:].copy(), len(self._links)
        quadratic = self.solution.marginal(count - 1, self._gravity, self.prior.mono).about(newest)
        lost = np.setdiff1d(np.arange(GYRO_BIAS), motion)
        data = _blurred(quadratic, lost, np.zeros(len(lost)))
        if self.prior.mono:  # The next poses may be in another unit.
            data = _without_scale(data, np.inf)
        data[lost] = data[:, lost] = newest[:ROTATION] = data[-1, -1] = 0.0
        noise = self.noise.retiring(self.solution, count, 0.0)
        return Belief(self.prior, self.model, noise, newest, data, self._matches(count))

    def camera_pose(self) -> Array:
        """In the world, at the newest keyframe's image."""
        exposure = signals.exposures(self.unknowns[-NEWEST - KEYFRAME :], self._links[-1:], self._samples)[-1]
        offset, R_world_camera = camera(self.keyframes[-1], self.rig, exposure)
        return transform(R_world_camera, self.keyframes[-1, :ROTATION] + offset)

    def moved(self, T_new_old: Array, gauge: Array) -> "Smoother":
        """One that goes on from the newest keyframe, whose position and yaw are known anew."""
        belief = self.belief(_MOTION)
        belief.mean[:ROTATION] = self.keyframes[-1, :ROTATION]
        mean, data = _in_world(T_new_old, belief.mean, belief.data)
        return Smoother(self.stamps_ns[-1], replace(belief, mean=mean, data=data), self._gravity, gauge)

    def anchor(self) -> None:
        """Move the world to the oldest keyframe, and turn it so that this keyframe has no twist."""
        oldest = self.keyframes[0]
        R_new_old = level(rotation(oldest)[2]) @ rotation(oldest).T
        T_new_old = transform(R_new_old, -R_new_old @ oldest[:ROTATION])
        origin, quadratic = _in_world(T_new_old, self._past.origin, self._past.quadratic)
        self._past = self._past._replace(origin=origin, quadratic=quadratic)
        self.unknowns = _in_world(T_new_old, self.unknowns, quadratic)[0]
        self.solve()

    def _take_stock(self) -> None:
        """What the samples and the matches say by themselves, which all models and noises share."""
        self.noise = self.noise.shown_by(self._links, self._samples)
        worse = max(self.noise.scales[solver.VISION], 1.0)  # Matches that mislead on poses do so on lenses.
        self._on_lenses = believed(self._matches(len(self._links)) / worse)

    def _revise(self, revision: Revision) -> None:
        count = min(len(revision.T_start_end), len(self._links) - 1)
        links, first = self._links[-1 - count : -1], len(revision.T_start_end) - count
        poses, links["match_covariance"] = revision.T_start_end[first:], revision.match_covariance[first:]
        links["shared_jacobian"], links["matches"] = (
            revision.shared_jacobian[first:],
            self._links["matches"][-1],
        )
        links["camera_position"], links["camera_rotation"] = poses[:, :3, 3], poses[:, :3, :3]
        self._past = self._past._replace(
            quadratic=_without_scale(self._past.quadratic, revision.unit_variance)
        )

    def _slide(self, newest_ns: int, revision: Revision | None) -> None:
        too_old = np.searchsorted(self.stamps_ns, newest_ns - round((SPAN_S + 0.01) * NS_PER_S))
        kept = min(len(revision.T_start_end), MAX_INTERVALS - 1) if revision else MAX_INTERVALS - 1
        count = min(max(int(too_old), len(self._links) - kept), len(self._links) - 1)
        if count > 0:
            self.noise = self.noise.retiring(self.solution, count, self._links["duration"][:count].sum())
            self._past, self._past_matches = (
                self.solution.marginal(count - 1, self._gravity, self.prior.mono),
                self._matches(count),
            )
            self._past.quadratic[-1, -1] = 0.0
            self.unknowns, self._links = self.unknowns[count * KEYFRAME :], self._links[count:]
            del self._signals[:count], self.stamps_ns[:count]
            self._outliers_ns = [stamp for stamp in self._outliers_ns if stamp >= self.stamps_ns[0]]

    def _matches(self, count: int) -> Array:
        """Of all poses up to the window's `count` oldest."""
        links = self._links[:count]
        return self._past_matches + links["matches"][links["seen"]].sum(axis=0)

    def _reintegrate(self) -> None:
        links, rig = self._links, self.rig
        biases = self.keyframes[: len(links), GYRO_BIAS:]
        stale = np.abs(biases[:, :3] - links["bias"][:, :3]).max(axis=1) > _STALE_GYRO_BIAS
        stale |= np.abs(rig[GAINS] - links["gain"]).max(axis=(1, 2)) > _STALE_GAIN
        correct = inverse_gain(rig)
        for k in np.flatnonzero(stale).tolist():
            link, signal = links[k], self._signals[k]
            true = replace(signal, corrected=(signal.corrected - biases[k]) @ correct.T)
            deltas = integrate(true, link["duration"], np.zeros(6))
            _set_deltas(link, replace(deltas, bias=biases[k], bias_jacobian=deltas.bias_jacobian @ correct))
            link["gain"] = rig[GAINS]


def _in_world(T_new_old: Array, unknowns: Array, quadratic: Array) -> tuple[Array, Array]:
    """Keyframes and a rig, and a quadratic in one of those and the rig, in another world."""
    unknowns, R_new_old, turn = unknowns.copy(), T_new_old[:3, :3].copy(), np.eye(NEWEST + 1)
    for block in unknowns[:-RIG].reshape(-1, KEYFRAME):
        block[:ROTATION] = R_new_old @ block[:ROTATION] + T_new_old[:3, 3]
        block[ROTATION:VELOCITY] = log(R_new_old @ rotation(block))
    turn[:3, :3] = turn[3:6, 3:6] = R_new_old
    return unknowns, turn @ quadratic @ turn.T


def _set_deltas(link: np.void, deltas: Deltas) -> None:
    link["duration"], link["bias"] = deltas.duration, deltas.bias
    link["delta_position"], link["delta_velocity"] = deltas.position, deltas.velocity
    link["delta_rotation"], link["bias_jacobian"] = deltas.rotation, deltas.bias_jacobian


@exported
def _set_imu_noise(link: Link, covariance: Matrix, random_walk: Vector) -> None:
    fill_whitener(link["inertial_whitener"], covariance)
    for i in range(6):
        link["inertial_whitener"][GYRO_BIAS + i, GYRO_BIAS + i] = 1 / (
            random_walk[i] * np.sqrt(link["duration"])
        )
        link["imu_variance"][i // 3] += covariance[3 + i, 3 + i] / link["duration"] ** 2


@exported
def _set_pose_noise(links: Links, samples: Matrix, shift: float) -> None:
    for k in range(len(links)):
        link, covariance = links[k], links[k]["match_covariance"].copy()
        if link["seen"]:
            start = link["start"] + shift
            guessed = signals.overhang_variance(samples, start, start + link["duration"])
            for i in range(6):
                covariance[i, i] += guessed[1 - i // 3]
            fill_whitener(link["visual_whitener"], covariance)

"""The sliding window. Keyframes that leave it live on in its prior."""

from collections.abc import Callable, Sequence

import numpy as np

from maci2_ros.base.numerics import NS_PER_S, Array, fill_whitener, kernel
from maci2_ros.estimator import solver
from maci2_ros.estimator.ageing import Ageing
from maci2_ros.estimator.factors import COLUMNS, LINK, predict, visual
from maci2_ros.estimator.layout import (
    ACCEL_BIAS,
    GYRO_BIAS,
    KEYFRAME,
    LAST_SHARED,
    RIG,
    ROTATION,
    VELOCITY,
    rotation,
)
from maci2_ros.estimator.priors import Belief
from maci2_ros.geometry.relative_pose import RelativePose
from maci2_ros.geometry.rotations import level, log
from maci2_ros.inertial.preintegration import Deltas, Preintegration, Signal, integrate

SPAN_S = 2.5
_MAX_LINKS = 30
_STALE_GYRO_BIAS = 0.02  # rad/s. Beyond it, first-order bias correction is no longer enough.


class Window:
    """Keyframes joined by links, and their current estimate.

    `random_walk` is each of the six biases' drift per √s.
    """

    def __init__(
        self, start_ns: int, belief: Belief, gravity: float, random_walk: Array, cold_start: Belief
    ) -> None:
        self._gravity, self._random_walk, self._age = gravity, random_walk, Ageing(cold_start, gravity)
        self._prior = solver.Prior(belief.mean, np.linalg.inv(belief.covariance), np.zeros(KEYFRAME + RIG))
        self._links = np.zeros(0, LINK)
        self.misfit = 0.0
        self._signals: list[Signal] = []
        self.stamps_ns = [start_ns]
        """Of the keyframes, on the camera's clock."""
        self.solution = solver.Solution(belief.mean, 0.0, belief.covariance)

    @property
    def keyframes(self) -> Array:
        """(N, KEYFRAME), oldest first."""
        return self.solution.unknowns[:-RIG].reshape(-1, KEYFRAME)

    @property
    def belief(self) -> Belief:
        """Of the newest keyframe and the rig."""
        return Belief(self.solution.unknowns[-KEYFRAME - RIG :], self.solution.covariance)

    def extend(
        self, pose: RelativePose, preintegration: Preintegration, admits: Callable[[float, float], bool]
    ) -> tuple[float, float]:
        """Add a keyframe and solve. Returns the pose's surprise and its slip.

        The surprise is the chi² that the pose adds. The slip is how far it puts the camera from
        where the IMU does, per second. The IMU bridges a pose that `admits` does not admit.
        """
        self._slide(pose.interval.end_ns)
        cost_before = self.solution.cost + self._learn_shared_errors([pose])
        guess, link = self.append(pose, preintegration), self._links[-1]
        miss = visual(self.keyframes[-2], self.keyframes[-1], guess[-RIG:], link)[:3, COLUMNS]
        self.solution = self.solve(guess)
        surprise, slip = self.solution.cost - cost_before, float(np.linalg.norm(miss) / link["duration"])
        if pose.valid and not admits(surprise, slip):
            link["visual_whitener"] = 0.0
            self.solution = self.solve(guess)
        return surprise, slip

    def fill(self, pairs: Sequence[tuple[RelativePose, Preintegration]], gyro_bias: Array) -> None:
        """Solve a new window over many intervals at once, however long they span. Sets `misfit`."""
        unknowns = self.solution.unknowns.copy()
        unknowns[GYRO_BIAS:ACCEL_BIAS] = gyro_bias
        self.solution = self.solution._replace(unknowns=unknowns)
        expected = self._learn_shared_errors([pose for pose, _ in pairs])
        for pose, preintegration in pairs:
            self.append(pose, preintegration)
        # The IMU alone drifts far. Residuals are linear in position and velocity, so zero will do.
        self.keyframes[:, :ROTATION] = self.keyframes[:, VELOCITY:GYRO_BIAS] = 0.0
        self.solution = self.solve(self.solution.unknowns)
        self.misfit = self.solution.cost - expected

    def append(self, pose: RelativePose, preintegration: Preintegration) -> Array:
        """Add a keyframe where the IMU predicts it, and return the unknowns, unsolved."""
        earlier, self._links = self._links, np.zeros(len(self._links) + 1, LINK)
        self._links[:-1] = earlier
        self._signals.append(preintegration.signal)
        self.stamps_ns.append(pose.interval.end_ns)
        link, keyframes = self._links[-1], self.keyframes
        if pose.valid:
            link["camera_position"] = pose.T_start_end[:3, 3]
            link["camera_rotation"] = pose.T_start_end[:3, :3]
            link["shared_jacobian"] = pose.shared_jacobian
            fill_whitener(link["visual_whitener"], np.array(pose.match_covariance, float, order="C"))
        self._set_deltas(-1, preintegration.deltas)
        biases = keyframes[:, GYRO_BIAS:]
        stale = np.abs(biases[:, :3] - self._links["bias"][:, :3]).max(axis=1) > _STALE_GYRO_BIAS
        for k in np.flatnonzero(stale).tolist():
            self._set_deltas(k, integrate(self._signals[k], self._links["duration"][k], biases[k].copy()))
        unknowns = self.solution.unknowns
        guess = np.concatenate(
            [unknowns[:-RIG], predict(keyframes[-1], link, self._gravity), unknowns[-RIG:]]
        )
        self.solution = self.solution._replace(unknowns=guess)
        return guess

    def solve(self, guess: Array) -> solver.Solution:
        return solver.solve(guess, self._links, self._prior, self._gravity)

    def anchor(self) -> None:
        """Move the world to the oldest keyframe, and turn it so that this keyframe has no twist."""
        oldest = self.keyframes[0]
        R_new_old = level(rotation(oldest)[2]) @ rotation(oldest).T
        unknowns, origin = self.solution.unknowns.copy(), self._prior.origin.copy()
        for block in (*unknowns[:-RIG].reshape(-1, KEYFRAME), origin):
            block[:ROTATION] = R_new_old @ (block[:ROTATION] - oldest[:ROTATION])
            block[ROTATION:VELOCITY] = log(R_new_old @ rotation(block))
        turn = np.eye(KEYFRAME + RIG)
        turn[:3, :3] = turn[3:6, 3:6] = R_new_old
        information, gradient = turn @ self._prior.information @ turn.T, turn @ self._prior.gradient
        self._prior = solver.Prior(origin, information, gradient)
        self.solution = solver.Solution(
            unknowns, self.solution.cost, turn @ self.solution.covariance @ turn.T
        )

    def _learn_shared_errors(self, poses: Sequence[RelativePose]) -> float:
        """Put what the matches say of the shared errors in the prior. Returns the cost that adds."""
        shared, (origin, information, gradient) = LAST_SHARED, self._prior
        information, gradient = information.copy(), gradient.copy()
        added = np.sum([pose.shared_information for pose in poses], axis=0)
        pull_at_origin = added @ origin[shared] + np.sum([pose.shared_gradient for pose in poses], axis=0)
        information[shared, shared] += added
        gradient[shared] += pull_at_origin
        self._prior = solver.Prior(origin, information, gradient)
        offset = self.solution.unknowns[shared] - origin[shared]
        pull = added @ offset + pull_at_origin
        stiffness = np.linalg.inv(self.solution.covariance[shared, shared]) + added
        return float(offset @ (pull + pull_at_origin) - pull @ np.linalg.solve(stiffness, pull))

    def _slide(self, newest_ns: int) -> None:
        while len(self._links) > 1 and (
            len(self._links) >= _MAX_LINKS or newest_ns - self.stamps_ns[0] > (SPAN_S + 0.01) * NS_PER_S
        ):
            unknowns, cost, covariance = self.solution
            marginalized, shed = solver.marginalize_oldest(unknowns, self._links, self._prior, self._gravity)
            self._prior = self._age(marginalized)
            self.solution = solver.Solution(unknowns[KEYFRAME:], cost - shed, covariance)
            self._links = self._links[1:]
            del self._signals[0], self.stamps_ns[0]

    def _set_deltas(self, k: int, deltas: Deltas) -> None:
        link, signal = self._links[k], self._signals[k]
        link["duration"], link["bias"] = deltas.duration, deltas.bias
        link["delta_position"], link["delta_velocity"] = deltas.position, deltas.velocity
        link["delta_rotation"], link["bias_jacobian"] = deltas.rotation, deltas.bias_jacobian
        _fill_inertial_whitener(
            link["inertial_whitener"], deltas.covariance, self._random_walk, deltas.duration
        )
        link["rates"] = signal.rates_at_ends(deltas.duration) - deltas.bias[:3]


@kernel
def _fill_inertial_whitener(whitener: Array, covariance: Array, random_walk: Array, duration: float) -> None:
    fill_whitener(whitener, covariance)
    for i in range(6):
        whitener[GYRO_BIAS + i, GYRO_BIAS + i] = 1 / (random_walk[i] * np.sqrt(duration))

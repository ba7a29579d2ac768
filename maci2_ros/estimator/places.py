"""Takes back the drift of dead reckoning, when the frontend finds a keyframe from before it lost sight."""

import numpy as np

from maci2_ros.base.numerics import Array
from maci2_ros.estimator.history import INTERVALS
from maci2_ros.estimator.monitor import TAIL
from maci2_ros.estimator.smoother.factors import baseline_scale
from maci2_ros.estimator.smoother.fixed_lag import Smoother
from maci2_ros.estimator.smoother.layout import GYRO_GAIN, KEYFRAME, SHARED, VELOCITY
from maci2_ros.geometry.relative_pose import RelativePose
from maci2_ros.geometry.rotations import exp, log, transform


class Places:
    """The camera's pose in the world at the last keyframes that were seen, and its 6x6 covariance."""

    def __init__(self) -> None:
        self._places: dict[int, tuple[Array, Array]] = {}

    def add(self, smoother: Smoother) -> None:
        self._places[smoother.stamps_ns[-1]] = _place(smoother)
        if len(self._places) > INTERVALS:
            del self._places[next(iter(self._places))]

    def relocated(self, smoother: Smoother, bridge: RelativePose) -> Smoother:
        """One that goes on from where the bridge leads, if the IMU allows that and knows less of it."""
        if not (then := self._places.get(bridge.interval.start_ns)):
            return smoother
        (T_start, start_covariance), (T_reckoned, reckoned_covariance) = then, _place(smoother)
        T_bridge, covariance = _corrected(bridge, smoother)
        T_seen = T_start @ T_bridge
        to_world, swing = np.kron(np.eye(2), T_seen[:3, :3]), np.eye(6)
        swing[:3, 3:] = np.cross(np.eye(3), (T_seen - T_start)[:3, 3]).T
        covariance = swing @ start_covariance @ swing.T + to_world @ covariance @ to_world.T
        drift = np.append((T_seen - T_reckoned)[:3, 3], log(T_seen[:3, :3] @ T_reckoned[:3, :3].T))
        allowed = drift @ np.linalg.solve(covariance + reckoned_covariance, drift) < TAIL
        if not (allowed and covariance[:3, :3].trace() < reckoned_covariance[:3, :3].trace()):
            return smoother
        yaw = exp(drift[3:] * (0.0, 0.0, 1.0))  # Gravity has kept the tilt.
        return smoother.moved(transform(yaw, T_seen[:3, 3] - yaw @ T_reckoned[:3, 3]), covariance.diagonal())


def _place(smoother: Smoother) -> tuple[Array, Array]:
    return smoother.camera_pose(), smoother.solution.covariance[:VELOCITY, :VELOCITY].copy()


def _corrected(bridge: RelativePose, smoother: Smoother) -> tuple[Array, Array]:
    """The bridge under the estimated shared errors, and its covariance under what is not known of them."""
    shared = slice(KEYFRAME + SHARED, KEYFRAME + GYRO_GAIN)
    error = bridge.shared_jacobian[:, 1:] @ smoother.rig[SHARED + 1 : GYRO_GAIN]
    T = bridge.T_start_end @ transform(exp(error[3:]), error[:3])
    T[:3, 3] *= baseline_scale(smoother.rig)
    unknown = bridge.shared_jacobian @ smoother.solution.covariance[shared, shared] @ bridge.shared_jacobian.T
    return T, smoother.noise.scales[-1] * bridge.match_covariance + unknown

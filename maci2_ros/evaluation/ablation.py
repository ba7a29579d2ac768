"""The paper's ablation: the same smoother with identity covariances on one side or both.

An identity covariance says nothing of the real error, so noise is not estimated, no pose is rejected and
no prior is doubted. The identity is scaled to a typical error: with sigmas of a metre and a radian, the
bias priors would outweigh all data.
"""

from dataclasses import replace

import numpy as np

from maci2_ros.configuration.settings import Settings
from maci2_ros.estimator import status
from maci2_ros.estimator.priors import rig_prior
from maci2_ros.estimator.smoother.fixed_lag import MIN_POSES, Belief, Smoother
from maci2_ros.estimator.state import state_of
from maci2_ros.estimator.status import Update
from maci2_ros.estimator.supervisor import Supervisor
from maci2_ros.geometry.relative_pose import RelativePose
from maci2_ros.geometry.rig import Rig
from maci2_ros.inertial.learned_imu import load_imu_model
from maci2_ros.inertial.preintegration import Preintegration

_SIGMA = 2e-3  # Metres, radians and m/s alike.


class Unsupervised(Supervisor):
    """`sides` is vision, imu or both; or neither, which only switches the supervision off."""

    def __init__(self, sides: str, rig: Rig, settings: Settings) -> None:
        super().__init__(rig, settings)
        learned = load_imu_model(settings.imu_model)
        self._sides, self._cold = (
            sides,
            Belief.cold(rig_prior(rig, settings, learned.bias_sigma if learned else None)),
        )
        self._smoother: Smoother | None = None

    def step(self, pose: RelativePose, imu: Preintegration) -> Update:
        if self._sides in ("vision", "both"):
            pose = RelativePose(pose.interval, pose.T_start_end, _SIGMA**2 * np.eye(6), lost=pose.lost)
        if self._sides in ("imu", "both"):
            imu = replace(imu, deltas=replace(imu.deltas, covariance=_SIGMA**2 * np.eye(9)))
        if not self._smoother or self._smoother.stamps_ns[-1] != pose.interval.start_ns:
            self._smoother = Smoother(pose.interval.start_ns, self._cold.levelled(imu.deltas), self._gravity)
        self._smoother.extend((pose, imu))
        state = state_of([self._smoother], imu.signal, self._rig, 1, self._gravity)
        if len(state.keyframe_stamps_ns) <= MIN_POSES:
            return Update(state.stamp_ns, None, *status.COLLECTING)
        return Update(state.stamp_ns, state)

"""The paper's ablation: the same solve with identity covariances on one side or both.

An identity covariance says nothing of the real error, so acceptance has nothing to go by and is
switched off. The identity is scaled to a typical error: with sigmas of a metre and a radian, the
bias priors would outweigh all data.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from maci2_ros.base.numerics import Array
from maci2_ros.estimator.acceptance import Evidence, Limits
from maci2_ros.estimator.initializer import Initializer
from maci2_ros.estimator.state import State
from maci2_ros.estimator.window import Window
from maci2_ros.geometry.relative_pose import RelativePose
from maci2_ros.inertial.preintegration import Deltas, Preintegration

_SIGMA = 2e-3  # Metres, radians and m/s alike.


class _IdentityWindow(Window):
    def __init__(self, sides: str, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._vision, self._imu = sides in ("vision", "both"), sides in ("imu", "both")

    def append(self, pose: RelativePose, preintegration: Preintegration) -> Array:
        if self._vision:
            pose = RelativePose(pose.interval, pose.T_start_end, _SIGMA**2 * np.eye(6), lost=pose.lost)
        return super().append(pose, preintegration)

    def _set_deltas(self, k: int, deltas: Deltas) -> None:
        super()._set_deltas(k, replace(deltas, covariance=_SIGMA**2 * np.eye(9)) if self._imu else deltas)


class _NoDoubt(Evidence):
    def admits(self, surprise: float, slip: float) -> bool:
        return True

    def objection(self, state: State, limits: Limits) -> str:
        return "collecting keyframes" if self.young else ""


class AblatedInitializer(Initializer):
    """`sides` is vision, imu or both; or neither, which only switches acceptance off."""

    def __init__(self, sides: str, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.make_window, self.make_evidence = partial(_IdentityWindow, sides), _NoDoubt
        self.wrong_scale = lambda *_: None

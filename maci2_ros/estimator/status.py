"""What the initializer says at each keyframe, and the sentences for its own reasons."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from maci2_ros.base.reasons import Reason
from maci2_ros.estimator.state import State


class Cause(NamedTuple):
    reason: Reason
    sentence: str
    """The cause and the cure, for people."""


@dataclass(frozen=True, eq=False)
class Update:
    """The outcome at one keyframe: an accepted state, or why there is none."""

    stamp_ns: int
    state: State | None
    reason: Reason = Reason.NONE
    waiting_for: str = ""
    """The reason as a sentence, with the cure."""
    notice: str = ""
    """Something that the user should be told, once."""
    advice: str = ""
    """While the calibration is being found: how well it is known, and what motion would improve it."""
    nis: float = np.nan
    """The normalized innovation squared of this keyframe's pose. About 6 is expected."""


_DISAGREE = (
    "vision and the IMU disagree: something large may be moving in view, or the calibration, "
    "the clocks or the IMU's axes do not fit this rig"
)
DISAGREEMENT = Cause(Reason.DISAGREEMENT, _DISAGREE)
HOLDING_OFF = Cause(Reason.DISAGREEMENT, f"checking for longer, because just now {_DISAGREE}")
COLLECTING = Cause(Reason.COLLECTING, "collecting keyframes to check vision against the IMU")


def calibrating(coaching: str) -> Cause:
    return Cause(Reason.CALIBRATING, f"calibrating: {coaching}")


def velocity_uncertain(sigma: float, limit: float) -> Cause:
    return Cause(
        Reason.VELOCITY_UNCERTAIN,
        f"velocity is known to {sigma:.3f} m/s and must be to {limit:.3g}: point the cameras at something "
        "near, lit and textured",
    )


def speed_unseen(sigma: float, limit: float) -> Cause:
    return Cause(
        Reason.SPEED_UNSEEN,
        f"velocity is known to {sigma:.3f} m/s and must be to {limit:.3g}, since one camera sees its "
        "speed only when that changes: speed up, slow down or stop",
    )


def gravity_uncertain(sigma_deg: float, limit: float) -> Cause:
    return Cause(
        Reason.GRAVITY_UNCERTAIN,
        f"gravity is known to {sigma_deg:.2f} deg and must be to {limit:g}: tilt the rig by 30 deg or so, "
        "about two axes, to tell accelerometer bias from gravity",
    )

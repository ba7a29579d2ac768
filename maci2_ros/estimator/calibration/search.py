"""Models too far from the present one for a change of prior to reach: another mounting, or other axes.

Each gets a smoother of its own over the shared history, and the evidence decides.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from maci2_ros.base.numerics import Array
from maci2_ros.estimator.calibration.first_guess import AXES, Guess, beats, guess_axes, guess_mounting
from maci2_ros.estimator.history import Pair, reread
from maci2_ros.estimator.models import IN_PLAY
from maci2_ros.estimator.monitor import fits, scene_moves
from maci2_ros.estimator.priors import ANY, Part, RigPrior
from maci2_ros.estimator.rivals import contest
from maci2_ros.estimator.smoother.fixed_lag import Belief, Smoother
from maci2_ros.estimator.smoother.layout import KEYFRAME, ROTATION, TIME_SHIFT, rotation
from maci2_ros.geometry.rotations import log
from maci2_ros.inertial.imu_model import ImuModel

# A smoother finds its own way to a mounting and a time shift that are this near.
_NEAR_ANGLE, _NEAR_SHIFT = np.radians(10.0), 0.03
_FOUND_SIGMA = np.radians(3.0)


@dataclass(frozen=True, eq=False)
class Hypothesis:
    smoother: Smoother
    axes: Array | None = None
    """6x6, if it holds that the IMU's axes are wrong: the change that makes them right."""

    @property
    def log_evidence(self) -> float:
        """Wrong axes are as rare as any other fault of the IMU, and these are one way of many."""
        chance = self.smoother.prior.chances[Part.GYRO_GAIN, ANY] / len(AXES)
        return self.smoother.log_evidence + (0.0 if self.axes is None else np.log(chance))


def _guess_of(rig: Array) -> Guess:
    return Guess(rotation(rig), float(rig[TIME_SHIFT]))


def _near(a: Guess, b: Guess) -> bool:
    angle = np.linalg.norm(log(a.R_imu_cam @ b.R_imu_cam.T))
    return bool(angle < _NEAR_ANGLE and abs(a.shift - b.shift) < _NEAR_SHIFT)


def search(
    pairs: Sequence[Pair], prior: RigPrior, held: Array | None, raw: ImuModel, gravity: float, renew: bool
) -> Hypothesis | None:
    """The hypothesis that fits the intervals clearly best, if it is not the rig that is `held` so far.

    With `renew` that rig will do too, fitted afresh.
    """

    def fitted(start: Guess, axes: Array | None = None) -> Hypothesis:
        belief, read = Belief.cold(prior), pairs if axes is None else [reread(p, raw, axes) for p in pairs]
        if not _near(start, given):
            mounting = belief.model[0] if _near(replace(start, shift=given.shift), given) else ANY
            belief = replace(belief, model=(mounting, mounting, ANY, *belief.model[Part.BASELINE :]))
        belief.mean[KEYFRAME + ROTATION : KEYFRAME + TIME_SHIFT + 1] = *log(start.R_imu_cam), start.shift
        smoother = Smoother(read[0][0].interval.start_ns, belief.levelled(read[0][1].deltas), gravity)
        smoother.fill(read)
        return Hypothesis(contest(smoother.adapt())[0], axes)

    given, present = _guess_of(prior.mean), None if held is None else _guess_of(held)
    guess, rivals = guess_mounting(pairs), []
    if guess and not (present and (_near(guess, present) or not beats(pairs, guess, present))):
        rivals.append(fitted(guess))
    timed = replace(given, shift=(guess or present or given).shift)
    if prior.mounted and (axes := guess_axes(pairs, timed)) is not None:
        rivals.append(fitted(timed, axes))
    if not (rivals or renew):
        return None
    if present:
        rivals.append(fitted(present))
    best, *others = sorted(rivals, key=lambda rival: -rival.log_evidence)
    found = _guess_of(best.smoother.rig)

    def is_best(axes: Array | None, mounting: Guess) -> bool:
        return axes is best.axes and _near(found, mounting)

    contested = any(
        (other.log_evidence > best.log_evidence + np.log(IN_PLAY))
        and not is_best(other.axes, _guess_of(other.smoother.rig))
        for other in others
    )
    determined = best.smoother.mounting_sigma < _FOUND_SIGMA if best.axes is None else best.smoother.excited
    new = renew or not (present and is_best(None, present))
    named = best.smoother.model[Part.BASELINE] == ANY  # It gives no states, but says why.
    sound = fits(best.smoother) and (named or best.smoother.models.fault < IN_PLAY)
    return best if new and determined and not contested and sound and not scene_moves(best.smoother) else None

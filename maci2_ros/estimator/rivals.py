"""Other accounts of a window's misfit, which a change of the rig's prior cannot reach.

A smoother takes its model and its noise by turns, so whichever comes first absorbs a misfit, and hides it
from the other. Each rival starts from another account, and the evidence decides.
"""

from collections.abc import Iterator

import numpy as np

from maci2_ros.base.numerics import Array
from maci2_ros.estimator.models import IN_PLAY, shares
from maci2_ros.estimator.smoother.fixed_lag import MIN_POSES, Smoother
from maci2_ros.estimator.smoother.layout import NEWEST, difference

_RAISED = 4.0  # A variance that is this far above the expected one may be hiding something.
_FEW_POSES = 6  # Among more, the gate and the robust loss find an outlier.


def contest(smoother: Smoother) -> list[Smoother]:
    """It and those of its rivals that are in play, the best first."""
    ranked = sorted([smoother, *_rivals(smoother)], key=lambda each: -each.log_evidence)
    return [each for each in ranked if not each.log_evidence < ranked[0].log_evidence + np.log(IN_PLAY)]


def _rivals(smoother: Smoother) -> Iterator[Smoother]:
    noise, solution = smoother.noise, smoother.solution
    if len(solution.squares) < MIN_POSES or not np.isfinite(smoother.log_evidence):
        return
    quiet = noise.at(np.minimum(noise.scales, noise.expected))
    raised = (noise.scales > _RAISED * quiet.scales).any()
    hushed = smoother.variant(quiet) if raised else smoother
    deficit = smoother.log_evidence - hushed.log_evidence
    if raised and hushed.models.fault > 1 - IN_PLAY:
        yield hushed
    # A change of prior weighs a far model only to first order. Its own solve shows whether to go on.
    if raised and deficit < hushed.models.log_total / 3 and hushed.models.best != smoother.model:
        rival = smoother.variant(quiet, model=hushed.models.best)
        if rival.log_evidence > smoother.log_evidence + 2 * np.log(IN_PLAY):
            yield rival.adapt()
    if len(solution.squares) <= _FEW_POSES:
        log_odds = hushed.outlier_log_odds()
        if log_odds.max() > deficit + np.log(IN_PLAY):
            yield smoother.variant(quiet, outlier=int(log_odds.argmax())).adapt()


def mixture_covariance(smoothers: list[Smoother]) -> Array:
    """The expected square of the first's error, in its newest keyframe and the rig."""
    if len(smoothers) == 1:
        return smoothers[0].models.mixture_covariance()
    evidence, total = np.array([each.log_evidence for each in smoothers]), np.zeros((NEWEST, NEWEST))
    for share, each in zip(shares(np.exp(evidence - evidence.max())), smoothers, strict=True):
        apart = difference(each.unknowns[-NEWEST:], smoothers[0].unknowns[-NEWEST:])
        total += share * (each.models.mixture_covariance() + np.outer(apart, apart))
    return total

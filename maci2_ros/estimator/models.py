"""Weighs the models, which are the same smoother under other widths of the rig's prior.

They share all their data, so none needs a solve of its own: one model's posterior gives every other's,
and its evidence, by a change of prior (Savage and Dickey).
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import combinations

import numpy as np

from maci2_ros.base.numerics import Array, IndexRows, Matrices, Matrix, Vector, cholesky, cholesky_solve, put
from maci2_ros.compiled.kernels import exported, kernel
from maci2_ros.estimator.priors import ANY, EDGES, Model, Part, RigPrior
from maci2_ros.estimator.smoother.layout import KEYFRAME, NEWEST, RIG, difference

IN_PLAY = 0.025
"""The probability below which a model has lost."""


@dataclass(frozen=True, eq=False)
class Models:
    """The model that was solved for, first, and those that differ from it in one or two parts."""

    prior: RigPrior
    widths: Array
    """(N, parts)."""
    log_odds: Array
    """(N,): against the first."""
    log_prior: float
    """Of the first, with its Gaussian's normalization."""
    offset: Array
    """(RIG,): the first's estimate less the prior's mean."""
    covariance: Array
    """The first's, of the newest keyframe and the rig."""

    @cached_property
    def log_total(self) -> float:
        """The evidence of all the models over the first's."""
        return float(np.logaddexp.reduce(self.log_odds))

    @cached_property
    def probabilities(self) -> Array:
        return np.exp(self.log_odds - self.log_total)

    @cached_property
    def _any_imu(self) -> Array:
        return (self.widths[:, Part.GYRO_GAIN :] == ANY).any(axis=1)

    @cached_property
    def _faulty(self) -> Array:
        """A gain, bias or baseline of any size means wrong units, axes or files, and gives no states."""
        return self._any_imu | (self.widths[:, Part.BASELINE] == ANY)

    @property
    def log_sound(self) -> float:
        """The evidence of the models that have states to give, over the first's."""
        return float(np.logaddexp.reduce(self.log_odds[~self._faulty], initial=-np.inf))

    @property
    def fault(self) -> float:
        """The probability of a model that gives no states."""
        return float(self.probabilities @ self._faulty)

    @property
    def best(self) -> Model:
        """An IMU's errors of any size would fit anything, so they are never solved for."""
        return tuple(self.widths[np.where(self._any_imu, -np.inf, self.log_odds).argmax()].tolist())

    def probability(self, part: Part, width: int = 1) -> float:
        """The probability that this part has at least this width."""
        return float(self.probabilities @ (self.widths[:, part] >= width))

    def mixture_covariance(self) -> Array:
        """The expected square of the first's error, over the models that are in play."""
        weights = shares(self.probabilities)
        return _mixture(self.covariance, self.offset, self.prior.informations, self.widths, weights)


def shares(probabilities: Array) -> Array:
    """Of each model in a published covariance.

    Evidence is no better than the noise model, and a wrong state costs more than a wide sigma. So a model
    counts by the root of its probability.
    """
    weights = np.sqrt(np.maximum(probabilities - IN_PLAY * probabilities.max(), 0.0))
    return weights / weights.sum()


def weigh(prior: RigPrior, model: Model, newest: Array, covariance: Array) -> Models:
    """`newest` and `covariance` are the posterior of the newest keyframe and the rig under `model`."""
    widths, priors = _neighbours(prior, model)
    offset = difference(newest[KEYFRAME:], prior.mean)
    log_odds = priors - priors[0] + _likelihoods(covariance, offset, prior.informations, widths)
    return Models(prior, widths, np.fmax(log_odds, -np.inf), priors[0], offset, covariance)


@lru_cache(maxsize=32)
def _neighbours(prior: RigPrior, model: Model) -> tuple[Array, Array]:
    """The widths of this model and of those near it, and their log priors."""
    changes = [(part, width) for part, width in np.argwhere(prior.chances).tolist() if width != model[part]]
    # One fault may be taken for another, so it must be possible to exchange them in one move. The IMU's
    # parts depend on each other. Any other two faults are found one after the other.
    pairs = [
        (a, b)
        for a, b in combinations(changes, 2)
        if a[0] != b[0]
        and any(width < model[part] or (part >= Part.GYRO_GAIN and width == 1) for part, width in (a, b))
    ]
    picks = [{}, *(dict([change]) for change in changes), *map(dict, pairs)]
    widths = np.array([[pick.get(part, width) for part, width in enumerate(model)] for pick in picks])
    return widths, prior.log_weights(widths)


@kernel
def _change(
    covariance: Array, offset: Array, informations: Array, widths: Array, m: int
) -> tuple[Array, ...]:
    """For the unknowns in which model `m` differs: their places, the Cholesky factors of their covariance
    and of `S + S @ change @ S`, and `S @ change @ offset`, where S is that covariance."""
    places, parts, size = np.empty(RIG, np.int64), np.empty(RIG, np.int64), 0
    for part in range(len(EDGES) - 1):
        for place in range(EDGES[part], EDGES[part + 1] if widths[m, part] != widths[0, part] else 0):
            places[size], parts[size], size = place, part, size + 1
    own, change, own_offset = np.empty((size, size)), np.empty((size, size)), np.empty(size)
    for i in range(size):
        new, old = informations[widths[m, parts[i]], places[i]], informations[widths[0, parts[i]], places[i]]
        own_offset[i] = offset[places[i]]
        for j in range(size):
            own[i, j] = covariance[KEYFRAME + places[i], KEYFRAME + places[j]]
            change[i, j] = new[places[j]] - old[places[j]]
    gradient = change @ own_offset
    moved, changed = own @ gradient, own @ change @ own + own
    cholesky(own)
    cholesky(changed)
    return places[:size] + KEYFRAME, own, changed, moved, gradient * own_offset


@exported
def _likelihoods(covariance: Matrix, offset: Vector, informations: Matrices, widths: IndexRows) -> Array:
    """Each model's log evidence less the first's, but for the priors' normalizations."""
    logs = np.zeros(len(widths))
    for m in range(1, len(widths)):
        _, own, changed, moved, costs = _change(covariance, offset, informations, widths, m)
        solved = moved.copy()
        cholesky_solve(changed, solved)
        for i in range(len(moved)):
            logs[m] += np.log(own[i, i] / changed[i, i]) + (moved[i] * solved[i] - costs[i]) / 2
    return logs


@exported
def _mixture(
    covariance: Matrix, offset: Vector, informations: Matrices, widths: IndexRows, weights: Vector
) -> Array:
    total = covariance.copy()
    for m in range(1, len(widths)):
        if weights[m] > 0:
            places, own, changed, moved, _ = _change(covariance, offset, informations, widths, m)
            crossed = np.empty((NEWEST, len(places)))
            for i in range(NEWEST):
                for j in range(len(places)):
                    crossed[i, j] = covariance[i, places[j]]
            before, after = crossed.copy(), crossed.copy()
            for i in range(NEWEST):
                cholesky_solve(own, before[i])
                cholesky_solve(changed, after[i])
            shift, share = after @ moved, weights[m]
            put(total, 0, 0, after @ crossed.T, share)
            put(total, 0, 0, before @ crossed.T, -share)
            for i in range(NEWEST):
                for j in range(NEWEST):
                    total[i, j] += share * shift[i] * shift[j]
    return total

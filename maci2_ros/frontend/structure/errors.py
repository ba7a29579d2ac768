"""How wrong a fit's poses may be, by its matches' noise and by the lens's calibration."""

from typing import NamedTuple

import numpy as np

from maci2_ros.base.numerics import Array
from maci2_ros.frontend.covariance.shared_errors import LENS_ERRORS
from maci2_ros.frontend.pose.two_frame import UNMODELLED_SHARE
from maci2_ros.frontend.structure.adjustment import lens_products, reduced
from maci2_ros.frontend.structure.fit import Fit
from maci2_ros.geometry.relative_pose import SHARED_ERRORS

LASTING = 3.0
"""Widens the variance due to the ranges: their errors last for several intervals, which the smoother
takes as independent."""
UNIT_DRIFT = 0.003
"""By how much the unit of length wanders in an interval."""
_SLANT_SIGMA = 0.15  # Of the inverse range's relative change over a radian of the view.
LENS = slice(1, 1 + LENS_ERRORS)


class Errors(NamedTuple):
    """As `RelativePose` has them, in the fit's unit, whatever that is."""

    covariances: Array
    """(N, 6, 6)."""
    jacobians: Array
    """(N, 6, SHARED_ERRORS)."""
    information: Array
    """(SHARED_ERRORS, SHARED_ERRORS): each interval's even share of the window's."""
    gradient: Array
    """(SHARED_ERRORS,), likewise."""


def errors_of(fit: Fit) -> Errors:
    """Each pose's marginal covariance, with the unit of length held, and its Jacobian by the lens."""
    size, normal, points = len(fit.poses), fit.normal(), fit.points
    # The prior's spread is itself a guess, so it must not vouch for a translation against a turn.
    variances = 1 / (points["seen"] + points["prior"] / 4 + points["past_information"])
    unit = np.pad(fit.poses[:, :3, 3], ((0, 0), (0, 3))).ravel()
    held = np.outer(unit, unit) / ((UNIT_DRIFT * (unit @ unit)) ** 2 + 1e-12)
    joint = np.linalg.inv(reduced(normal.own, normal.coupling, variances) + held)
    alone = np.linalg.inv(normal.own + np.eye(6))
    values, axes = np.linalg.eigh(
        joint.reshape(size, 6, size, 6)[np.arange(size), :, np.arange(size)] - alone
    )
    lasting = (axes * np.maximum(values, 0.0)[:, None]) @ axes.transpose(0, 2, 1)

    # Each point's prior biases it towards one range. In a slanted scene those biases add up.
    places = np.empty((len(points), 2))
    places[fit.matches["point"]] = fit.matches["start"]
    biases = (points["variance"] * points["prior"] * points["typical"] * _SLANT_SIGMA)[:, None] * places
    slanted = (joint @ normal.coupling.T @ biases).reshape(size, 6, 2)
    lasting += slanted @ slanted.transpose(0, 2, 1)

    by_poses, by_ranges, own = lens_products(fit.matches, points, fit.poses, fit.noise)
    taken = variances[:, None] * by_ranges
    by_poses -= normal.coupling.T @ taken
    gain = joint @ by_poses
    jacobians, information = np.zeros((size, 6, SHARED_ERRORS)), np.zeros((SHARED_ERRORS, SHARED_ERRORS))
    gradient = np.zeros(SHARED_ERRORS)
    jacobians[:, :, LENS] = gain.reshape(size, 6, -1)
    information[LENS, LENS] = own[:-1] - by_ranges.T @ taken - by_poses.T @ gain
    gradient[LENS] = own[-1] - normal.gradient.ravel() @ gain
    unmodelled = UNMODELLED_SHARE**2 * jacobians @ jacobians.transpose(0, 2, 1)
    return Errors(alone + LASTING * lasting + unmodelled, jacobians, information / size, gradient / size)

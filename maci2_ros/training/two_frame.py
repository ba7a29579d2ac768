"""The two-frame solve in torch, on a batch of intervals, and what it makes of a matcher's outputs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from maci2_ros.base.numerics import Array
from maci2_ros.frontend.pose.two_frame import CAUCHY_CHI2, MAX_WIDENING, MEDIAN_CHI2
from maci2_ros.training.tracks import Tracks

_ITERATIONS = 5
_FREEDOM = 3  # Of a track: six pixel coordinates, less its range and two that only the calibration moves.


@dataclass(frozen=True, eq=False)
class Intervals:
    """`Tracks` of B intervals, padded to N each."""

    matches: Tensor
    residuals: Tensor
    jacobians: Tensor
    allowances: Tensor
    present: Tensor
    """(B, N): 1, or 0 for padding."""

    @staticmethod
    def of(intervals: Sequence[Tracks], device: str = "cpu") -> "Intervals":
        most = max(len(tracks.matches) for tracks in intervals)

        def padded(column: Array) -> Array:
            return np.pad(column, [(0, most - len(column))] + [(0, 0)] * (column.ndim - 1))

        rows = ((*vars(tracks).values(), np.ones(len(tracks.matches), np.float32)) for tracks in intervals)
        columns = (np.stack([padded(part) for part in column]) for column in zip(*rows, strict=True))
        return Intervals(*(torch.from_numpy(column).to(device) for column in columns))

    def tracks(self, which: Tensor) -> "Intervals":
        """Those of these intervals, without padding, as if they were of one."""
        present = self.present[which] > 0
        return Intervals(*(column[which][present][None] for column in vars(self).values()))


def _whitened(batch: Intervals, shifts: Tensor, covariance: Tensor) -> tuple[Tensor, Tensor]:
    """Each track's (6, 7) rows in sigmas, by the pose and then the residual, with its range eliminated.

    Also the log of its residual's volume.
    """
    spread = covariance + batch.allowances
    first = spread[..., 0, 0, None].sqrt()
    coupling = spread[..., 0, 1, None] / first
    second = (spread[..., 1, 1, None] - coupling**2).clamp(min=1e-6).sqrt()
    upper, lower = torch.cat([batch.jacobians, (batch.residuals - shifts)[..., None]], -1).unbind(-2)
    upper = upper / first
    rows = torch.cat([upper, (lower - coupling * upper) / second], 2)
    by_range, rows = rows[..., :1], rows[..., 1:]
    strength = by_range.square().sum(2, keepdim=True) + 1e-6
    rows = rows - by_range * ((by_range * rows).sum(2, keepdim=True) / strength)
    return rows, (first * second).log().sum((2, 3)) + strength.log()[..., 0, 0] / 2


def track_nll(batch: Intervals, shifts: Tensor, covariance: Tensor) -> Tensor:
    """(B, N): the solve's own robust loss at the true motion, as a likelihood.

    It takes each match's (B, N, 3, 2) correction and (B, N, 3, 2, 2) covariance.
    """
    rows, log_volume = _whitened(batch, shifts, covariance)
    return log_volume + (CAUCHY_CHI2 + _FREEDOM) / 2 * torch.log1p(rows[..., 6].square().sum(2) / CAUCHY_CHI2)


def solve(batch: Intervals, shifts: Tensor, covariance: Tensor) -> tuple[Tensor, Tensor]:
    """The poses' (B, 6) errors, and the (B, 6, 6) covariances that the frontend would give them."""
    rows, weights = _whitened(batch, shifts, covariance)[0].double(), batch.present
    # The first round is plain least squares: a start at the truth would give the truth away.
    for _ in range(_ITERATIONS):
        products = (rows * weights[..., None, None]).flatten(1, 2).mT @ rows.flatten(1, 2)
        spread = torch.linalg.inv(products[:, :6, :6] + torch.eye(6, device=rows.device))
        errors = -(spread @ products[:, :6, 6:])[..., 0]
        chi2 = (rows[..., 6] + (rows[..., :6] * errors[:, None, None]).sum(3)).square().sum(2)
        median = chi2.where(batch.present > 0, torch.nan).nanmedian(1, keepdim=True).values
        weights = batch.present / ((median / MEDIAN_CHI2).clamp(1.0, MAX_WIDENING) + chi2 / CAUCHY_CHI2)
    return errors, spread

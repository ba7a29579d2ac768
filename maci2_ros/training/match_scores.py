"""How well predicted match covariances equal the real errors."""

from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from maci2_ros.base.numerics import Array
from maci2_ros.frontend.covariance.match_covariance import Learned
from maci2_ros.training.matches import LabelledMatches

GROSS_ERROR = 2.0
"""Pixels. The pose solve rejects any larger error alike, so it counts as this much."""
_MISMATCH_VARIANCE = 1.0  # Per axis, of a mismatch's capped error.
_MEDIAN_CHI2 = 2 * np.log(2)


def capped(errors: Any, xp: Any = np) -> Any:
    return errors / xp.clip(xp.sqrt((errors**2).sum(1) + 1e-12) / GROSS_ERROR, 1.0, None)[:, None]


def _chi2(errors: Any, covariance: Any) -> tuple[Any, Any]:
    """And the covariance's determinant."""
    (x, y), xx, xy, yy = errors.T, covariance[:, 0, 0], covariance[:, 0, 1], covariance[:, 1, 1]
    determinant = xx * yy - xy * xy
    return (yy * x * x - 2 * xy * x * y + xx * y * y) / determinant, determinant


def negative_log_likelihood(errors: Any, covariance: Any, mismatch: Any, xp: Any = np) -> Any:
    """Per match: Gaussian, or by the chance `mismatch` far off. `xp` is numpy or torch.

    Under one Gaussian, rare mismatches would set the covariance, and precise matches would go to waste.
    """
    errors = capped(errors, xp)
    chi2, determinant = _chi2(errors, covariance)
    sound = xp.log(1 - mismatch) - 0.5 * (chi2 + xp.log(determinant))
    far_off = xp.log(mismatch / _MISMATCH_VARIANCE) - 0.5 * (errors**2).sum(1) / _MISMATCH_VARIANCE
    return np.log(2 * np.pi) - xp.logaddexp(sound, far_off)


def score(model: Learned, matches: LabelledMatches) -> dict[str, Any]:
    """docs/training.md defines the figures."""
    shifts, covariance, mismatch = model.predict(matches.features, matches.fit_covariance)
    errors = matches.errors - shifts
    squares, sound = np.square(capped(errors)).sum(axis=1), np.trace(covariance, axis1=1, axis2=2)
    variances, chi2 = (1 - mismatch) * sound + 2 * _MISMATCH_VARIANCE * mismatch, _chi2(errors, covariance)[0]
    bins = np.array_split(np.argsort(variances), 5)
    return {
        "matches": len(errors),
        "bin_sigma_px": [float(np.sqrt(variances[b].mean())) for b in bins],
        "bin_rms_over_sigma": [float(np.sqrt(squares[b].mean() / variances[b].mean())) for b in bins],
        "bin_median_over_sigma": [float(np.sqrt(np.median(chi2[b]) / _MEDIAN_CHI2)) for b in bins],
        "nll_learned": float(negative_log_likelihood(errors, covariance, mismatch).mean()),
        "nll_analytic": _best_likelihood(matches.errors, matches.analytic_covariance),
        "nll_constant": _best_likelihood(matches.errors, np.eye(2)[None]),
        "median_error_aligned_px": float(np.median(np.linalg.norm(matches.errors, axis=1))),
        "median_error_refined_px": float(np.median(np.linalg.norm(errors, axis=1))),
    }


def _best_likelihood(errors: Array, covariance: Array) -> float:
    """A baseline's, with its scale and its chance of a mismatch fitted to these very matches."""

    def cost(x: Array) -> float:
        return float(
            negative_log_likelihood(errors, np.exp(x[0]) * covariance.astype(float), expit(x[1])).mean()
        )

    return float(minimize(cost, (-2.0, -2.0), method="Nelder-Mead", options={"xatol": 0.01}).fun)

"""Least-squares fits of cubic splines with even knots."""

import numpy as np
from scipy import sparse
from scipy.interpolate import BSpline
from scipy.sparse.linalg import spsolve

from maci2_ros.base.numerics import Array

_DEGREE = 3


class SplineBasis:
    """Covers the seconds from `first` to `last` with knots `spacing` apart."""

    def __init__(self, first: float, last: float, spacing: float) -> None:
        pieces = int((last - first) / spacing) + 1
        self.spacing, self.size = spacing, pieces + _DEGREE
        self._knots = first + spacing * np.arange(-_DEGREE, pieces + _DEGREE + 1)

    def at(self, times: Array, derivative: int = 0) -> sparse.csr_matrix:
        """The matrix that takes coefficients to the values, or a derivative, at `times`."""
        knots = self._knots[derivative : len(self._knots) - derivative]
        values = sparse.csr_matrix(BSpline.design_matrix(times, knots, _DEGREE - derivative))
        values.resize(len(times), self.size - derivative)
        return values @ self._differences(derivative)

    def roughness(self, derivative: int) -> sparse.csr_matrix:
        """The matrix whose squared norm on the coefficients is the squared derivative's integral."""
        return self._differences(derivative) * np.sqrt(self.spacing)

    def spline(self, coefficients: Array) -> BSpline:
        return BSpline(self._knots, coefficients, _DEGREE)

    def _differences(self, order: int) -> sparse.csr_matrix:
        matrix = sparse.identity(self.size, format="csr")
        for _ in range(order):
            matrix = (matrix[1:] - matrix[:-1]) / self.spacing
        return matrix


def robust_weights(errors: Array, floor: float) -> Array:
    """Cauchy's, for (N, D) errors, at three times their median size or at `floor`."""
    sizes = np.linalg.norm(errors, axis=1)
    return 1.0 / (1.0 + (sizes / max(3.0 * float(np.median(sizes)), floor)) ** 2)


def smooth(basis: SplineBasis, times: Array, values: Array, time_constant: float, derivative: int) -> BSpline:
    """A low-pass of (N, D) values that bridges gaps and ignores outliers by keeping a derivative small."""
    design, penalty = basis.at(times), basis.roughness(derivative) * time_constant**derivative
    step, weights = np.median(np.diff(times)), np.ones(len(times))
    for _ in range(3):
        weighted = design.T @ sparse.diags(weights * step)
        coefficients = spsolve((weighted @ design + penalty.T @ penalty).tocsc(), weighted @ values)
        weights = robust_weights(design @ coefficients - values, 5e-3)
    return basis.spline(coefficients)

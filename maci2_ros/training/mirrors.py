"""What a mirrored pair of patches gives the match network, and what it must give back."""

import numpy as np

from maci2_ros.base.numerics import Array
from maci2_ros.frontend.covariance.appearance import APPEARANCE, GRID, MAPS
from maci2_ros.frontend.covariance.match_covariance import FEATURES, WIDTHS

_CELL_COUPLING, _CELL_SHIFT = 2, 5
_COUPLINGS = APPEARANCE + np.array([2, 7, 8])  # The fit's, and the deformation's two.
_OUT_COUPLING, _OUT_SHIFT = 3, 4


def mirror(axis: int) -> tuple[Array, Array, Array]:
    """With x (0) or y (1) reversed: the features' order, their signs, and the outputs' signs."""
    order, signs, output_signs = (
        np.arange(FEATURES),
        np.ones(FEATURES, np.float32),
        np.ones(WIDTHS[-1], np.float32),
    )
    cells = order[: MAPS * GRID**2].reshape(GRID, GRID, MAPS).copy()
    order[: cells.size] = np.flip(cells, 1 - axis).ravel()
    signs[cells[..., [_CELL_COUPLING, _CELL_SHIFT + axis]]] = signs[_COUPLINGS] = -1
    output_signs[[_OUT_COUPLING, _OUT_SHIFT + axis]] = -1
    return order, signs, output_signs

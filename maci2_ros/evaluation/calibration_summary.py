"""A calibration's result as a table and in sentences, beside the calibration that was given."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from maci2_ros.base.numerics import NS_PER_S, Array
from maci2_ros.configuration.request import Configuration
from maci2_ros.estimator.calibration.progress import calibration_error, difference, is_good
from maci2_ros.estimator.state import CALIBRATION, State
from maci2_ros.estimator.status import Update
from maci2_ros.geometry.rig import Rig
from maci2_ros.geometry.rotations import log

SCALES = np.array([1e3] * 3 + [180 / np.pi] * 3 + [1e3])
"""From SI units to those shown."""
_PARAMETERS = [f"{kind} {axis}" for kind in ("lever arm", "rotation") for axis in "xyz"] + ["time offset"]
_UNITS = ["mm"] * 3 + ["deg"] * 3 + ["ms"]
_UNOBSERVED = np.array([100.0] * 3 + [1.0] * 3 + [2.0])


class Finding(NamedTuple):
    sentence: str
    good: bool


def sigmas_of(state: State) -> Array:
    return SCALES * np.sqrt(state.covariance.diagonal()[CALIBRATION])


def rows(state: State, setup: Configuration) -> list[list[str]]:
    """The headings, then a row for each parameter. The axes are the IMU's."""
    sigmas = sigmas_of(state)
    columns = {
        "camera in the IMU frame": _PARAMETERS,
        "found": _with_units(_values(state)),
        "sigma": [f"± {sigma:.2f}" for sigma in sigmas],
    }
    if setup.mounted:
        offsets, over_sigma = _from_given(state, setup.rig)
        columns["given"] = _with_units(_beside(_values(setup.rig), _values(state)))
        columns["difference"] = _with_units(offsets)
        columns["in sigmas"] = [f"{ratio:.1f}" for ratio in over_sigma]
    columns["observability"] = ["observed" if seen else "NOT OBSERVED" for seen in sigmas < _UNOBSERVED]
    return [list(columns), *map(list, zip(*columns.values(), strict=True))]


def table(state: State, setup: Configuration) -> str:
    cells = rows(state, setup)
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return "\n".join("  ".join([name.ljust(first), *map(str.rjust, rest, widths)]) for name, *rest in cells)


def findings(updates: Sequence[Update], setup: Configuration) -> list[Finding]:
    """How good the last estimate is, and what it says of the given calibration."""
    last, state = next((update, update.state) for update in reversed(updates) if update.state)
    good = is_good(state)
    found = [Finding(f"A {'good' if good else 'rough'} {last.advice}.", good)]
    if setup.mounted:
        found.append(_comparison(state, setup.rig))
    if (end := updates[-1]) is not last:
        seconds = (end.stamp_ns - last.stamp_ns) / NS_PER_S
        found.append(
            Finding(f"It is from {seconds:.1f} s before the end. After it: {end.waiting_for}.", False)
        )
    return found


def _comparison(state: State, given: Rig) -> Finding:
    if cause := calibration_error(given, state):
        return Finding(f"The data contradicts the given calibration: {cause}.", False)
    offsets, over_sigma = _from_given(state, given)
    seen = sigmas_of(state) < _UNOBSERVED
    if not seen.any():
        return Finding("The motion has shown too little to check the given calibration.", False)
    lever_arm, rotation, time_offset = map(np.linalg.norm, np.split(offsets, [3, 6]))
    apart = f"{rotation:.2f} deg, {lever_arm:.1f} mm and {time_offset:.2f} ms"
    worst = int(np.argmax(over_sigma))
    if over_sigma[worst] > 3:
        doubt = f"{over_sigma[worst]:.1f} sigmas in {_PARAMETERS[worst]}"
        return Finding(f"The given calibration is doubtful: it is off by {doubt} ({apart} in all).", False)
    if not seen.all():
        return Finding("The given calibration agrees with the parts that were observed.", True)
    return Finding(f"The given calibration agrees with it, within 3 sigmas: {apart} apart.", True)


def _from_given(state: State, given: Rig) -> tuple[Array, Array]:
    """The differences in the units shown, and their sizes over the two calibrations' joint sigmas."""
    offsets = difference(state.T_imu_cam, state.time_offset, given)
    variances = state.covariance.diagonal()[CALIBRATION] + given.calibration_covariance.diagonal()
    return SCALES * offsets, np.abs(offsets) / np.sqrt(variances)


def _values(of: State | Rig) -> Array:
    return SCALES * [*of.T_imu_cam[:3, 3], *log(of.T_imu_cam[:3, :3]), of.time_offset]


def _beside(given: Array, found: Array) -> Array:
    """Near half a turn, opposite rotation vectors are neighbours: this gives the one on `found`'s side."""
    turn = given[3:6]
    if turn @ found[3:6] < -0.9 * 180**2:
        turn = turn * (1 - 360 / np.linalg.norm(turn))
    return np.array([*given[:3], *turn, given[6]])


def _with_units(values: Array) -> list[str]:
    return [f"{value:z.2f} {unit:3}" for value, unit in zip(values, _UNITS, strict=True)]

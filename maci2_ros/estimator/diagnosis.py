"""Words for the user: what is wrong with a given calibration, and how to move to find one."""

import numpy as np

from maci2_ros.base.numerics import Array
from maci2_ros.estimator.priors import CALIBRATION_SIGMAS
from maci2_ros.geometry.rig import Rig
from maci2_ros.geometry.rotations import invert, log

_CONTRADICTED = 5.0  # Sigmas.
_NEAR = np.radians(5.0)
_GOOD_SIGMAS = np.array([0.005] * 3 + [np.radians(0.25)] * 3 + [0.001])


def difference(T_imu_cam: Array, time_offset: float, rig: Rig) -> Array:
    """From the rig's calibration: translation, rotation and time offset, as the covariance has them."""
    turn = log(T_imu_cam[:3, :3] @ rig.T_imu_cam[:3, :3].T)
    return np.array([*(T_imu_cam[:3, 3] - rig.T_imu_cam[:3, 3]), *turn, time_offset - rig.time_offset])


def contradiction(given: Rig, T_imu_cam: Array, time_offset: float, variances: Array) -> str:
    """The likely cause, if the given calibration is far from the one found; otherwise nothing."""
    offsets = difference(T_imu_cam, time_offset, given)
    tolerances = _CONTRADICTED * np.sqrt(variances + CALIBRATION_SIGMAS**2)
    wrong, causes = np.abs(offsets) > tolerances, []
    if (
        wrong[:6].any()
        and (
            np.abs(difference(invert(T_imu_cam), time_offset, given)[:6])
            < np.linalg.norm(tolerances[:6].reshape(2, 3), axis=1).repeat(3)
        ).all()
    ):
        causes.append("its transform is inverted (T_cam_imu in place of T_imu_cam, or the reverse)")
    elif wrong[3:6].any():
        turn, angle = T_imu_cam[:3, :3] @ given.T_imu_cam[:3, :3].T, np.linalg.norm(offsets[3:6])
        permuted = angle > 2 * _NEAR and np.abs(turn - np.rint(turn)).max() < _NEAR
        causes.append(
            f"its rotation is {np.degrees(angle):.1f} deg off"
            + (", as if axes were swapped or reversed" if permuted else "")
        )
    elif wrong[:3].any():
        causes.append(f"its lever arm is {1000 * np.linalg.norm(offsets[:3]):.0f} mm off")
    if wrong[6]:
        causes.append(
            f"the time offset is {1000 * time_offset:.1f} ms, not {1000 * given.time_offset:.1f} ms"
        )
    return ", and ".join(causes)


def coaching(turning: Array) -> str:
    """The motion that is most needed. `turning` is the 3x3 sum of the camera's squared rotations."""
    amounts = turning.diagonal()
    if amounts.max() < 0.01:
        return "wave the rig, rotating it back and forth about each axis"
    weak = [axis for axis, amount in zip("xyz", amounts, strict=True) if amount < 0.15 * amounts.max()]
    if not weak:
        return "keep waving the rig, briskly"
    motions = {"x": "nod it", "y": "pan it", "z": "roll it"}
    return "rotate about " + " and ".join(f"the camera's {axis} axis ({motions[axis]})" for axis in weak)


def progress(variances: Array, turning: Array) -> str:
    """How well the calibration is known, and what would improve it while it is not yet good."""
    sigmas = np.sqrt(variances)
    known = (
        f"calibration to {np.degrees(sigmas[3:6].max()):.2f} deg, {1000 * sigmas[:3].max():.1f} mm "
        f"and {1000 * sigmas[6]:.2f} ms"
    )
    return known if (sigmas <= _GOOD_SIGMAS).all() else f"{known}: {coaching(turning)}"

"""Words for the user: what the motion has shown of the rig, and how to move to show more."""

import numpy as np

from maci2_ros.base.numerics import Array
from maci2_ros.estimator.models import IN_PLAY
from maci2_ros.estimator.priors import EDGES, Part
from maci2_ros.estimator.smoother.fixed_lag import Smoother
from maci2_ros.estimator.smoother.layout import GAINS, SHARED
from maci2_ros.estimator.state import CALIBRATION, State
from maci2_ros.geometry.rig import Rig
from maci2_ros.geometry.rotations import invert, log

_CONTRADICTED = 5.0  # Sigmas.
_NEAR = np.radians(5.0)
_GOOD_SIGMAS = np.array([0.005] * 3 + [np.radians(0.25)] * 3 + [0.001])


def difference(T_imu_cam: Array, time_offset: float, rig: Rig) -> Array:
    """From the rig's calibration: translation, rotation and time offset, as the covariance has them."""
    turn = log(T_imu_cam[:3, :3] @ rig.T_imu_cam[:3, :3].T)
    return np.array([*(T_imu_cam[:3, 3] - rig.T_imu_cam[:3, 3]), *turn, time_offset - rig.time_offset])


def is_finding(smoother: Smoother) -> bool:
    """Whether the calibration is the data's, since none was given or the given one was rough or wrong."""
    rough = smoother.prior.covariances[0].diagonal()[:SHARED] > (2 * _GOOD_SIGMAS) ** 2
    return any(smoother.model[: Part.BASELINE]) or bool(rough.any())


def contradictions(given: Rig, state: State, smoother: Smoother) -> dict[str, str]:
    """What the data has refuted of the given rig: a key for each kind, and the sentence."""
    found, model = {}, smoother.model
    if any(model[: Part.BASELINE]) and smoother.prior.mounted and (cause := calibration_error(given, state)):
        found["calibration"] = (
            f"the data contradicts the given calibration: {cause}. Going on with the estimate."
        )
    if model[Part.BASELINE] and _refuted(smoother, Part.BASELINE):
        found["baseline"] = (
            f"the stereo baseline is about {state.baseline_scale:.2f} times the given one. Going on with the "
            "estimate; to start right, calibrate the cameras."
        )
    for part, rows, sensor in (
        (Part.GYRO_GAIN, GAINS[:3], "gyro"),
        (Part.ACCEL_GAIN, GAINS[3:], "accelerometer"),
    ):
        if model[part] > 1 and _refuted(smoother, part, 2):
            found[sensor] = (
                f"the {sensor}'s gains or axes are off by up to {np.abs(smoother.rig[rows]).max():.0%}. "
                "Going on with the estimate; to start right, save a calibration."
            )
    if cause := bias_contradiction(smoother):
        found["bias"] = f"the bias prior does not fit this IMU: {cause}. Going on with a wider one."
    return found


def bias_contradiction(smoother: Smoother) -> str:
    """How a bias refutes its prior, or nothing."""
    for part, sensor, unit in ((Part.GYRO_BIAS, "gyro", "rad/s"), (Part.ACCEL_BIAS, "accelerometer", "m/s²")):
        if _refuted(smoother, part, smoother.prior.claimed[part] + 1):
            size = np.linalg.norm(smoother.models.offset[EDGES[part] : EDGES[part + 1]])
            return f"the {sensor}'s bias is {size:.3f} {unit} from what was expected"
    return ""


def _refuted(smoother: Smoother, part: Part, width: int = 1) -> bool:
    """A user is told only when the claim has lost twice over."""
    return smoother.models.probability(part, width) > 1 - IN_PLAY**2


def calibration_error(given: Rig, state: State) -> str:
    """The likely cause, if the given calibration is far from the one found; otherwise nothing."""
    T_imu_cam, time_offset = state.T_imu_cam, state.time_offset
    offsets, variances = difference(T_imu_cam, time_offset, given), state.covariance.diagonal()[CALIBRATION]
    tolerances = _CONTRADICTED * np.sqrt(variances + given.calibration_covariance.diagonal())
    wrong, causes = np.abs(offsets) > tolerances, []
    inverted = difference(invert(T_imu_cam), time_offset, given)[:6] / tolerances[:6]
    if wrong[:6].any() and np.linalg.norm(inverted) < min(
        2.0, np.linalg.norm(offsets[:6] / tolerances[:6]) / 3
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


def is_good(state: State) -> bool:
    """Whether the calibration is known about as well as one with a target."""
    return bool((state.covariance.diagonal()[CALIBRATION] <= _GOOD_SIGMAS**2).all())


def advice(state: State, turning: Array) -> str:
    """How well the calibration is known, and what would improve it while it is not yet good."""
    sigmas = np.sqrt(state.covariance.diagonal()[CALIBRATION])
    known = (
        f"calibration to {np.degrees(sigmas[3:6].max()):.2f} deg, {1000 * sigmas[:3].max():.1f} mm "
        f"and {1000 * sigmas[6]:.2f} ms"
    )
    return known if is_good(state) else f"{known}: {coaching(turning)}"

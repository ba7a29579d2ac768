"""Why there is no state. Programs go by these codes; the sentence that comes with one may change."""

from enum import StrEnum, auto


class Reason(StrEnum):
    NONE = ""

    # The streams.
    NO_IMAGES = auto()
    NO_IMU = auto()
    NO_CALIBRATION = auto()
    RESTARTED = auto()
    STOPPED = auto()

    # The cameras.
    TRACKING_LOST = auto()
    INVALID_POSE = auto()
    IDENTICAL_IMAGES = auto()
    SWAPPED_CAMERAS = auto()
    INVERTED_TRANSFORM = auto()
    STEREO_MISFIT = auto()
    LENS_MISFIT = auto()
    PROJECTOR = auto()
    EGO_BODY = auto()
    TWO_MOTIONS = auto()
    REPEATING_TEXTURE = auto()
    FROZEN_IMAGES = auto()
    ROLLING_SHUTTER = auto()

    # The IMU by itself.
    MISSING_SENSOR = auto()
    SATURATED = auto()
    SPARSE_SAMPLES = auto()
    ACCEL_UNITS = auto()

    # The IMU against the cameras.
    GYRO_UNITS = auto()
    GYRO_MIRRORED = auto()
    GYRO_UNRELATED = auto()
    ACCEL_MIRRORED = auto()
    VIEW_FIXED = auto()
    WRONG_SCALE = auto()
    DISAGREEMENT = auto()

    # The estimate.
    COLLECTING = auto()
    CALIBRATING = auto()
    GRAVITY_UNCERTAIN = auto()
    VELOCITY_UNCERTAIN = auto()
    SPEED_UNSEEN = auto()


IMU_FAULTS = frozenset(
    {
        Reason.MISSING_SENSOR, Reason.SATURATED, Reason.SPARSE_SAMPLES, Reason.ACCEL_UNITS,
        Reason.GYRO_UNITS, Reason.GYRO_MIRRORED, Reason.GYRO_UNRELATED, Reason.ACCEL_MIRRORED,
    }
)  # fmt: skip
"""With one of these, the IMU alone cannot be followed either."""

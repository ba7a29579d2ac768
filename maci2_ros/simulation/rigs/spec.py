"""What decides a simulated rig, and the population that random ones are drawn from."""

from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import numpy as np

from maci2_ros.base.errors import InputError
from maci2_ros.base.numerics import Array, Vector3
from maci2_ros.geometry.rig import DRIVER_SIGMAS, GUESS_SIGMAS, TARGET_SIGMAS
from maci2_ros.geometry.rotations import exp

Motion = Literal["rest", "hover", "flight", "wheeled", "car", "walking"]
Grade = Literal["phone", "consumer", "industrial", "tactical"]
Source = Literal["target", "driver", "guess"]
Lens = Literal["radtan", "equidistant"]
MOTIONS, GRADES, SOURCES = get_args(Motion), get_args(Grade), get_args(Source)
SOURCE_SIGMAS = {"target": TARGET_SIGMAS, "driver": DRIVER_SIGMAS, "guess": GUESS_SIGMAS}
FAULTS = "mounting", "lag", "gyro_gain", "accel_gain", "baseline", "accel_bias", "noise"
_FAULTY_SHARE = 0.1
_NONE = 0.0, 0.0, 0.0


@dataclass(frozen=True)
class RigSpec:
    """`grade` and `source` give the sizes of the ordinary errors, and `seed` draws them.

    The fields from `lag` on are faults, which come on top. Vectors are in the IMU frame.
    """

    seed: int = 0
    duration: float = 6.0

    motion: Motion = "flight"
    rest: float = 0.0
    """Seconds for which it stands before it sets off."""
    speed: float | None = None
    """Forward, in m/s. By default the seed draws one that suits the motion."""
    agility: float = 1.0
    """Scales all sway, turning and change of speed. Zero is a straight line."""

    grade: Grade = "consumer"
    imu_rate: float = 200.0
    vibration: float = 1.0
    """Over what is usual for the motion."""
    aliased: bool = False
    """The IMU has no low-pass filter ahead of its sampling."""
    stated_noise: float | None = 1.0
    """The noise figures that the calibration states, over the sensor's; or None if it states none."""

    source: Source = "target"
    """Of the camera-IMU calibration."""
    baseline: float = 0.11
    lens: Lens = "radtan"
    field_of_view_deg: float = 80.0
    image_width: int = 752
    frame_rate: float = 20.0
    pose_noise: float = 1.0
    """The relative poses' true noise over the stated."""
    outlier_share: float = 0.0
    """Of the poses: those whose noise is 8 to 30 times larger."""
    ordinary_errors: float = 1.0
    """Scales the errors of calibration and turn-on. Zero leaves the noise and the faults."""

    lag: float = 0.0
    """Seconds by which the IMU's stamps are late."""
    mounting_deg: Vector3 = _NONE
    """The rotation vector from the given mounting to the true one."""
    lever_arm_error: Vector3 = _NONE
    baseline_error: float = 0.0
    """The true baseline over the given, less one."""
    gyro_gain: float | Vector3 = 0.0
    """0.03 reads 3 % high."""
    accel_gain: float | Vector3 = 0.0
    gyro_misalignment_deg: Vector3 = _NONE
    gyro_bias: Vector3 = _NONE
    accel_bias: Vector3 = _NONE
    gyro_noise: float = 0.0
    """White, in rad/s a sample."""
    accel_noise: float = 0.0
    fault: str = ""
    """For a random rig outside the priors: which of `FAULTS` it was given. Only a label."""

    def __post_init__(self) -> None:
        for name, choices in (
            ("motion", MOTIONS),
            ("grade", GRADES),
            ("source", SOURCES),
            ("lens", get_args(Lens)),
        ):
            if getattr(self, name) not in choices:
                raise InputError(f"{name} must be one of {', '.join(choices)}, not {getattr(self, name)!r}")
        for name in ("duration", "imu_rate", "baseline", "frame_rate"):
            if not 0 < getattr(self, name) < np.inf:
                raise InputError(f"{name} must be positive, not {getattr(self, name)}")

    def rng(self, part: str) -> np.random.Generator:
        """Each part has its own stream, so that a change to one leaves the others as they were."""
        return np.random.default_rng([self.seed, *part.encode()])

    @property
    def gain_fault(self) -> Array:
        """6x6: takes the true rates to those that the IMU reads."""
        gain = np.diag(1 + np.append(np.full(3, self.gyro_gain), np.full(3, self.accel_gain)))
        gain[:3, :3] = gain[:3, :3] @ exp(np.radians(self.gyro_misalignment_deg))
        return gain

    @property
    def bias_fault(self) -> Array:
        return np.array([*self.gyro_bias, *self.accel_bias], float)

    @property
    def calibration_fault(self) -> Array:
        """(7,), as `Rig.calibration_covariance` orders it."""
        return np.array([*self.lever_arm_error, *np.radians(self.mounting_deg), self.lag])


def random_spec(seed: int) -> RigSpec:
    """One of the population. A tenth lie well outside the priors, each in one respect."""
    rng = RigSpec(seed).rng("spec")

    def pick(*choices: Any) -> Any:
        return choices[rng.integers(len(choices))]

    motion, lens = pick(*MOTIONS), pick("radtan", "radtan", "radtan", "equidistant")
    sets_off = rng.random() < {"wheeled": 0.4, "car": 0.2, "walking": 0.2, "flight": 0.2}.get(motion, 0.0)
    spec = RigSpec(
        seed,
        motion=motion,
        rest=rng.uniform(0.5, 2.5) if sets_off else 0.0,
        agility=log_uniform(rng, 0.3, 1.5),
        grade=pick(*GRADES),
        imu_rate=pick(50.0, 100.0, 125.0, 200.0, 200.0, 250.0, 400.0, 500.0, 1000.0),
        vibration=log_uniform(rng, 0.3, 2.0),
        aliased=rng.random() < 0.15,
        stated_noise=pick(1.0, 1.0, None, None, log_uniform(rng, 0.03, 0.3), log_uniform(rng, 5.0, 100.0)),
        source=pick("target", "target", "target", "driver", "driver", "guess"),
        baseline=log_uniform(rng, *((0.12, 0.55) if motion == "car" else (0.05, 0.3))),
        lens=lens,
        field_of_view_deg=rng.uniform(*((60.0, 110.0) if lens == "radtan" else (120.0, 170.0))),
        image_width=pick(424, 640, 752, 848, 960),
        frame_rate=pick(10.0, 15.0, 20.0, 25.0, 30.0, 60.0),
        pose_noise=log_uniform(rng, 0.7, 1.5),
        outlier_share=0.005,
    )
    return with_fault(spec, pick(*FAULTS)) if rng.random() < _FAULTY_SHARE else spec


def with_fault(spec: RigSpec, fault: str) -> RigSpec:
    """With one of `FAULTS`, of a random size and direction."""
    rng = spec.rng("fault")
    direction, sign = rng.standard_normal(3), float(rng.choice([-1, 1]))

    def vector(length: float) -> tuple[float, ...]:
        return tuple((length * direction / np.linalg.norm(direction)).tolist())

    gains = tuple((sign * rng.uniform(0.1, 0.2, 3)).tolist())
    least_deg = max(10.0, 5 * np.degrees(SOURCE_SIGMAS[spec.source][3]))
    changes: dict[str, dict[str, Any]] = {
        "mounting": {"mounting_deg": vector(log_uniform(rng, least_deg, 180.0))},
        "lag": {"lag": sign * rng.uniform(0.06, 0.15)},
        "gyro_gain": {"gyro_gain": gains},
        "accel_gain": {"accel_gain": gains},
        "baseline": {"baseline_error": gains[0]},
        "accel_bias": {"accel_bias": vector(rng.uniform(2.0, 3.0))},
        "noise": {"gyro_noise": rng.uniform(0.03, 0.1), "accel_noise": rng.uniform(0.8, 2.5)},
    }
    if fault not in changes:
        raise InputError(f"the fault must be one of {', '.join(FAULTS)}, not {fault!r}")
    return replace(spec, fault=fault, **changes[fault])


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())

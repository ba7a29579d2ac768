"""How drones, robots, cars and people move. Each is a body with x forward and z up."""

from dataclasses import dataclass

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.interpolate import make_interp_spline
from scipy.spatial.transform import Rotation

from maci2_ros.base.numerics import NS_PER_S, Array, Vector3
from maci2_ros.geometry.trajectory import GRAVITY, Poses
from maci2_ros.simulation.motions import START_NS
from maci2_ros.simulation.rigs.spec import RigSpec, log_uniform

MARGIN_S = 0.4
"""Of motion before the first image and after the last: more than any lag."""
_STEP_S = 0.01
_SLOW_HZ, _QUICK_HZ, _STEPS_HZ = (0.08, 0.45), (1.0, 5.0), (1.6, 2.1)
_MAX_ACCELERATION = 2.5  # m/s², of setting off and of cornering: what is still comfortable in a car.


@dataclass(frozen=True)
class _Gait:
    """Sizes are amplitudes."""

    speed: tuple[float, float] = (0.0, 0.0)
    surge: float = 0.0
    """Of the speed, in m/s."""
    heading: float = 0.0
    sway: Vector3 = (0.0, 0.0, 0.0)
    """Slow, in metres."""
    lean: float = 0.0
    """Into the acceleration: one for a multirotor, which tilts to push; negative on springs."""
    nod_deg: float = 0.0
    """Slow roll and pitch: slopes, or a hand."""
    bounce: float = 0.0
    """Quick and vertical, in metres."""
    shake_deg: float = 0.0
    step: float = 0.0
    """The rise of each footstep, in metres."""


_GAITS = {
    "rest": _Gait(),
    "hover": _Gait(heading=0.06, sway=(0.08, 0.08, 0.05), lean=1.0, bounce=5e-4, shake_deg=0.4),
    "flight": _Gait((0.3, 3.0), 0.3, 0.6, (0.8, 0.8, 0.35), lean=1.0, bounce=1e-3, shake_deg=0.6),
    "wheeled": _Gait((0.3, 2.0), 0.4, 0.6),
    "car": _Gait((3.0, 20.0), 0.8, 0.3, lean=-0.06, nod_deg=0.6, bounce=3e-3, shake_deg=0.12),
    "walking": _Gait((0.8, 1.6), 0.15, 0.4, (0.03, 0.03, 0.02), nod_deg=5.0, shake_deg=0.6, step=0.022),
}


def body_poses(spec: RigSpec) -> Poses:
    gait, rng = _GAITS[spec.motion], spec.rng("motion")
    times = np.arange(0.0, spec.duration + 2 * MARGIN_S + _STEP_S, _STEP_S)
    usual_speed = log_uniform(rng, *gait.speed) if gait.speed[0] else 0.0
    speed = usual_speed if spec.speed is None else spec.speed
    going = np.ones_like(times)
    if spec.rest:
        ramp = max(1.5, speed * np.pi / 2 / _MAX_ACCELERATION)
        going = np.sin(np.pi / 2 * np.clip((times - MARGIN_S - spec.rest) / ramp, 0, 1)) ** 2
    progress = cumulative_trapezoid(going, times, initial=0)  # The gait's own clock, which stands at rest.

    def wander(amplitudes: float | Vector3, band: tuple[float, float] = _SLOW_HZ) -> Array:
        """(N, 3): four waves an axis, of which the quicker are the smaller."""
        hertz = rng.uniform(*band, (3, 4))
        waves = np.sin(2 * np.pi * (progress[:, None, None] * hertz + rng.random((3, 4))))
        weights = 1 / hertz / np.linalg.norm(1 / hertz, axis=1, keepdims=True)
        return spec.agility * np.asarray(amplitudes) * (waves * weights).sum(axis=2)

    turn = min(gait.heading, _MAX_ACCELERATION / max(speed, 1.0) / (2 * np.pi * np.mean(_SLOW_HZ)))
    surge, heading, _ = wander((min(gait.surge, 0.3 * speed), turn, 0.0)).T
    forward = np.column_stack([np.cos(heading), np.sin(heading), np.zeros_like(times)])
    path = cumulative_trapezoid((going * (speed + surge))[:, None] * forward, times, axis=0, initial=0)
    path += wander(gait.sway)

    yaw = Rotation.from_rotvec(np.outer(heading, (0, 0, 1)))
    ahead, aside, _ = yaw.inv().apply(make_interp_spline(times, path, k=5)(times, 2)).T
    tilt = gait.lean * np.arctan(np.column_stack([-aside, ahead, np.zeros_like(times)]) / GRAVITY)
    tilt += np.radians(wander((gait.nod_deg, gait.nod_deg, 0.0)) + wander(gait.shake_deg, _QUICK_HZ))

    # The body rises with each step, and rolls and swings aside with every second one.
    phase = 2 * np.pi * rng.uniform(*_STEPS_HZ) * progress + rng.uniform(0, 4 * np.pi)
    stride = gait.step * min(spec.agility, 1.0) * np.sin(np.outer(phase, (1.0, 0.5, 1.0)) + (1.0, 0.0, 0.0))
    path += yaw.apply(stride * (0.4, 1.0, 1.0)) + wander((0.0, 0.0, gait.bounce), _QUICK_HZ)
    tilt += stride[:, [1, 0, 1]]  # About a pivot a metre away.
    stamps_ns = START_NS + np.rint(times * NS_PER_S).astype(np.int64)
    return Poses(stamps_ns, path, (yaw * Rotation.from_rotvec(tilt)).as_quat())

"""States in words, for the log."""

from typing import Any

from maci2_ros.io.messages import xyzw


def motion(state: Any) -> str:
    """Of an InitState."""
    return (
        f"gravity {_vector(state.gravity, 3)} m/s² ± {state.gravity_sigma_deg:.2f} deg, "
        f"velocity {_vector(state.velocity, 3)} ± {state.velocity_sigma:.3f} m/s"
    )


def biases(state: Any) -> str:
    return f"gyro {_vector(state.gyro_bias, 4)} rad/s, accelerometer {_vector(state.accel_bias, 3)} m/s²"


def _vector(value: Any, digits: int) -> str:
    return f"[{' '.join(f'{part:.{digits}f}' for part in xyzw(value))}]"

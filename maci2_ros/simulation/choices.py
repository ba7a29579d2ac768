"""What can be asked of the simulator. It imports nothing heavy, so the command line can list it."""

from dataclasses import dataclass

from maci2_ros.configuration.settings import setting

PLACES = "room", "hall", "street"
EVENTS = "accelerates", "turns", "enters"
SUITES = [kind + use for kind in ("euroc", "hard", "vbr", "hazards") for use in ("", "-tuning")]

# Metres of sway along, and radians about, x, y and z; then the forward speed in m/s.
MOTIONS = {
    "rest": ((0, 0, 0), (0, 0, 0), 0.0),
    "cruise": ((0, 0, 0), (0, 0, 0), 1.0),
    "hover": ((0.06, 0.06, 0.04), (0.05, 0.05, 0.06), 0.0),
    "flight": ((0.7, 0.7, 0.3), (0.25, 0.2, 0.6), 0.0),
    "wave": ((0.2, 0.2, 0.2), (0.6, 0.5, 0.7), 0.0),
    "drive": ((0, 0, 0), (0, 0, 0.7), 5.0),
}


@dataclass(frozen=True)
class Faults:
    """The defaults are those of a good camera on an ordinary day."""

    exposure_ms: float = setting(
        12.0, "How long the shutter is open; motion in that time blurs.", (0.0, 50.0)
    )
    noise: float = setting(2.5, "Read noise in grey levels. Shot noise comes on top.", (0.0, 30.0))
    vignetting: float = setting(0.35, "The share of the light that the corners lose.", (0.0, 0.9))
    exposure_mismatch: float = setting(0.25, "The log of the cameras' exposure ratio, at most.", (0.0, 1.5))
    exposure_steps: float = setting(
        0.05, "The log of each camera's exposure jumps by up to this.", (0.0, 1.5)
    )
    light: float = setting(1.0, "The scene's brightness; 0.1 is dark.", (0.0, 4.0))
    blank: float = setting(0.25, "The share of surfaces without texture.", (0.0, 1.0))
    moving_share: float = setting(0.0, "The share of the view that passing objects reach.", (0.0, 0.5))
    covered_s: float = setting(0.0, "The lenses are covered for this long in every 6 s.", (0.0, 6.0))
    calibration_error: float = setting(
        1.0, "Scales the rig's small departures from its calibration.", (0.0, 10.0)
    )

"""Visual-inertial initialization with covariances that can be believed.

The names below load on first use, so that importing the package, and `maci2 --help`, is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from maci2_ros.base.errors import InputError
    from maci2_ros.base.reasons import Reason
    from maci2_ros.configuration.request import configure
    from maci2_ros.estimator.state import State
    from maci2_ros.estimator.status import Update
    from maci2_ros.odometry.motion import Odometry
    from maci2_ros.pipeline.offline import run
    from maci2_ros.pipeline.online import Pipeline

__all__ = ["InputError", "Odometry", "Pipeline", "Reason", "State", "Update", "configure", "run"]
_HOMES = {
    "InputError": "base.errors",
    "Odometry": "odometry.motion",
    "Pipeline": "pipeline.online",
    "Reason": "base.reasons",
    "State": "estimator.state",
    "Update": "estimator.status",
    "configure": "configuration.request",
    "run": "pipeline.offline",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

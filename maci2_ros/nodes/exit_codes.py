"""How a node's process ends. The launch file reads it too, so it imports nothing heavy."""

from maci2_ros.base.errors import InputError

NO_STATE = 1
"""The player's, when the whole recording gave none."""
BAD_INPUT = 2


class ReportedElsewhere(InputError):
    """The setup is bad, and another process of this launch says why. This one exits with 0."""

"""A bar on the terminal that shows how much of a recording has been played."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext

from maci2_ros.base.numerics import NS_PER_S
from maci2_ros.estimator.status import Update
from maci2_ros.io.messages import ImuSample, StereoFrame
from maci2_ros.pipeline.offline import Playback

_FORMAT = "{percentage:3.0f}%|{bar:12}| {n:.0f} of {total:.0f} s, {remaining} left{postfix}"
_ROUNDING_S = 1e-6  # tqdm warns if the sum of its steps passes the total.


class Progress:
    """Take the messages from here, and close it at the end."""

    def __init__(self, playback: Playback, wanted: bool = True) -> None:
        self._playback, self._bar = playback, None
        if wanted and sys.stderr.isatty() and playback.seconds > 0:
            from tqdm import tqdm  # It is slow to import.

            self._bar = tqdm(
                total=playback.seconds, bar_format=_FORMAT, leave=False, dynamic_ncols=True, miniters=0
            )

    def messages(self) -> Iterator[StereoFrame | ImuSample]:
        for message in self._playback.messages:
            if self._bar is not None and isinstance(message, StereoFrame):
                played = (message.stamp_ns - self._playback.start_ns) / NS_PER_S
                self._bar.update(min(max(played, 0.0), self._playback.seconds - _ROUNDING_S) - self._bar.n)
            yield message

    def tell(self, update: Update) -> None:
        """A notice gets a line of its own. What the estimator waits for goes beside the bar."""
        if update.notice:
            with self.aside():
                print(f"maci2: {update.notice}", file=sys.stderr)
        if self._bar is not None:
            self._bar.set_postfix_str(update.waiting_for or update.advice, refresh=False)

    def aside(self) -> AbstractContextManager[object]:
        """Takes the bar off the screen while a line is printed."""
        return nullcontext() if self._bar is None else self._bar.external_write_mode()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

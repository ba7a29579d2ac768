"""One way to read every kind of recording."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Protocol

from maci2_ros.base.errors import InputError
from maci2_ros.base.numerics import NS_PER_S
from maci2_ros.configuration.settings import DRIVER, Settings
from maci2_ros.geometry.clocks import different_clocks, frozen_stamps
from maci2_ros.inertial.samples import ImuSamples
from maci2_ros.io.archives import zip_of
from maci2_ros.io.calibration import find_calibration
from maci2_ros.io.camchain import Calibration
from maci2_ros.io.layouts import open_folder, recording_root
from maci2_ros.io.messages import NEVER_PAIRED, Image, ImuSample, StereoFrame, StereoPairer

JITTER_NS = 1_000_000  # An image this close to a limit is meant to be inside it.
IMU_TAIL_NS = 300_000_000  # The last image needs samples past it, and past any time offset.
_IMAGES_AHEAD, _MESSAGES_AHEAD = 8, 1000


class Recording(Protocol):
    @property
    def span_ns(self) -> tuple[int, int]:
        """The stamps of the first and last left images."""

    @property
    def imu_span_ns(self) -> tuple[int, int]:
        """Those of the first and last IMU samples."""

    @property
    def imu(self) -> ImuSamples:
        """All IMU samples."""

    def calibration(self) -> Calibration | None:
        """What the driver published, if that was recorded; or what the layout keeps elsewhere."""

    def read(self, from_ns: int) -> Iterator[Image | ImuSample]:
        """Every message stamped `from_ns` or later, in the order of their stamps."""


def open_recording(path: str | Path, settings: Settings) -> Recording:
    """A bag, or a folder or zip in one of the `layouts`. `settings` choose its topics, or its cameras."""
    path = _existing(path)
    if (folder := open_folder(path, settings)) is not None:
        folder.require_both_cameras()
        return folder
    from maci2_ros.io.bag import BagRecording  # rosbags is slow to import.

    return BagRecording(path, settings)


def recorded_calibration(path: str | Path, settings: Settings) -> Calibration | None:
    """From a recording's folder, or else its messages. A file beside a lone bag may be of anything."""
    path = _existing(path)
    in_folder = (path.is_dir() or zip_of(path)) and settings.calibration != DRIVER
    if in_folder and (found := find_calibration(recording_root(path), settings)):
        return found
    return open_recording(path, settings).calibration()


def excerpt(
    recording: Recording, start: float = 0.0, duration: float = math.inf
) -> Iterator[Image | ImuSample]:
    """The messages from `start` seconds after the first image, for `duration` seconds."""
    (first_ns, last_ns), (imu_first_ns, imu_last_ns) = recording.span_ns, recording.imu_span_ns
    if first_ns == last_ns:
        raise InputError(frozen_stamps("images'", first_ns))
    if imu_first_ns == imu_last_ns:
        raise InputError(frozen_stamps("IMU's", imu_first_ns))
    if imu_first_ns > max(first_ns, last_ns) or first_ns > max(imu_first_ns, imu_last_ns):
        raise InputError(different_clocks(first_ns, imu_first_ns))
    if not 0 <= start <= (last_ns - first_ns) / NS_PER_S:
        raise InputError(
            f"start must be from 0 to the recording's {(last_ns - first_ns) / NS_PER_S:.2f} s, not {start}"
        )
    if not duration > 0:
        raise InputError(f"duration must be positive, not {duration}")
    return _cut(recording, first_ns + round(start * NS_PER_S), duration * NS_PER_S + JITTER_NS)


def _cut(recording: Recording, start_ns: int, length_ns: float) -> Iterator[Image | ImuSample]:
    for message in recording.read(start_ns - JITTER_NS):
        past_ns = message.stamp_ns - start_ns - length_ns
        if past_ns > 2 * IMU_TAIL_NS and isinstance(message, Image):
            return
        if past_ns <= (IMU_TAIL_NS if isinstance(message, ImuSample) else 0):
            yield message


def decoded_ahead(messages: Iterable[Image | ImuSample]) -> Iterator[Image | ImuSample]:
    """With each left image decoded on a second thread, while the messages before it are used."""
    waiting: deque[Image | ImuSample] = deque()
    images = 0
    with ThreadPoolExecutor(1) as decoder:
        for message in messages:
            if isinstance(message, Image) and message.side == "left":
                message, images = message._replace(decode=decoder.submit(message.decode).result), images + 1
            waiting.append(message)
            while images > _IMAGES_AHEAD or len(waiting) > _MESSAGES_AHEAD:
                oldest = waiting.popleft()
                images -= isinstance(oldest, Image) and oldest.side == "left"
                yield oldest
        yield from waiting


def paired(messages: Iterable[Image | ImuSample], lazy: bool = False) -> Iterator[StereoFrame | ImuSample]:
    """With the images paired and decoded. A pair has its left image's stamp.

    If `lazy`, a right image is decoded only once it is asked for.
    """
    pairer: StereoPairer[Image] = StereoPairer()
    pairs = unpaired = 0
    for message in messages:
        if isinstance(message, ImuSample):
            yield message
        elif message.mono:
            if message.side == "left":
                yield StereoFrame(message.stamp_ns, message.decode(), None)
        elif pair := pairer.add(message.side, message.stamp_ns, message):
            yield StereoFrame(
                pair[0].stamp_ns, pair[0].decode(), cache(pair[1].decode) if lazy else pair[1].decode()
            )
            pairs += 1
        else:
            unpaired += 1
    if unpaired > 2 and not pairs:
        raise InputError(NEVER_PAIRED)


def _existing(path: str | Path) -> Path:
    path = Path(path).expanduser().absolute()
    if not (path.exists() or zip_of(path)):
        raise InputError(f"{path} does not exist")
    return path

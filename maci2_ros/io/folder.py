"""What the recordings that are folders of files share."""

import heapq
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property, partial

import numpy as np

from maci2_ros.base.errors import InputError
from maci2_ros.base.numerics import Array
from maci2_ros.configuration.settings import MAX_CAMERAS, Settings
from maci2_ros.inertial.samples import ImuSamples
from maci2_ros.io.camchain import Calibration
from maci2_ros.io.camera_choice import OnlyOneCamera, camera_on
from maci2_ros.io.messages import Image, ImuSample, Side, imu_messages, sides_by_source, views
from maci2_ros.io.text import File, read_bytes

_CAMERA_WORD = re.compile(r"(?<![a-z])cam(\d+)")


class FolderRecording(ABC):
    """Implements `Recording`. `settings` choose among its cameras."""

    def __init__(self, sensors: File, settings: Settings | None = None) -> None:
        self.sensors, self._settings = sensors, settings or Settings()

    @cached_property
    def imu(self) -> ImuSamples:
        return self._read_imu()

    @abstractmethod
    def _read_imu(self) -> ImuSamples: ...

    @abstractmethod
    def _list_images(self, folder: str) -> tuple[Array, list[str]]:
        """A camera's stamps, in order, and its files from `self.sensors`."""

    def _folder(self, camera: int) -> str:
        return f"cam{camera}"

    def calibration(self) -> Calibration | None:
        return None

    @property
    def span_ns(self) -> tuple[int, int]:
        stamps = next(stamps for sides, stamps, _ in self._streams if "left" in sides)
        return int(stamps[0]), int(stamps[-1])

    @property
    def imu_span_ns(self) -> tuple[int, int]:
        return int(self.imu.stamps_ns[0]), int(self.imu.stamps_ns[-1])

    def read(self, from_ns: int) -> Iterator[Image | ImuSample]:
        imu = imu_messages(self.imu[int(np.searchsorted(self.imu.stamps_ns, from_ns)) :])
        cameras = (self._read_images(from_ns, *stream) for stream in self._streams)
        return heapq.merge(imu, *cameras, key=lambda message: message.stamp_ns)

    def require_both_cameras(self) -> None:
        """A camera's folder that holds only its calibration counts as absent."""
        chosen = self._chosen_folders()
        found = [k for k in range(MAX_CAMERAS) if self._is_recorded(self.sensors / self._folder(k))]
        if len(found) == 1 and len(set(chosen)) == 2:
            folder = self._folder(found[0])
            number = camera_on(chosen.index(folder), self._settings) if folder in chosen else found[0]
            raise OnlyOneCamera(self.sensors, number)

    @staticmethod
    def _is_recorded(folder: File) -> bool:
        names = (file.name for file in folder.iterdir()) if folder.exists() and folder.is_dir() else ()
        return any(name != "sensor.yaml" and not name.startswith(".") for name in names)

    def _camera_numbers(self) -> tuple[int, ...]:
        """Two cameras of a larger rig may have been recorded alone, as the first two."""
        numbers = self._settings.camera_sources
        larger = any((self.sensors / self._folder(k)).exists() for k in (2, max(numbers)))
        return numbers if larger else (numbers[0] % 2,) if self._settings.mono else (0, 1)

    def _chosen_folders(self) -> list[str]:
        """Kalibr's bag creator makes the folder camN the topic /camN/image_raw, so such topics choose."""
        words = [_CAMERA_WORD.search(topic) for topic in self._settings.image_topics]
        folders = [self._folder(int(word[1])) for word in words if word]
        distinct = len(set(folders)) == len(set(self._settings.image_topics))
        if all(words) and distinct and all((self.sensors / folder).exists() for folder in folders):
            return folders
        numbers = self._camera_numbers()
        if self._settings.side_by_side:  # The left camera's folder has both views.
            numbers = (numbers[0] & ~1,) if self._settings.mono else (numbers[0],) * 2
        return [self._folder(number) for number in numbers]

    @cached_property
    def _streams(self) -> list[tuple[Sequence[Side], Array, list[str]]]:
        streams = []
        for folder, sides in sides_by_source(self._chosen_folders(), self._settings).items():
            stamps, names = self._list_images(folder)
            if not names:
                raise InputError(f"{self.sensors / folder} holds no images")
            if missing := [name for name in names if not (self.sensors / name).exists()]:
                raise InputError(
                    f"{self.sensors} lacks {len(missing)} images that it lists, the first {missing[0]}"
                )
            streams.append((sides, stamps, names))
        return streams

    def _read_images(
        self, from_ns: int, sides: Sequence[Side], stamps: Array, names: list[str]
    ) -> Iterator[Image | ImuSample]:
        for k in range(np.searchsorted(stamps, from_ns), len(stamps)):
            yield from views(int(stamps[k]), sides, partial(self._decode, names[k]), self._settings.mono)

    def _decode(self, name: str) -> Array:
        from maci2_ros.io.images import decode_file  # Two of the nodes do without OpenCV.

        file = self.sensors / name
        return decode_file(read_bytes(file), str(file))

"""Reads Kalibr's camchain, the form into which every other calibration is put."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from maci2_ros.base.errors import InputError
from maci2_ros.base.numerics import Array
from maci2_ros.configuration.settings import TOPICS, USE_ONE_CAMERA, Settings
from maci2_ros.geometry.camera import Camera
from maci2_ros.geometry.rig import TARGET_SIGMAS, Rig, Stereo, with_unknown_offset
from maci2_ros.geometry.rotations import invert
from maci2_ros.io.camera_choice import camera_settings, choose_cameras, matching_cameras, usual_topic
from maci2_ros.io.imu_calibration import read_intrinsics, read_noise
from maci2_ros.io.lenses import read_lens
from maci2_ros.io.saved_calibration import (
    baseline_scale,
    check_version,
    exact_lens,
    with_own_number,
    with_saved,
)
from maci2_ros.io.section import Section

TIMESHIFT = "timeshift_cam_imu"
_BASELINES = 0.005, 5.0
_MOUNTINGS, _LINK = ("T_cam_imu", "T_imu_cam"), "T_cn_cnm1"
_ROUNDING = 2e-3  # Of a transform's entries, in a file with three decimals.


@dataclass(frozen=True, eq=False)
class Calibration:
    rig: Rig
    source: str
    settings: dict[str, str] = field(default_factory=dict)
    """Those that the file implies: its topics, and which of its cameras these are."""
    config: str = ""
    """The shipped config that the file's form implies."""
    mounted: bool = True
    """False if it gives no camera-IMU transform; the rig's is then a placeholder."""
    saved: bool = False
    """It is our own estimate, whose mounting and bias hold only with its own IMU intrinsics."""
    camera_topics: dict[int, str] = field(default_factory=dict)
    """Of all its cameras, by their numbers."""
    left_first: bool = False
    """It is of a pair whose cam0 is on the left."""


def parse_camchain(
    chain: Section, sigmas: Array = TARGET_SIGMAS, settings: Settings | None = None
) -> Calibration:
    """`sigmas` are those of its source, for a camchain that states none. `settings` choose the cameras."""
    cameras = _Cameras(with_own_number(chain))
    numbers = cameras.choose(settings or Settings())
    first, left = cameras.section(min(cameras.topics)), cameras.section(numbers[0])
    ours = first.section("maci2") if "maci2" in first.values else None
    if ours:
        check_version(ours)
    imu = ours if ours and "imu0" not in chain.values else chain
    imu = imu.section("imu0") if "imu0" in imu.values else imu
    names = {k: f"cam{k if len(cameras.topics) > 1 else 0}" for k in numbers}
    lenses = [exact_lens(read_lens(cameras.section(k)), name, ours) for k, name in names.items()]
    stereo = Stereo.single(lenses[0]) if len(numbers) == 1 else cameras.pair(numbers, lenses)
    T_imu_left = cameras.mounting(numbers[0])
    if ours and numbers == (1,) and T_imu_left is not None and 0 in cameras.topics:
        # The file's transforms hold the baseline as it was given.
        to_second = T_imu_left[:3, :3] @ cameras.between(0, 1)[:3, 3]
        T_imu_left[:3, 3] -= (baseline_scale(ours) - 1) * to_second
    time_offset, covariance = timing(left if TIMESHIFT in left.values else first, sigmas)
    rig = Rig(
        stereo,
        np.eye(4) if T_imu_left is None else T_imu_left,
        time_offset,
        read_noise(imu),
        calibration_covariance=covariance,
        imu_intrinsics=read_intrinsics(imu),
    )
    implied = cameras.settings(numbers) | named_topics({"imu_topic": imu})
    source = f"{chain.where} ({implied['cameras']})" if "cameras" in implied else chain.where
    rig = with_saved(rig, ours) if ours else rig
    return Calibration(
        rig,
        source,
        implied,
        mounted=T_imu_left is not None,
        saved=ours is not None,
        camera_topics=cameras.topics,
        left_first=cameras.left_first(),
    )


def timing(sensor: Section, sigmas: Array) -> tuple[float, Array]:
    """The time offset, and the whole calibration's covariance."""
    sigmas = sigmas if TIMESHIFT in sensor.values else with_unknown_offset(sigmas)
    return sensor.number(TIMESHIFT, 0.0), np.diag(sigmas**2)


def named_topics(sensors: dict[str, Section]) -> dict[str, str]:
    return {name: str(topic) for name, sensor in sensors.items() if (topic := sensor.values.get("rostopic"))}


def checked_stereo(stereo: Stereo, where: str) -> Stereo:
    if not _BASELINES[0] <= stereo.baseline <= _BASELINES[1]:
        raise InputError(
            f"{where}: the cameras are {stereo.baseline:g} m apart, so they cannot be a stereo pair; "
            f"the baseline must be from {_BASELINES[0]} to {_BASELINES[1]:g}, in metres: calibrate "
            f"the cameras as a pair; or, {USE_ONE_CAMERA}"
        )
    return stereo


class _Cameras:
    """A chain's cameras, by number. Each may have a pose from the IMU, and one from the camera before it."""

    def __init__(self, chain: Section) -> None:
        self._chain = chain
        self._numbers = sorted(int(key[3:]) for key in chain.values if re.fullmatch(r"cam\d\d?", str(key)))
        if len(self._numbers) < 2:
            self._refuse_misnamed()
        self.topics = {
            k: str(self.section(k).values.get("rostopic") or usual_topic(k)) for k in self._numbers
        }

    def section(self, number: int) -> Section:
        return self._chain.section(f"cam{number}")

    def settings(self, numbers: tuple[int, ...]) -> dict[str, str]:
        """The topics, and the `cameras` setting, that select these cameras."""
        if numbers == (0, 1):
            return named_topics(dict(zip(TOPICS, map(self.section, numbers), strict=True)))
        return camera_settings(numbers, self.topics)

    def left_first(self) -> bool:
        with suppress(InputError):
            return self._numbers == [0, 1] and bool(self.between(0, 1)[0, 3] < 0)
        return False

    def pair(self, numbers: tuple[int, ...], lenses: list[Camera]) -> Stereo:
        return checked_stereo(
            Stereo(lenses[0], lenses[1], self.between(*numbers)), self.section(numbers[1]).where
        )

    def choose(self, settings: Settings) -> tuple[int, ...]:
        # A pair may be listed right camera first. If it is not, exchanged topics mend exchanged cables.
        backwards = not settings.cameras and matching_cameras(self.topics, settings) == (1, 0)
        if backwards and self.between(1, 0)[0, 3] < 0:
            return 1, 0
        return choose_cameras(self.topics, settings, self._chain.where)

    def between(self, left: int, right: int) -> Array:
        """`T_right_left`. The cameras' own calibration is the better source."""
        self.section(right)
        own = [self._own_mounting(k) for k in (left, right)]
        unlinked = self._unlinked(left, right)
        if own[0] is None or own[1] is None:
            if unlinked:
                raise InputError(
                    f"{self._chain.where} has no {_LINK} in cam{unlinked[0]}, so the cameras cannot be a "
                    f"stereo pair: calibrate them as one; or, {USE_ONE_CAMERA}"
                )
            return self._linked(left, right)
        if unlinked:
            return invert(own[1]) @ own[0]
        linked = self._linked(left, right)
        self._refuse_inverted(linked, own[0], own[1], self.section(left).key(*_MOUNTINGS))
        return linked

    def mounting(self, number: int) -> Array | None:
        """`T_imu_cam`, by its own key or by that of another camera."""
        for other in (number, *self._numbers):
            if not self._unlinked(number, other) and (T_imu_other := self._own_mounting(other)) is not None:
                return T_imu_other if other == number else T_imu_other @ self._linked(number, other)
        return None

    def _own_mounting(self, number: int) -> Array | None:
        camera = self.section(number)
        if not any(key in camera.values for key in _MOUNTINGS):
            return None
        key = camera.key(*_MOUNTINGS)
        return camera.transform(key) if key == "T_imu_cam" else invert(camera.transform(key))

    @staticmethod
    def _steps(a: int, b: int) -> range:
        return range(max(a, b), min(a, b), -1)

    def _unlinked(self, a: int, b: int) -> list[int]:
        return [k for k in self._steps(a, b) if k not in self._numbers or _LINK not in self.section(k).values]

    def _refuse_misnamed(self) -> None:
        """A pair must not become one camera by a slip of the second's name or indentation."""
        number = self._numbers[0] if self._numbers else 0
        first, partner = self.section(number), f"cam{number ^ 1}"
        others = [item for item in self._chain.values.items() if item[1] is not first.values]
        for name, value in (*others, *first.values.items()):
            if name == partner or (isinstance(value, dict) and {"intrinsics", "resolution"} <= value.keys()):
                raise InputError(
                    f"{self._chain.where} has no `{partner}:` section, though `{name}:` is a second camera: "
                    f"name it {partner}, indented as cam{number} is"
                )

    def _linked(self, source: int, target: int) -> Array:
        T = reduce(np.matmul, (self.section(k).transform(_LINK) for k in self._steps(source, target)))
        return T if source < target else invert(T)

    def _refuse_inverted(self, T_right_left: Array, T_imu_left: Array, T_imu_right: Array, key: str) -> None:
        """A chain gives the stereo transform twice, so an inverted key shows before any image does."""

        def agrees(T: Array) -> bool:
            return bool(np.abs(T - T_right_left).max() < _ROUNDING)

        if agrees(invert(T_imu_right) @ T_imu_left):
            return
        other = _MOUNTINGS[key == _MOUNTINGS[0]]
        readings = {
            f"each {key} is inverted: rename it {other}": T_imu_right @ invert(T_imu_left),
            f"the left camera's {key} is inverted: rename it {other}": invert(T_imu_left @ T_imu_right),
            f"{_LINK} is inverted: it must take points from the camera before into this one's frame": (
                invert(T_imu_left) @ T_imu_right
            ),
        }
        if causes := [cause for cause, T in readings.items() if agrees(T)]:
            raise InputError(f"{self._chain.where}: its transforms agree only if {'; or if '.join(causes)}")

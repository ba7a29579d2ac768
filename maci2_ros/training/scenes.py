"""Random scenes, rigs and cameras for the matcher to learn from. Nothing in them is recorded."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from maci2_ros.base.numerics import Array
from maci2_ros.frontend.tracking.patches import resample
from maci2_ros.geometry.rotations import invert
from maci2_ros.io.messages import Side
from maci2_ros.simulation.choices import Faults
from maci2_ros.simulation.clutter import add_clutter
from maci2_ros.simulation.scenario import Scenario, prepare
from maci2_ros.simulation.simulator import Shot

_KEYFRAMES = 20
_LONGEST_READOUT_S = 0.03


@dataclass(frozen=True, eq=False)
class Photo:
    shot: Shot
    image: Array
    """As the driver gives it."""
    skew: Array | None
    """(height, width, 2): from each of its pixels to the same point in the shot, under a rolling shutter."""

    def in_shot(self, pixels: Array) -> Array:
        if self.skew is None or not len(pixels):
            return pixels
        return pixels + resample(self.skew, np.nan_to_num(pixels)[None].astype(np.float32))[0]


class RandomScene:
    def __init__(self, seed: int) -> None:
        rng = np.random.default_rng([seed, 2])
        scenario = _random_scenario(seed, rng)
        self._simulation = prepare(scenario)
        self.simulator = simulator = self._simulation.simulator
        self._sharpening = float(rng.choice([-1.0, 0.0, 0.0, 0.8, 1.6]))
        self._quality = int(rng.choice([0, 0, 93, 75]))
        self._curve = (255 * np.linspace(0, 1, 256) ** rng.uniform(0.55, 1.2)).round().astype(np.uint8)
        self._spacing = int(rng.integers(1, 5))
        if rng.random() < 0.6:
            path = simulator.trajectory.position(np.arange(0.0, simulator.trajectory.duration, 0.1))
            size = {"room": 0.25, "hall": 0.45, "street": 1.0}[scenario.place]
            simulator.scene = add_clutter(simulator.scene, path, int(rng.integers(10, 80)), size, rng)
        boxes = len(simulator.scene.boxes)
        self._gloss = rng.uniform(10, 60, boxes) * (rng.random(boxes) < rng.choice([0.0, 0.0, 0.25]))
        self._lamps = rng.normal(0, 12, (3, 3))
        self._readout = rng.uniform(0, _LONGEST_READOUT_S) * (rng.random() < 0.12)

    def frames(self) -> Iterator[tuple[Photo, Photo | None]]:
        """Left and right. Only a keyframe has a right one."""
        for k, stamp_ns in enumerate(self._simulation.image_stamps_ns[: _KEYFRAMES * self._spacing].tolist()):
            yield self._photo(stamp_ns, "left"), None if k % self._spacing else self._photo(stamp_ns, "right")

    def errors(self, source: Photo, target: Photo, origins: Array, pixels: Array) -> Array:
        """Where the points at `origins` truly are in the target, less their matched `pixels`."""
        camera = self.simulator.cameras[source.shot.side]
        origins = np.clip(source.in_shot(origins), 0, (camera.width - 1, camera.height - 1))
        return self.simulator.correspond(source.shot, target.shot, origins)[0] - target.in_shot(pixels)

    def motion(self, start: Photo, end: Photo) -> Array:
        """`T_end_start`."""
        return invert(self.simulator.camera_pose(end.shot.time)) @ self.simulator.camera_pose(start.shot.time)

    def _photo(self, stamp_ns: int, side: Side) -> Photo:
        shot, skew = self.simulator.shoot(stamp_ns, side), None
        image = self._with_reflections(shot) if self._gloss.any() else shot.image
        if self._readout:
            height, width = image.shape
            flow = np.nan_to_num(self.simulator.flow(shot.view, shot.time, side, self._readout))
            earlier = np.linspace(0.5, -0.5, height, dtype=np.float32)[:, None, None]
            skew = earlier * cv2.resize(flow.astype(np.float32), (width, height))
            image = resample(image, skew + np.indices((width, height), dtype=np.float32).T)
        return Photo(shot, self._develop(image), skew)

    def _with_reflections(self, shot: Shot) -> Array:
        """Glossy faces mirror distant lamps, which slide over them as the camera moves."""
        view, image = shot.view, shot.image.copy()
        glossy = np.append(self._gloss[view.boxes[:-1]], 0.0)
        where = (glossy > 0)[view.face_numbers]
        faces, rays = view.face_numbers[where], self.simulator.rays(shot.side)[where].astype(np.float32)
        normals = view.normals[faces]
        mirrored = rays - 2 * np.einsum("ij,ij->i", rays, normals)[:, None] * normals
        lamps = self.simulator.camera_pose(shot.time, shot.side)[:3, :3].T @ self._lamps
        shine = np.clip(np.sin(mirrored @ lamps.astype(np.float32)).sum(axis=1) - 0.8, 0.0, 1.0)
        image[where] = np.minimum(image[where] + glossy[faces] * np.nan_to_num(shine), 255)
        return image

    def _develop(self, image: Array) -> Array:
        """What cameras and their drivers do to an image: defocus or sharpen, gamma, and JPEG."""
        blurred = cv2.GaussianBlur(image, (0, 0), 1.2)
        image = cv2.LUT(
            cv2.addWeighted(image, 1 + self._sharpening, blurred, -self._sharpening, 0), self._curve
        )
        if self._quality:
            packed = cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, self._quality))[1]
            image = np.asarray(cv2.imdecode(packed, cv2.IMREAD_GRAYSCALE))
        return image


def _random_scenario(seed: int, rng: np.random.Generator) -> Scenario:
    street = rng.random() < 0.2
    faults = Faults(
        exposure_ms=float(rng.choice([0.0, 4.0, 12.0, 25.0])),
        noise=rng.uniform(0.0, 3.0),
        exposure_mismatch=rng.uniform(0.0, 0.9),
        exposure_steps=float(rng.choice([0.05, 1.0])),
        light=float(np.exp(rng.triangular(-2.5, 0.3, 0.9))),
        blank=rng.uniform(0.0, 0.7),
        moving_share=float(rng.choice([0.0, 0.0, 0.0, 0.4])),
    )
    indoors = str(rng.choice(["flight", "flight", "flight", "flight", "wave", "hover", "cruise"]))
    return Scenario(
        trajectory="drive" if street else indoors,
        place="street" if street else str(rng.choice(["room", "hall"])),
        seed=seed,
        duration=6.0,
        rate=rng.uniform(10.0, 22.0),
        calibration=str(rng.choice(["euroc", "euroc", "tumvi"])),
        baseline=float(np.exp(rng.uniform(*np.log((0.12, 0.7) if street else (0.05, 0.3))))),
        faults=faults,
    )

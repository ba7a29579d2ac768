"""Runs the sparse matcher over synthetic images, and keeps each match with its true error."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from pathlib import Path

import cv2
import numpy as np

from maci2_ros.base.numerics import Array
from maci2_ros.frontend.covariance.match_covariance import Candidates, analytic, features
from maci2_ros.frontend.matching.sparse import SparseMatcher
from maci2_ros.frontend.tracking.patches import resample
from maci2_ros.geometry.rig import Stereo
from maci2_ros.io import tartanair
from maci2_ros.simulation.choices import Faults
from maci2_ros.simulation.scenario import Scenario, prepare
from maci2_ros.simulation.simulator import Shot

Correspondence = Callable[[Array], Array]
"""Where (N, 2) pixels of one image truly lie in another."""

_KEYFRAMES = 20


@dataclass(frozen=True, eq=False)
class LabelledMatches:
    features: Array
    fit_covariance: Array
    analytic_covariance: Array
    errors: Array
    """(N, 2): the true pixel minus the aligned one."""

    @staticmethod
    def join(parts: Sequence["LabelledMatches"]) -> "LabelledMatches":
        return LabelledMatches(
            *(np.concatenate([getattr(part, f.name) for part in parts]) for f in fields(LabelledMatches))
        )


class _Labeller:
    def __init__(self, stereo: Stereo) -> None:
        self.matcher = SparseMatcher(stereo, self._record)
        self.parts: list[LabelledMatches] = []

    def keyframe(self, right: Array, in_time: Correspondence, in_stereo: Correspondence) -> None:
        self._truths = in_time, in_stereo
        self.matcher.match(right)

    def _record(self, candidates: Candidates) -> tuple[Array, Array]:
        pixels, covariance = analytic(candidates)
        errors = self._truths[candidates.is_stereo](candidates.alignment.origins) - pixels
        found = np.isfinite(errors).all(axis=1)
        columns = features(candidates), candidates.alignment.fit_covariance, covariance, errors
        self.parts.append(LabelledMatches(*(column[found].astype(np.float32) for column in columns)))
        return pixels, covariance


def simulated(seed: int) -> LabelledMatches:
    """One random scene, rig, motion and set of faults. No real image or trajectory is used."""
    rng = np.random.default_rng([seed, 2])
    simulation = prepare(_random_scenario(seed, rng))
    simulator, develop = simulation.simulator, _random_processing(rng)
    labeller, previous = _Labeller(simulator.true_rig.stereo), None
    spacing = int(rng.integers(1, 4))
    for k, stamp_ns in enumerate(simulation.image_stamps_ns[: _KEYFRAMES * spacing].tolist()):
        left = simulator.shoot(stamp_ns, "left")
        labeller.matcher.follow(develop(left.image))
        if k % spacing == 0:
            right = simulator.shoot(stamp_ns, "right")

            def between(source: Shot, target: Shot) -> Correspondence:
                return lambda pixels: simulator.correspond(source, target, pixels)[0]

            labeller.keyframe(develop(right.image), between(previous or left, left), between(left, right))
            previous = left
    return LabelledMatches.join(labeller.parts)


def from_tartanair(folder: Path) -> LabelledMatches:
    def following(flow: Array | None) -> Correspondence:
        assert flow is not None
        return lambda pixels: pixels + resample(flow, pixels[None].astype(np.float32))[0]

    labeller = _Labeller(tartanair.STEREO)
    for frame in tartanair.read_trajectory(folder):
        labeller.matcher.follow(frame.left)
        arriving = (
            frame.stereo_flow if frame.arriving_flow is None else frame.arriving_flow
        )  # Unused in the first frame.
        labeller.keyframe(frame.right, following(arriving), following(frame.stereo_flow))
    return LabelledMatches.join(labeller.parts)


def _random_scenario(seed: int, rng: np.random.Generator) -> Scenario:
    street = rng.random() < 0.2
    faults = Faults(
        exposure_ms=float(rng.choice([0.0, 4.0, 12.0, 25.0])),
        noise=rng.uniform(0.0, 3.0),
        exposure_mismatch=rng.uniform(0.0, 0.9),
        exposure_steps=float(rng.choice([0.05, 1.0])),
        light=float(np.exp(rng.triangular(-2.5, 0.3, 0.9))),
        blank=rng.uniform(0.0, 0.6),
        moving_share=float(rng.choice([0.0, 0.0, 0.0, 0.4])),
    )
    return Scenario(
        trajectory="drive"
        if street
        else str(rng.choice(["flight", "flight", "flight", "wave", "hover", "cruise"])),
        place="street" if street else str(rng.choice(["room", "hall"])),
        seed=seed,
        duration=6.0,
        rate=rng.uniform(10.0, 22.0),
        calibration=str(rng.choice(["euroc", "euroc", "tumvi"])),
        baseline=rng.uniform(0.12, 0.5) if street else rng.uniform(0.05, 0.25),
        faults=faults,
    )


def _random_processing(rng: np.random.Generator) -> Callable[[Array], Array]:
    """What cameras and their drivers do to an image: defocus or sharpen, gamma, and JPEG."""
    sharpening, quality = float(rng.choice([-1.0, 0.0, 0.0, 0.8, 1.6])), int(rng.choice([0, 0, 93, 75]))
    curve = (255 * np.linspace(0, 1, 256) ** rng.uniform(0.55, 1.2)).round().astype(np.uint8)

    def develop(image: Array) -> Array:
        image = cv2.LUT(
            cv2.addWeighted(image, 1 + sharpening, cv2.GaussianBlur(image, (0, 0), 1.2), -sharpening, 0),
            curve,
        )
        if quality:
            image = np.asarray(
                cv2.imdecode(
                    cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, quality))[1], cv2.IMREAD_GRAYSCALE
                )
            )
        return image

    return develop

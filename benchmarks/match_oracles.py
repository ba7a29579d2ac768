"""What a better matcher could gain: the relative poses' error when the matcher is told the true matches.

The scenes are those of the hard-tuning suite, with the true calibration.
"""

import argparse
from dataclasses import replace
from functools import partial

from common import DATA

# isort: split
import numpy as np

from maci2_ros.base.parallel import worker_pool
from maci2_ros.frontend.covariance import match_covariance
from maci2_ros.frontend.matching.sparse import SparseMatcher
from maci2_ros.frontend.odometry import Frontend
from maci2_ros.frontend.tracking.alignment import align
from maci2_ros.frontend.tracking.patches import smooth
from maci2_ros.geometry.rotations import invert, log
from maci2_ros.simulation.scenario import prepare
from maci2_ros.simulation.suites import suite
from maci2_ros.training.match_scores import GROSS_ERROR

FLOOR = 0.02**2 * np.eye(2)  # Px².


class Sight:
    """The same view twice, with other noise."""

    def __init__(self, simulator, stamp_ns, side):
        self.shot, again = (simulator.shoot(stamp_ns + later, side) for later in (0, 1000))
        self.again = smooth(again.image)


def weighed_by_error(candidates, truth, _):
    pixels = candidates.alignment.pixels
    return pixels, np.nan_to_num(np.square(pixels - truth).mean(axis=1))[:, None, None] * np.eye(2) + FLOOR


def noise_alone(candidates, truth, sights):
    """What two draws of the sensor's noise have in common is the systematic error."""
    first = candidates.alignment
    second = align(sights[0].again, sights[1].again, first.origins, first.predicted)
    pixels = truth + (first.pixels - second.pixels) / np.sqrt(2)
    pixels[~(np.linalg.norm(pixels - first.pixels, axis=1) < GROSS_ERROR)] = np.nan
    return pixels, first.fit_covariance + FLOOR


def better_half(candidates, truth, _):
    """The rest are still followed, so that the keypoints stay the same."""
    pixels, covariance = match_covariance.analytic(candidates)
    errors = np.linalg.norm(pixels - truth, axis=1)
    if not candidates.is_stereo and np.isfinite(errors).any():
        covariance[errors > np.nanmedian(errors)] *= 25
    return pixels, covariance


ORACLES = {
    "weighed by the true error": weighed_by_error,
    "no systematic error": noise_alone,
    "the better half, with hindsight": better_half,
}


class Watched(SparseMatcher):
    """Holds no keyframe, so that each match is between the last two."""

    def __init__(self, stereo, name, simulator, sights):
        def told(candidates):
            pair = sights[-2:] if candidates.is_stereo else sights[-4::2]
            truth = simulator.correspond(pair[0].shot, pair[1].shot, candidates.alignment.origins)[0]
            return ORACLES[name](candidates, truth, pair)

        super().__init__(stereo, told if name in ORACLES else match_covariance.load(name))

    def match(self, right, expected_travel=None, may_hold=False):
        return super().match(right, expected_travel)


def pose_errors(names, seconds, member):
    """(names, keyframes, 2): position in mm and rotation in degrees; NaN where a pose is lost."""
    simulation = prepare(replace(member.scenario, duration=seconds))
    simulator, sights, errors = simulation.simulator, [], []
    frontends = [
        Frontend(
            simulator.true_rig.stereo,
            partial(Watched, name=name, simulator=simulator, sights=sights),
            0.2,
            adaptive=False,
        )
        for name in names
    ]
    for k, stamp_ns in enumerate(simulation.image_stamps_ns.tolist()):
        if k % 4 == 0:
            sights[:] = *sights[-2:], *(Sight(simulator, stamp_ns, side) for side in ("left", "right"))
        left = simulator.shoot(stamp_ns, "left") if k % 4 else sights[-2].shot
        poses = [frontend.add(stamp_ns, left.image, sights[-1].shot.image) for frontend in frontends]
        if poses[0]:
            true = invert(simulator.camera_pose(sights[0].shot.time)) @ simulator.camera_pose(left.time)
            errors.append([size(pose, true) for pose in poses])
    return np.array(errors).transpose(1, 0, 2)


def size(pose, true):
    if not pose.valid:
        return np.nan, np.nan
    error = invert(pose.T_start_end) @ true
    return 1000 * np.linalg.norm(error[:3, 3]), np.degrees(np.linalg.norm(log(error[:3, :3].copy())))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "models", nargs="*", default=["learned"], help="Match covariances to set beside them."
    )
    parser.add_argument("--seconds", type=float, default=15.0)
    options = parser.parse_args()
    names, members = ["analytic", *options.models, *ORACLES], suite("hard-tuning", DATA)
    with worker_pool(len(members)) as pool:
        scenes = pool.map(partial(pose_errors, names, options.seconds), members, 1)
    scenes = [errors[:, np.isfinite(errors).all(axis=(0, 2))] for errors in scenes]
    means = np.array([errors.mean(axis=1) for errors in (*scenes, np.concatenate(scenes, axis=1))])
    print(f"rendered images; analytic: {means[-1, 0, 0]:.3f} mm, {means[-1, 0, 1]:.4f} deg")
    print(f"{'position, rotation over analytic':34}", *(f"{m.name:>10}" for m in members), f"{'all':>10}")
    for name, ratios in zip(names[1:], (means / means[:, :1]).transpose(1, 0, 2)[1:], strict=True):
        print(f"{name:34}", *(f"{position:5.2f} {rotation:4.2f}" for position, rotation in ratios))


if __name__ == "__main__":
    main()

"""Cold starts before a wall that fills the view and moves: which wrong accepts could the data have told?

The rendered `hazards` suite's nine walls, with a segment of 2.5 s every 0.5 s. A wrong accept is hidden if a
rig inside the priors, in a world that stands still, gives the same poses and samples and makes the state
right. campaign_oracle.py has the whole definition.
"""

import argparse
from collections import Counter
from dataclasses import replace
from pathlib import Path

import common  # noqa: F401

# isort: split
import numpy as np
from campaign_oracle import could_have_told
from plain_fit import WINDOW_S

from maci2_ros.base.parallel import worker_pool
from maci2_ros.evaluation.truth import Truth
from maci2_ros.geometry.rotations import invert
from maci2_ros.geometry.trajectory import GRAVITY
from maci2_ros.pipeline.frontend import make_frontend
from maci2_ros.simulation.rigs.imu import SimulatedImu
from maci2_ros.simulation.rigs.spec import RigSpec
from maci2_ros.simulation.rigs.trial import UNKNOWN_RIG, Trial
from maci2_ros.simulation.scenario import prepare
from maci2_ros.simulation.suites import suite

SETTINGS, STRIDE_S = replace(UNKNOWN_RIG, accel_bias_sigma=0.1), 0.5  # As the suite's maci2.yaml has it.


def view_motion(simulator, pose):
    """What the wall adds to the camera's motion, on the left; or nothing, if the pose is of the room."""
    stamps_ns, wall = np.array([pose.interval.start_ns, pose.interval.end_ns]), simulator.scene.movers[-1]
    start, end = simulator.trajectory.seconds(stamps_ns) + simulator.true_rig.time_offset
    camera = simulator.camera_pose(start)
    own = invert(camera) @ simulator.camera_pose(end)
    added = np.eye(4), invert(camera) @ wall(start) @ invert(wall(end)) @ camera
    return min(added, key=lambda T: np.linalg.norm(T @ own - pose.T_start_end))


def count(member):
    simulation, counts = prepare(member.scenario), Counter()
    simulator, samples, stamps_ns = simulation.simulator, simulation.imu, simulation.image_stamps_ns.tolist()
    rig, trajectory = simulator.rig, simulator.trajectory
    frames = [(t, *(simulator.shoot(t, side).image for side in ("left", "right"))) for t in stamps_ns]
    errors = samples.values - trajectory.imu(trajectory.seconds(samples.stamps_ns))
    imu = SimulatedImu(samples, np.eye(6), errors.mean(axis=0), errors - errors.mean(axis=0), rig.imu_noise)
    truth = Truth(trajectory, simulation.truth, np.array([0, 0, -GRAVITY]), rendering_rig=simulator.true_rig)
    length, stride = (round(seconds * member.scenario.rate) for seconds in (WINDOW_S, STRIDE_S))
    for first in range(0, len(frames) - length, stride):
        frontend, own = make_frontend(rig, SETTINGS), slice(first, first + length + 1)
        poses = [pose for frame in frames[own] if (pose := frontend.add(*frame))]
        measured = rig, samples, poses, simulation.image_stamps_ns[own]
        trial = Trial(RigSpec(fault="wall"), *measured, simulator.true_rig, imu, None, truth)
        view = np.array([view_motion(simulator, pose) for pose in poses])
        for scored in trial.score(trial.run(SETTINGS)):
            counts["states"] += 1
            if scored.wrong:
                counts["told" if could_have_told(trial, [scored], view, SETTINGS) else "hidden"] += 1
    return counts


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tuning", action="store_true", help="The suite's twin, to choose settings on.")
    name = "hazards-tuning" if parser.parse_args().tuning else "hazards"
    members = [member for member in suite(name, Path()) if member.scenario.event]
    with worker_pool(len(members)) as pool:
        rows = dict(zip((member.name for member in members), pool.map(count, members), strict=True))
    print(f"{'':15}{'states':>8}{'told':>8}{'hidden':>8}")
    for label, counts in (rows | {"all": sum(rows.values(), Counter())}).items():
        print(f"{label:15}{counts['states']:8}{counts['told']:8}{counts['hidden']:8}")

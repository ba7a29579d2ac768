"""Calibrates 100 rendered rigs from no guess, and prints each parameter's error over its sigma.

One in five is a car that only yaws, with a lever arm of 1 m. Every rig has a random mounting, a time
offset of up to 150 ms, and the simulator's default errors in its intrinsics.
"""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import common  # noqa: F401

# isort: split
import numpy as np
from scipy.spatial.transform import Rotation

from maci2_ros import Pipeline, configure
from maci2_ros.base.parallel import worker_pool
from maci2_ros.estimator.calibration.progress import difference
from maci2_ros.geometry.rotations import transform
from maci2_ros.io.calibration_export import camchain
from maci2_ros.io.messages import imu_messages
from maci2_ros.io.text import write_yaml
from maci2_ros.simulation.scenario import Scenario, prepare

RUNS = 100


def run(seed):
    """The seven errors over their sigmas; NaN if no calibration was found."""
    rng = np.random.default_rng(seed)
    setup = configure(calibrate=True, max_velocity_sigma=0.15)
    car = seed % 5 == 0
    lever = rng.standard_normal(3)
    mounting = transform(
        Rotation.random(random_state=seed).as_matrix(), lever / np.linalg.norm(lever) if car else 0.06 * lever
    )
    scenario = (
        Scenario("drive", "street", seed, duration=12.0, baseline=0.5)
        if car
        else Scenario("wave" if seed % 2 else "flight", seed=seed, duration=8.0)
    )
    with TemporaryDirectory() as scratch:
        file = Path(scratch, "rig.yaml")
        write_yaml(
            file,
            camchain(
                replace(setup.rig, T_imu_cam=mounting, time_offset=rng.uniform(-0.15, 0.15)), setup.settings
            ),
        )
        simulation = prepare(replace(scenario, rate=10.0, calibration=str(file)))
    simulator = simulation.simulator
    pipeline = Pipeline(replace(simulator.rig, T_imu_cam=np.eye(4), time_offset=0.0), setup.settings)
    updates = list(pipeline.run(imu_messages(simulation.imu)))
    for stamp in simulation.image_stamps_ns.tolist():
        updates += pipeline.add_stereo(
            stamp, *(simulator.shoot(stamp, side).image for side in ("left", "right"))
        )
    state = next((update.state for update in reversed(updates) if update.state), None)
    if state is None:
        return np.full(7, np.nan)
    return difference(state.T_imu_cam, state.time_offset, simulator.true_rig) / np.sqrt(
        state.covariance.diagonal()[15:]
    )


if __name__ == "__main__":
    with worker_pool(RUNS) as pool:
        ratios = np.array(pool.map(run, range(RUNS), 1))
    print("RMS error over sigma: lever arm x y z, rotation x y z, time offset")
    for name, rows in (("all", ratios), ("cars", ratios[::5])):
        found = rows[np.isfinite(rows[:, 0])]
        print(
            f"{name:5}{len(found):4} of {len(rows):3} calibrated",
            np.sqrt(np.square(found).mean(axis=0)).round(2),
        )

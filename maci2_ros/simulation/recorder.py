"""Renders a scenario into a folder that `maci2 run` and `maci2 evaluate` read."""

import heapq
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np
from tqdm import tqdm

from maci2_ros.base.output import new_folder
from maci2_ros.base.parallel import cores
from maci2_ros.configuration.request import RECORDED_CONFIG
from maci2_ros.configuration.settings import Settings
from maci2_ros.io.bag_writer import write_bag
from maci2_ros.io.calibration_export import camchain
from maci2_ros.io.ground_truth import SIMULATION_FILE
from maci2_ros.io.messages import Image, ImuSample, imu_messages
from maci2_ros.io.text import write_yaml
from maci2_ros.io.writers import write_asl, write_states
from maci2_ros.simulation.scenario import Scenario, Simulation, prepare
from maci2_ros.simulation.simulator import Shot, Simulator

_SIMULATED_IMU = {"accel_bias_sigma": 0.1, "imu_model": "none"}
type _Shots = tuple[int, list[Shot]]
"""A stamp, and each camera's image at it."""


def record(
    scenario: Scenario,
    path: Path,
    storage: str = "asl",
    *,
    depth_and_flow: bool = False,
) -> None:
    """`storage` is asl, ros1, mcap or sqlite3."""
    with new_folder(path) as folder:
        simulation = prepare(scenario)
        simulator, sensors = simulation.simulator, folder / "mav0" if storage == "asl" else folder
        settings = Settings(cameras="cam0" if simulator.rig.stereo.mono else "")
        frames = _render(simulation, path.name)
        if depth_and_flow:
            frames = _with_depth_and_flow(simulator, frames, sensors)
        messages = _messages(simulation, frames)
        if storage == "asl":
            write_asl(sensors, messages)
        elif storage == "ros1":
            folder.mkdir()
            write_bag(folder / "recording.bag", storage, messages, settings)
        else:
            write_bag(folder, storage, messages, settings)
        write_states(sensors, simulation.truth)
        write_yaml(folder / "camchain.yaml", camchain(simulator.rig, settings))
        if not simulation.imu_is_real:
            write_yaml(folder / RECORDED_CONFIG, _SIMULATED_IMU)
        write_yaml(
            folder / SIMULATION_FILE,
            {
                "format_version": 1,
                "imu": "real" if simulation.imu_is_real else "simulated",
                "scenario": asdict(scenario),
                "true_rig": camchain(simulator.true_rig, settings),
            },
        )


def _render(simulation: Simulation, label: str) -> Iterator[_Shots]:
    """In order, on all cores, with only a few frames in memory."""

    def frame(stamp_ns: int) -> _Shots:
        return stamp_ns, [simulation.simulator.shoot(stamp_ns, side) for side in simulation.simulator.sides]

    pending: deque[Future[_Shots]] = deque()
    with ThreadPoolExecutor(cores()) as pool:
        for stamp_ns in tqdm(simulation.image_stamps_ns.tolist(), label, unit="frame", disable=None):
            pending.append(pool.submit(frame, stamp_ns))
            if len(pending) > 2 * cores():
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def _with_depth_and_flow(simulator: Simulator, frames: Iterable[_Shots], sensors: Path) -> Iterator[_Shots]:
    """Save the left camera's depth, and its flow to the next image, as the frames pass."""
    camera = simulator.cameras["left"]
    pixels, shape, before = camera.pixel_grid(), (camera.height, camera.width), None
    forward = camera.rays(pixels)[:, 2]
    for stamp_ns, shots in frames:
        left = shots[0]
        for name in ("depth0", "flow0"):
            (sensors / name).mkdir(parents=True, exist_ok=True)
        with np.errstate(divide="ignore"):
            depth = forward / simulator.inverse_range(left, pixels)
        np.save(sensors / f"depth0/{stamp_ns}.npy", depth.reshape(shape).astype(np.float32))
        if before is not None:
            found, visible = simulator.correspond(before[1], left, pixels)
            flow = (found - pixels).reshape(*shape, 2).astype(np.float32)
            np.savez(sensors / f"flow0/{before[0]}.npz", flow=flow, visible=visible.reshape(shape))
        before = stamp_ns, left
        yield stamp_ns, shots


def _messages(simulation: Simulation, frames: Iterable[_Shots]) -> Iterator[Image | ImuSample]:
    images = (
        Image(stamp_ns, shot.side, partial(np.asarray, shot.image))
        for stamp_ns, shots in frames
        for shot in shots
    )
    streams: list[Iterable[Image | ImuSample]] = [imu_messages(simulation.imu), images]
    return heapq.merge(*streams, key=lambda message: message.stamp_ns)

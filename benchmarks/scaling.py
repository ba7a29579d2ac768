"""Every command, reader and encoding, on small and large rendered inputs. It takes about four minutes.

Commands are timed whole, start-up included, as the CPU time of all their processes.
"""

import argparse
import resource
import shutil
import subprocess
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

from common import calibration, milliseconds

# isort: split
import cv2
import numpy as np
from command import MACI2
from real_clip import Clip
from speed import opencv_tracker

from maci2_ros import configure
from maci2_ros.io.bag_writer import write_bag
from maci2_ros.io.images import decode_message
from maci2_ros.io.messages import Image
from maci2_ros.io.recording import excerpt, open_recording

SIZES = (320, 240), (752, 480), (1920, 1200)
SHORT_S = 20


def command(*arguments):
    """Seconds of CPU, and of waiting."""

    def clocks():
        return np.array([sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.monotonic()])

    before = clocks()
    subprocess.run([*MACI2, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)
    return clocks() - before


def lengths(folder):
    print(f"\n{'320x240, CPU s (waited)':24}{SHORT_S:>12} s{10 * SHORT_S:>13} s   ratio")
    scene = "--trajectory", "wave", "--seed", 41, "--calibration", calibration(folder, SIZES[0])
    jobs = {
        "simulate": lambda out, seconds: ("simulate", out, *scene, "--duration", seconds),
        "run": lambda out, _: ("run", out),
        "run, the first second": lambda out, _: ("run", out, "--duration", 1, "--accel-bias-sigma", 0.1),
        "evaluate": lambda out, _: ("evaluate", out, "--report", out / "report.html"),
        "calibrate": lambda out, _: ("calibrate", out, "--output", out / "found"),
        "train imu, 100 steps": lambda out, _: ("train", "imu", out, "--steps", 100, "--output", out / "imu"),
        "train matcher, a scene a 10 s": lambda out, seconds: (
            *("train", "matcher", "--epochs", 2, "--scenes", seconds // 10, "--output", out / "matcher"),
        ),
    }
    for name, job in jobs.items():
        short, long = (command(*job(folder / str(seconds), seconds)) for seconds in (SHORT_S, 10 * SHORT_S))
        print(
            f"{name:30}{short[0]:5.1f} ({short[1]:4.1f}) {long[0]:6.1f} ({long[1]:5.1f}) "
            f"{long[0] / short[0]:5.1f}"
        )


def sizes(folder):
    print("\nms a frame       frontend  OpenCV  ratio   pipeline  with a 1000 Hz IMU")
    for size in SIZES:
        out = folder / f"size_{size[0]}"
        command("simulate", out, "--seed", 42, "--duration", 5, "--calibration", calibration(folder, size))
        clip = Clip(out)
        jobs = (
            partial(clip.track, clip.frames, clip.setup.rig, clip.setup.settings),
            opencv_tracker(clip.frames),
            partial(clip.updates, clip.frames),
            partial(clip.updates, clip.frames, clip.resampled(1000)),
        )
        ours, theirs, whole, fast = np.array(milliseconds(*jobs, rounds=3)) / len(clip.frames)
        print(
            f"{size[0]:>5}x{size[1]:<10}{ours:8.2f}{theirs:8.2f}{ours / theirs:7.2f}{whole:11.2f}{fast:11.2f}"
        )


def readers(folder):
    print("\n752x480, 5 s     read and decode, ms a pair   maci2 run, CPU s (waited)")
    settings, paths = configure().settings, {"ASL folder, PNG": folder / "flight"}
    command("simulate", folder / "flight", "--seed", 43, "--duration", 5)
    paths["ASL zip"] = Path(shutil.make_archive(folder / "flight", "zip", folder / "flight"))
    for storage, name in (("ros1", "flight.bag"), ("mcap", "mcap"), ("sqlite3", "sqlite3")):
        paths[storage] = folder / name
        write_bag(folder / name, storage, excerpt(open_recording(folder / "flight", settings)), settings)

    def read(path):
        return sum(
            m.decode().size > 0 for m in excerpt(open_recording(path, settings)) if isinstance(m, Image)
        )

    for name, path in paths.items():
        (reading,) = milliseconds(partial(read, path), rounds=3)
        spent, waited = command("run", path, "--imu-model", "none")
        print(f"{name:16}{2 * reading / read(path):15.2f}{spent:26.2f} ({waited:.2f})")


def encodings(_):
    print(f"\n{'ms an image':14}", *(f"{width:>6}x{height:<5}" for width, height in SIZES))
    layouts = {
        "mono8": 1,
        "mono16": 2,
        "rgb8": 3,
        "bgra8": 4,
        "bayer_rggb8": 1,
        "yuv422": 2,
        ".jpg": 0,
        ".png": 0,
    }
    texture = np.random.default_rng(0).integers(0, 255, (100, 150), np.uint8)

    def message(encoding, width, height):
        grey = cv2.resize(texture, (width, height))
        if not layouts[encoding]:
            return SimpleNamespace(format=encoding, data=cv2.imencode(encoding, grey)[1].tobytes())
        data = grey.repeat(layouts[encoding]).tobytes()
        return SimpleNamespace(
            encoding=encoding, width=width, height=height, step=len(data) // height, is_bigendian=0, data=data
        )

    for encoding in layouts:
        times = milliseconds(
            *(partial(decode_message, message(encoding, *size)) for size in SIZES), rounds=20
        )
        print(f"{encoding:12}", *(f"{value:12.2f}" for value in times))


def main():
    parts = {part.__name__: part for part in (sizes, readers, encodings, lengths)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    only = parser.parse_args().only
    print(f"maci2 --help: {command('--help')[1]:.2f} s")
    with TemporaryDirectory() as scratch:
        for part in [parts[only]] if only else parts.values():
            part(Path(scratch))


if __name__ == "__main__":
    main()

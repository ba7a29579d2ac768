"""The three nodes on a live stream: time to ready, delay, CPU and memory; and the demo's memory.

Linux only. The nodes share a process unless `--separate-processes` is given.
`--hour` streams an hour of data at eight times its speed instead, and follows their memory.
`--odometry` measures the delay and the cost of the odometry at the IMU's rate.
"""

import argparse
import itertools
import multiprocessing
import os
import re
import subprocess
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from common import calibration, recording

# isort: split
import cv2
import numpy as np
from real_clip import Clip
from ros_graph import THREE, TOGETHER, Driver, Graph, Odometry, msg, rclpy

from maci2_ros.io.messages import StereoFrame, stamp_ns


def cpu_seconds(process):
    tasks = Path(f"/proc/{process.pid}/task").glob("*/schedstat")
    return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9


def megabytes(process, kind):
    return int(re.search(rf"{kind}:\s*(\d+)", Path(f"/proc/{process.pid}/smaps_rollup").read_text())[1]) / 1e3


def megabytes_together(pids):
    """With each page of a file counted once. Pss would give a share of them to processes outside."""
    private, files = 0, defaultdict(int)
    for pid in pids:
        mappings = re.findall(
            r"^\w+-\w+ \S+ (\S+ \S+ \d+).*?^Rss: *(\d+).*?^Anonymous: *(\d+)",
            Path(f"/proc/{pid}/smaps").read_text(),
            re.MULTILINE | re.DOTALL,
        )
        for place, resident, anonymous in mappings:
            private += int(anonymous)
            files[place] = max(files[place], int(resident) - int(anonymous))
    return (private + sum(files.values())) / 1e3


def demo_megabytes(path):
    sizes = []
    with subprocess.Popen(
        ["maci2", "demo", path], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as demo:
        while demo.poll() is None:
            with suppress(FileNotFoundError, ProcessLookupError):  # One has just ended.
                children = Path(f"/proc/{demo.pid}/task/{demo.pid}/children").read_text().split()
                sizes.append(megabytes_together([demo.pid, *children]))
            time.sleep(0.5)
    assert demo.returncode == 0, f"maci2 demo {path} failed"
    return max(sizes)


def start(graph, driver, executables, **parameters):
    """Seconds until the nodes and a running driver have found each other, so that nothing is lost."""
    started = time.monotonic()
    graph.start(executables, **parameters)
    driver.wait_for_nodes()
    return time.monotonic() - started


def live(graph, driver, clip):
    delays = []

    def on_state(state):
        if state.valid:
            delays.append(time.monotonic() - driver.sent[state.stamp_ns])

    graph.node.create_subscription(msg.InitState, "/maci2/init_state", on_state, 10)
    graph.wait(lambda: graph.node.count_publishers("/maci2/init_state"))
    messages = list(driver.messages(clip.frames, clip.samples))
    before, started = [cpu_seconds(p) for p in graph.processes.values()], time.monotonic()
    driver.publish(itertools.chain(messages, messages, messages))
    seconds = time.monotonic() - started
    shares = [
        100 * (cpu_seconds(p) - t) / seconds for p, t in zip(graph.processes.values(), before, strict=True)
    ]
    median, high = 1000 * np.percentile(delays, [50, 95])
    print(f"image to state   {median:.1f} ms; 95th percentile {high:.1f} ms, of {len(delays)} states")
    print(f"CPU              {sum(shares):.1f} % of a core:", " + ".join(f"{share:.1f}" for share in shares))
    resident = sum(megabytes(process, "Rss") for process in graph.processes.values())
    shared_once = megabytes_together(process.pid for process in graph.processes.values())
    print(f"memory           {resident:.0f} MB resident; {shared_once:.0f} MB with shared pages counted once")


def odometry(graph, driver, clip):
    """The same stream without a subscriber to the odometry and with one, in turns."""
    messages = list(driver.messages(clip.frames, clip.samples))
    processes = multiprocessing.get_context("spawn")
    shares, delays = {False: [], True: []}, []
    for wanted in (False, True) * 3:
        here, there = processes.Pipe()
        if wanted:
            processes.Process(target=listen, args=(there,)).start()
            here.recv()
        graph.wait(lambda wanted=wanted: bool(graph.node.count_subscribers("/maci2/fix")) == wanted)
        before, started = [cpu_seconds(p) for p in graph.processes.values()], time.monotonic()
        driver.publish(messages)
        spent = np.subtract([cpu_seconds(p) for p in graph.processes.values()], before)
        shares[wanted].append(100 * spent / (time.monotonic() - started))
        if wanted:
            here.send("stop")
            delays += [np.subtract(times, driver.sampled[stamp]) for stamp, times in here.recv().items()]
    for end, seconds in zip(("its middleware", "its Python callback"), np.transpose(delays), strict=True):
        median, high = 1000 * np.percentile(seconds, [50, 95])
        print(f"IMU to odometry  {median:.2f} ms; 95th percentile {high:.2f} ms, at the subscriber: in {end}")
    without, with_it = np.median(shares[False], axis=0), np.median(shares[True], axis=0)
    for name, parts in (("CPU", without), ("more, if wanted", with_it - without)):
        print(f"{name:16} {parts.sum():.1f} % of a core:", " + ".join(f"{part:.1f}" for part in parts))


def listen(pipe):
    """A controller's process. Sends back when each sample's odometry arrived."""
    rclpy.init()
    node, arrivals = rclpy.create_node("controller"), {}

    def on_odometry(message, info):
        now, waited = time.monotonic(), time.time() - info["received_timestamp"] / 1e9
        arrivals[stamp_ns(message)] = now - waited, now

    node.create_subscription(Odometry, "/maci2/fast_odometry", on_odometry, 200)
    executor = rclpy.get_global_executor()
    executor.add_node(node)
    pipe.send("listening")
    while not pipe.poll():
        executor.spin_once(timeout_sec=0.1)
    pipe.send(arrivals)
    rclpy.shutdown()


def hour(graph, driver, clip):
    """Six times over: the clip, then ten minutes of its last half second, at rest, forth and back."""
    end_ns, step_ns = clip.frames[-1].stamp_ns, 500_000_000
    calm = clip.frames[-2:-7:-1] + clip.frames[-5:]
    frames = [StereoFrame(end_ns + k * step_ns // 10, *frame[1:]) for k, frame in enumerate(calm, 1)]
    moving = [sample for sample in clip.samples if sample.stamp_ns <= end_ns]
    samples = [s._replace(stamp_ns=s.stamp_ns + step_ns) for s in moving if s.stamp_ns > end_ns - step_ns]
    graph.listen("/maci2/init_state", msg.InitState)
    sizes = []
    for lap in range(6):
        rests = (
            driver.messages(frames, samples, shift_ns=lap * 610 * 10**9 + k * step_ns) for k in range(1176)
        )
        driver.publish(driver.messages(clip.frames, moving, shift_ns=lap * 610 * 10**9), rate=8)
        for count in (96, 1080):
            driver.publish(itertools.chain.from_iterable(itertools.islice(rests, count)), rate=8)
            # Not all that is resident: the kernel may evict pages of libraries, and hide a leak.
            sizes.append([megabytes(process, "Anonymous") for process in graph.processes.values()])
    print(f"{len(graph.states)} states; frames were dropped: {graph.said('overloaded')}")
    print("the frontend's process, MB:", *(round(row[0]) for row in sizes))
    for name, first, last in zip(graph.processes, sizes[0], sizes[-1], strict=True):
        print(
            f"{name:12} {first:.0f} MB after a minute, {last:.0f} MB after an hour: {last / first - 1:+.1%}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hour", dest="measure", action="store_const", const=hour, default=live)
    parser.add_argument("--odometry", dest="measure", action="store_const", const=odometry)
    parser.add_argument("--size", type=int, nargs=2, metavar=("WIDTH", "HEIGHT"), help="Stretch the images.")
    parser.add_argument("--imu-rate", type=int, metavar="HZ", help="Resample the IMU.")
    parser.add_argument("--separate-processes", action="store_true", help="Three, in place of one.")
    options, parameters = parser.parse_args(), {}
    with TemporaryDirectory() as scratch:
        path, images = recording(scratch)
        clip, graph = Clip(path, duration=12.0), Graph(Path(scratch), topics=())
        if options.imu_rate:
            clip.samples = clip.resampled(options.imu_rate)
        if options.size:
            clip.frames = clip.changed_frames(lambda image, _: cv2.resize(image, options.size))
            parameters = {"calibration": calibration(Path(scratch), options.size), "accel_bias_sigma": 0.1}
        try:
            print(f"{images} images; {os.cpu_count()} cores")
            driver, executables = Driver(graph, qos=1000), THREE if options.separate_processes else TOGETHER
            print(f"ready after      {start(graph, driver, executables, **parameters):.2f} s")
            options.measure(graph, driver, clip)
        finally:
            graph.close()
        if options.measure is live:
            print(f"the demo         {demo_megabytes(path):.0f} MB at most, with shared pages counted once")


if __name__ == "__main__":
    main()

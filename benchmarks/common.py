"""What the benchmarks share. Import it first: it keeps the numerical libraries to one thread."""

import os
import sys
import time
from pathlib import Path
from statistics import median

from maci2_ros.cli.threads import use_one_thread

use_one_thread()
ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("MACI2_DATA", ROOT.parent / "shared/data"))
sys.path.insert(0, str(ROOT / "test"))

from real_clip import resized  # noqa: E402

from maci2_ros import configure  # noqa: E402
from maci2_ros.io.calibration_export import camchain  # noqa: E402
from maci2_ros.io.text import write_yaml  # noqa: E402
from maci2_ros.simulation.recorder import record  # noqa: E402
from maci2_ros.simulation.scenario import Scenario  # noqa: E402


def recording(scratch):
    """The real MH_01 clip where MACI2_DATA has it, and a rendered flight otherwise; and which it is."""
    if (DATA / "euroc_MH_01_clip").is_dir():
        return DATA / "euroc_MH_01_clip", "real"
    record(Scenario(duration=12.0), Path(scratch, "flight"))
    return Path(scratch, "flight"), "rendered"


def calibration(folder, size):
    """Writes EuRoC's for images stretched to `size`, and returns the file."""
    setup, file = configure(), folder / f"{size[0]}.yaml"
    write_yaml(file, camchain(resized(setup.rig, size), setup.settings))
    return str(file)


def milliseconds(*jobs, rounds):
    """Each job's median CPU time. They take turns, so that a busy spell hits all alike."""
    times = [[] for _ in jobs]
    for _ in range(rounds + 1):
        for job, spent in zip(jobs, times, strict=True):
            start = time.process_time()
            job()
            spent.append(time.process_time() - start)
    return [1000 * median(spent[1:]) for spent in times]

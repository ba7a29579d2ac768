import os
from pathlib import Path

from maci2_ros.cli.threads import use_one_thread

ROOT = Path(__file__).parents[1]

use_one_thread()
os.environ["ROS_PYTHON_CHECK_FIELDS"] = "1"
# For the commands and nodes that tests start. This variable takes whole module names only.
os.environ["PYTHONWARNINGS"] = ",".join(
    f"error::DeprecationWarning:{'.'.join(file.relative_to(ROOT).with_suffix('').parts)}"
    for file in ROOT.glob("maci2_ros/*/**/*.py")
)

import pytest  # noqa: E402
from real_clip import Clip  # noqa: E402

from maci2_ros.configuration.request import configure  # noqa: E402
from maci2_ros.io.bag_writer import write_bag  # noqa: E402
from maci2_ros.io.recording import excerpt, open_recording  # noqa: E402
from maci2_ros.simulation.recorder import record  # noqa: E402
from maci2_ros.simulation.scenario import Scenario  # noqa: E402


def pytest_itemcollected(item):
    if "graph" in item.fixturenames:
        item.add_marker(pytest.mark.live)


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("MACI2_DATA", ROOT.parent / "shared/data"))
    if not folder.is_dir():
        pytest.skip(f"the real recordings are not in {folder}; set MACI2_DATA")
    return folder


@pytest.fixture(scope="session")
def mh01(data):
    return data / "euroc_MH_01_clip"


@pytest.fixture(scope="session")
def tumvi(data):
    return data / "tumvi_calib_imu1_clip"


@pytest.fixture(scope="session")
def euroc():
    return configure(imu_model="none")


@pytest.fixture(scope="session")
def rendered(tmp_path_factory):
    """Four seconds of flight through a room, as an ASL folder."""
    folder = tmp_path_factory.mktemp("rendered") / "flight"
    record(Scenario(duration=4.0), folder)
    return folder


@pytest.fixture(scope="session")
def mh01_bags(mh01, euroc, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bags")
    bags = {"ros1": folder / "clip.bag", "mcap": folder / "clip"}
    for storage, path in bags.items():
        write_bag(path, storage, excerpt(open_recording(mh01, euroc.settings)), euroc.settings)
    return bags


@pytest.fixture(scope="session")
def clip(mh01):
    """Four seconds of real hand-held motion."""
    return Clip(mh01, start=2.0, duration=4.0)


@pytest.fixture(scope="session")
def fisheye(tumvi):
    return Clip(tumvi, start=12.0, duration=4.0)


@pytest.fixture
def graph(tmp_path):
    from ros_graph import Graph  # It skips the test without ROS.

    graph = Graph(tmp_path)
    yield graph
    graph.close()

"""Each way to store a recording gives the same messages. The recording is a tiny one, of noise."""

import bz2
import io
import shutil
import zipfile
from functools import partial
from unittest.mock import Mock

import cv2
import numpy as np
import pytest
from rosbags import rosbag1
from test_bags import TYPES, records, write

from maci2_ros import InputError, configure
from maci2_ros.configuration.settings import Settings
from maci2_ros.io import shared_pass
from maci2_ros.io.bag_writer import write_bag
from maci2_ros.io.calibration_export import camchain
from maci2_ros.io.ground_truth import read_ground_truth
from maci2_ros.io.messages import SIDES, Image, ImuSample
from maci2_ros.io.recording import excerpt, open_recording, paired
from maci2_ros.io.stamp_order import merged
from maci2_ros.io.text import write_yaml
from maci2_ros.io.writers import write_asl

SECOND, FIRST_NS = 10**9, 1317045935 * 10**9
FRAMES_NS = [FIRST_NS + k * SECOND // 10 for k in range(80)]
PIXELS = np.random.default_rng(0).integers(0, 255, (len(FRAMES_NS), 2, 4, 6), np.uint8)
SAMPLES = [ImuSample(FIRST_NS + k * SECOND // 20, (0.1, 0.2, k / 64), (1.0, 2.0, 9.5)) for k in range(160)]


def messages(pixels=PIXELS):
    images = (
        [
            Image(stamp_ns, side, partial(np.array, pair[k]))
            for stamp_ns, pair in zip(FRAMES_NS, pixels, strict=True)
        ]
        for k, side in enumerate(SIDES)
    )
    return merged([SAMPLES, *images])


def content(stream):
    """Each pair and sample, in the order in which the pipeline gets them."""
    return [(stamp_ns, np.array([a, b]).tolist()) for stamp_ns, a, b in paired(stream)]


def read(path, start=0.0, duration=np.inf, **settings):
    return content(excerpt(open_recording(path, Settings(**settings)), start, duration))


CLEAN = content(messages())


@pytest.fixture(scope="module")
def asl(tmp_path_factory):
    write_asl((folder := tmp_path_factory.mktemp("asl")) / "mav0", messages())
    return folder


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    write_bag(path := tmp_path_factory.mktemp("tiny") / "bag", "mcap", messages(), Settings())
    return path


def kalibr_folder(folder, cameras, name=str):
    for camera, images in cameras.items():
        (folder / camera).mkdir(parents=True)
        (folder / camera / "Thumbs.db").touch()
        for stamp_ns, image in zip(FRAMES_NS, images, strict=True):
            cv2.imwrite(str(folder / camera / f"{name(stamp_ns)}.png"), image)
    rows = (",".join(map(str, (stamp_ns, *gyro, *accel))) for stamp_ns, gyro, accel in SAMPLES)
    header = "timestamp,omega_x,omega_y,omega_z,alpha_x,alpha_y,alpha_z"
    (folder / "imu0.csv").write_text("\n".join([header, *rows]))
    return folder


PAIR = {"cam0": PIXELS[:, 0], "cam1": PIXELS[:, 1]}


@pytest.mark.parametrize("name", [str, lambda t: f"{t // SECOND}.{t % SECOND:09}"], ids=["ns", "seconds"])
def test_kalibrs_folder_and_its_zip(tmp_path, name):
    folder = kalibr_folder(tmp_path / "data", PAIR, name)
    assert read(folder) == read(shutil.make_archive(tmp_path / "it", "zip", tmp_path, "data")) == CLEAN


@pytest.mark.parametrize(
    "name", [lambda t: f"frame{t}", lambda t: str(t // 1000), lambda t: str(FRAMES_NS.index(t))]
)
def test_images_that_are_not_named_in_nanoseconds_are_refused(tmp_path, name):
    with pytest.raises(InputError, match="by its stamp in nanoseconds"):
        read(kalibr_folder(tmp_path, PAIR, name))


def test_a_folder_of_four_cameras_gives_the_two_whose_calibration_is_used(asl, euroc, tmp_path):
    others = {"cam0": 0 * PIXELS[:, 0], "cam1": 0 * PIXELS[:, 0]}
    folder = kalibr_folder(tmp_path, others | {"cam2": PIXELS[:, 0], "cam3": PIXELS[:, 1]})
    chain = camchain(euroc.rig, euroc.settings)
    front = {f"cam{2 + k}": chain[f"cam{k}"] | {"rostopic": f"/front/{side}"} for k, side in enumerate(SIDES)}
    write_yaml(folder / "camchain.yaml", chain | front)
    for choice in ({"cameras": "cam2 cam3"}, {"left_topic": "/front/left", "right_topic": "/front/right"}):
        assert (
            content(excerpt(open_recording(folder, configure(recording=folder, **choice).settings))) == CLEAN
        )
    assert read(folder, left_topic="/cam2/image_raw", right_topic="/cam3/image_raw") == CLEAN
    assert read(asl, cameras="cam2 cam3") == CLEAN  # It holds those two alone, under the usual names.


@pytest.mark.parametrize(("swapped", "axis"), [(False, 2), (True, 2), (False, 1)])
def test_two_views_side_by_side_or_stacked(tmp_path, swapped, axis):
    wide = np.concatenate([PIXELS[:, int(swapped)], PIXELS[:, int(not swapped)]], axis=axis)
    write_bag(tmp_path / "bag", "sqlite3", messages(np.stack([wide, wide], axis=1)), Settings())
    for path in (tmp_path / "bag", kalibr_folder(tmp_path / "folder", {"cam0": wide})):
        assert read(path, right_topic="/cam0/image_raw", swap_cameras=swapped) == CLEAN


def zipped(files):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return packed.getvalue()


@pytest.fixture(scope="module")
def sequence(asl):
    return zipped({str(f.relative_to(asl)): f.read_bytes() for f in asl.rglob("*") if f.is_file()})


def test_a_zip_of_zips_runs_its_one_sequence_and_lists_several(sequence, tmp_path):
    file = tmp_path / "hall.zip"
    files = {"hall/MH_01/MH_01.zip": sequence, "hall/MH_01/MH_01.bag": "", "__MACOSX/hall/._MH_01.zip": ""}
    file.write_bytes(zipped(files))
    assert read(file) == CLEAN
    file.write_bytes(zipped(files | {"hall/MH_02/MH_02.zip": "cut"}))
    with pytest.raises(InputError, match="holds MH_01, MH_02: name one") as refusal:
        read(file)
    assert read(str(refusal.value).split("as in ")[1]) == CLEAN
    for name, words in (("MH_02", "is not a zip file"), ("MH_03", "no single MH_03, but MH_01, MH_02")):
        with pytest.raises(InputError, match=words):
            read(file / name)


def test_zips_past_the_limits_are_refused(sequence, tmp_path):
    for inner, words in ((zipped({"deep.zip": sequence}), "in no further zip"), (bytes(10**7), "the limit")):
        (tmp_path / "outer.zip").write_bytes(zipped({"inner.zip": inner}))
        with pytest.raises(InputError, match=words):
            read(tmp_path / "outer.zip")


def kitti_drive(drive, every=1):
    """A car that heads north at 5 m/s. The levelled rates and forces, which are not the IMU's, are all 7."""
    for sensor, stamps in (("image_00", FRAMES_NS), ("image_01", FRAMES_NS), ("oxts", SAMPLES[::every])):
        (drive / sensor / "data").mkdir(parents=True)
        times = (np.datetime64(getattr(stamp, "stamp_ns", stamp), "ns") for stamp in stamps)
        (drive / sensor / "timestamps.txt").write_text("".join(f"{t}\n".replace("T", " ") for t in times))
    for k, side in np.ndindex(PIXELS.shape[:2]):
        cv2.imwrite(str(drive / f"image_0{side}/data/{k:010}.png"), PIXELS[k, side])
    for k, (stamp_ns, gyro, accel) in enumerate(SAMPLES[::every]):
        latitude = 49 + 5 * (stamp_ns - FIRST_NS) / SECOND / 111_209.7  # A degree's length there.
        row = latitude, 8.4, 115, 0, 0, np.pi / 2, 5, 0, 5, 0, 0, *accel, 7, 7, 7, *gyro, *[7] * 10
        (drive / f"oxts/data/{k:010}.txt").write_text(" ".join(map(str, row)))
    return drive


def test_a_kitti_drive(tmp_path):
    drive = kitti_drive(tmp_path / "2011_09_26_drive_0001_extract")
    assert read(drive) == read(kitti_drive(tmp_path / "2011_09_26_drive_0001_sync", every=2)) == CLEAN
    poses = read_ground_truth(drive)
    np.testing.assert_allclose(poses.positions, np.outer(poses.times, [0, 5, 0]), atol=1e-3)
    np.testing.assert_allclose([*poses.velocities[9], *poses.xyzw[9]], [0, 5, 0, 0, 0, 0.5**0.5, 0.5**0.5])
    with pytest.raises(InputError, match=r"has no calib_cam_to_cam\.txt beside it"):
        configure(recording=drive)
    (drive / "oxts/data/0000000003.txt").write_text("49 8.4")
    with pytest.raises(InputError, match=r"0003\.txt must hold 30 numbers"):
        read(drive)


def test_kittis_calibration_is_found_beside_the_drive_or_its_zip(data, tmp_path):
    day = shutil.copytree(data / "calibration_files/kitti_2011_09_26", tmp_path / "raw/2011_09_26")
    day.chmod(0o755)
    shutil.make_archive(tmp_path / "2011_09_26_calib", "zip", day.parent)
    (tmp_path / "drive.zip").write_bytes(zipped({"2011_09_26/drive_extract/oxts/timestamps.txt": ""}))
    expected = configure(calibration=data / "kitti_0039_clip").rig
    rig = configure(recording=tmp_path / "drive.zip").rig
    assert rig.stereo.left == expected.stereo.left
    np.testing.assert_allclose(rig.T_imu_cam, expected.T_imu_cam, atol=1e-6)
    np.testing.assert_allclose(rig.stereo.T_right_left, expected.stereo.T_right_left, atol=1e-6)

    (day / "drive_sync/image_00").mkdir(parents=True)
    synced = configure(recording=day / "drive_sync").rig
    assert (synced.stereo.right.width, synced.stereo.right.fx) == (1242, 721.5377)
    assert synced.stereo.T_right_left[:3, 3] == pytest.approx([-387.5744 / 721.5377, 0, 0], abs=1e-9)
    turn = synced.T_imu_cam[:3, :3].T @ rig.T_imu_cam[:3, :3]
    assert turn[0] == pytest.approx([9.999239e-01, 9.837760e-03, -7.445048e-03], abs=1e-6)


RECORD_TIMES = {
    "images late": lambda topic, t: t + 4 * SECOND * ("cam" in topic),
    "IMU late": lambda topic, t: t + 40 * SECOND * ("imu" in topic),
    "one camera late": lambda topic, t: t + 7 * SECOND * ("cam1" in topic),
    "a backlog grows": lambda topic, t: t + (t - FIRST_NS) * ("cam" in topic),
    "a backlog clears": lambda topic, t: max(t, FIRST_NS + 6 * SECOND + (t - FIRST_NS) // 100),
    "a clock of whole seconds": lambda topic, t: (t // SECOND + 2 * ("cam" in topic)) * SECOND,
    "converted topic by topic": lambda topic, t: (t - FIRST_NS) // 100 + sum(topic.encode()) * SECOND,
}


@pytest.mark.parametrize("name", ["ros1.bag", "ros2", "mcap"])
@pytest.mark.parametrize("recorded", RECORD_TIMES)
def test_a_bag_goes_by_its_stamps_whenever_they_were_recorded(
    asl, bag, tmp_path, monkeypatch, recorded, name
):
    rows = [(topic, RECORD_TIMES[recorded](topic, at), message) for topic, at, message in records(bag)]
    path = write(tmp_path / name, sorted(rows, key=lambda row: row[1]))
    recording, part = open_recording(path, Settings()), read(asl, 5.0, 1.0)
    assert recording.span_ns == (FRAMES_NS[0], FRAMES_NS[-1])
    for held_bytes in (10**6, 5000):  # All of this tiny bag, and a few of its messages.
        monkeypatch.setattr(shared_pass, "_MAX_HELD_BYTES", held_bytes)
        assert content(excerpt(recording)) == CLEAN
        assert content(excerpt(recording, 5.0, 1.0)) == part


def test_a_compressed_bag_is_unpacked_once(bag, tmp_path, monkeypatch):
    path = write(tmp_path / "it.bag", records(bag), [rosbag1.Writer.CompressionFormat.BZ2])
    monkeypatch.setitem(rosbag1.reader.decompressors, "bz2", unpack := Mock(wraps=bz2.decompress))
    assert (read(path), unpack.call_count) == (CLEAN, 1)


def test_a_bag_that_loops_or_has_a_wild_stamp_stays_in_step(bag, tmp_path):
    rows = records(bag)
    again = [(topic, at + 9 * SECOND, message) for topic, at, message in rows]
    looped = read(write(tmp_path / "loop", rows + again))
    for lap in (looped[: len(CLEAN)], looped[len(CLEAN) :]):  # At the seam, a message may pass its neighbour.
        assert (len(lap), lap[5:-5]) == (len(CLEAN), CLEAN[5:-5])
    wild = next(message for topic, at, message in rows if topic == "/imu0" and at == SAMPLES[51].stamp_ns)
    wild.header.stamp = TYPES.Time(2 * 10**9, 0)
    found = [item for item in read(write(tmp_path / "wild", rows)) if item[0] < 2 * 10**18]
    assert len(found) == len(CLEAN) - 1
    assert np.diff([stamp_ns for stamp_ns, _ in found]).min() >= -SECOND // 10

"""Tables as loggers write them, and as spreadsheets save them."""

import re

import numpy as np
import pytest

from maci2_ros import InputError
from maci2_ros.io import columns
from maci2_ros.io.asl import KalibrRecording
from maci2_ros.io.ground_truth import read_ground_truth, read_pose_list
from maci2_ros.io.table import Table

STAMPS = [1403636588763555000, 1403636588768555000]
VALUES = np.array([[0.5, 1, 2, 3, 4, -8.5], [1.5, 1, 2, 3, 4, 8.5]])
HEADER = "#timestamp [ns]," + ",".join(column.name for column in columns.IMU)
CSV = f"{HEADER}\n{STAMPS[0]},0.5,1,2,3,4,-8.5\n{STAMPS[1]},1.5,1,2,3,4,85e-1\n"


def table(header, stamp=str, values=VALUES):
    rows = (",".join([stamp(t), *map(str, row.tolist())]) for t, row in zip(STAMPS, values, strict=True))
    return "\n".join([header, *rows])


def seconds(stamp_ns):
    return f"{stamp_ns // 10**9}.{stamp_ns % 10**9:09}"


def read(folder, text, encoding="utf-8"):
    (folder / "imu0.csv").write_text(text, encoding, newline="")
    return KalibrRecording(folder).imu


ACCEL_FIRST, AXES = np.roll(VALUES, 3, axis=1), "wx,wy,wz,ax,ay,az"
WITH_A_COUNTER = np.insert(VALUES, 3, 4000, axis=1)
DEGREES_AND_G = VALUES / np.repeat([np.pi / 180, 9.80665], 3)
ROS = ",".join(
    f"field.{name}.{axis}" for name in ("angular_velocity", "linear_acceleration") for axis in "xyz"
)
FORMS = {
    "clean": CSV,
    "windows": "\ufeffMy flight\r\n\r\n" + CSV.replace("\n", "\r\n") + ",,,,,,\r\n",
    "decimal commas": CSV.replace(",", ";").replace(".", ","),
    "tabs": CSV.replace(",", "\t"),
    "spaces": CSV.replace(",", ", ").replace("\n", ",\n"),
    "quoted": re.sub(r"([^,\n]+)", r'"\1"', CSV),
    "reversed, with no header": "\n".join(CSV.splitlines()[:0:-1]),
    "unknown names": table("c0,c1,c2,c3,c4,c5,c6"),
    "stamp last": re.sub(r"(?m)^([^,]+),(.+)$", r"\2,\1", CSV),
    "accelerometer first": table("timestamp,ax,ay,az,gx,gy,gz", values=ACCEL_FIRST),
    "Kalibr": table("timestamp,omega_x,omega_y,omega_z,alpha_x,alpha_y,alpha_z"),
    "MAVLink": table("time_usec,xacc,yacc,zacc,xgyro,ygyro,zgyro", lambda t: str(t // 1000), ACCEL_FIRST),
    "PX4": table(
        "timestamp [us],gyro_rad[0],gyro_rad[1],gyro_rad[2],gyro_integral_dt,"
        "accelerometer_m_s2[0],accelerometer_m_s2[1],accelerometer_m_s2[2]",
        lambda t: str(t // 1000),
        WITH_A_COUNTER,
    ),
    "unnamed, with a temperature": table("", values=np.insert(VALUES, 6, 41.5, axis=1)),
    "seconds": table(f"#timestamp [s],{AXES}", seconds),
    "milliseconds": table(f"Time (ms),{AXES}", lambda t: f"{t // 10**6}.{t % 10**6:06}"),
    "rostopic echo": table(f"%time,field.header.stamp,{ROS}", lambda t: f"{t + 10**9},{t}"),
    "split stamp": table(
        f"header.stamp.sec,header.stamp.nanosec,{ROS}", lambda t: seconds(t).replace(".", ",")
    ),
    "units in names": table(
        "t_ns,gyro_x_dps,gyro_y_dps,gyro_z_dps,acc_x_g,acc_y_g,acc_z_g", values=DEGREES_AND_G
    ),
    "a row of units": table(f"time,{AXES}\ns,deg/s,deg/s,deg/s,g,g,g", seconds, DEGREES_AND_G),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_samples(tmp_path, form):
    samples = read(tmp_path, FORMS[form])
    assert samples.stamps_ns.tolist() == STAMPS
    np.testing.assert_allclose(samples.values, VALUES, rtol=1e-12)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_units_beyond_ascii(tmp_path, encoding):
    names = [f"Gyro {axis} (°/s)" for axis in "XYZ"] + [f"Accel {axis} (m/s²)" for axis in "XYZ"]
    values = np.hstack([DEGREES_AND_G[:, :3], VALUES[:, 3:]])
    samples = read(
        tmp_path, table(",".join(["Time [µs]", *names]), lambda t: str(t // 1000), values), encoding
    )
    assert samples.stamps_ns.tolist() == STAMPS
    np.testing.assert_allclose(samples.values, VALUES, rtol=1e-12)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (CSV[:-13], "line 3 has 3 columns"),
        (CSV.replace(str(STAMPS[0]), "1.40364E+18"), "spreadsheet rounds"),
        (CSV.replace("-8.5", "x"), "line 2"),
        (re.sub(r"(\d)(?=(\d{3})+,)", r"\1,", CSV), "thousands separators"),
        (HEADER, "no rows"),
        (table("", values=WITH_A_COUNTER), "which of its 8 columns"),
        (table("timestamp,wx,wy,wz,ax,ay,temperature"), "no column for a_RS_S_z"),
        (table("timestamp,wx,wy,wz,ax,ay,gx"), "`wx` and `gx` could each be"),
        (table("timestamp,wx [LSB],wy,wz,ax,ay,az"), r"the unit of `wx \[LSB\]` is unknown"),
    ],
)
def test_a_damaged_table_is_named(tmp_path, text, words):
    with pytest.raises(InputError, match=words):
        read(tmp_path, text)


@pytest.mark.parametrize(
    ("stamp", "values", "before", "after"),
    [
        (seconds, VALUES, f"timestamp,{AXES}", f"timestamp [s],{AXES}"),
        (lambda t: str(t // 1000), VALUES, f"timestamp [ns],{AXES}", f"timestamp [us],{AXES}"),
        (str, ACCEL_FIRST, "", "timestamp,ax,ay,az,gx,gy,gz"),
    ],
    ids=["seconds", "microseconds", "accelerometer first"],
)
def test_an_ambiguity_is_named_and_the_advised_header_cures_it(tmp_path, stamp, values, before, after):
    advised = re.escape(after.removesuffix(f",{AXES}").removeprefix("timestamp "))
    with pytest.raises(InputError, match=f"header.*{advised}"):
        read(tmp_path, table(before, stamp, values))
    samples = read(tmp_path, table(after, stamp, values))
    assert (samples.stamps_ns.tolist(), samples.values.tolist()) == (STAMPS, VALUES.tolist())


def test_a_list_of_images_may_have_the_name_first(tmp_path):
    (tmp_path / "data.csv").write_text("filename;exposure;time [ms]\nb 2.png;1,5;150\na 1.png;2,5;100\n")
    stamps_ns, names = Table(tmp_path / "data.csv").texts(columns.FILENAME)
    assert (stamps_ns.tolist(), names) == ([10**8, 15 * 10**7], ["a 1.png", "b 2.png"])


def test_a_quaternions_order_goes_by_the_header(tmp_path):
    def write(file, header, quaternion, step):
        file.parent.mkdir(exist_ok=True)
        file.write_text(header + "".join(f"\n{step * k}  1 2 3 {quaternion}" for k in range(12)))
        return file

    write(tmp_path / "mocap0/data.csv", "timestamp x y z qx qy qz qw", "0.6 0 0 0.8", 10**7)
    named = write(tmp_path / "named.txt", "# time tx ty tz qw qx qy qz", "0.8 0.6 0 0", 0.25)
    bare = write(tmp_path / "bare.txt", "# made by hand", "0.6 0 0 0.8", 0.25)
    for poses in (read_ground_truth(tmp_path), read_pose_list(named), read_pose_list(bare)):
        assert (poses.positions[5].tolist(), poses.xyzw[5].tolist()) == ([1, 2, 3], [0.6, 0, 0, 0.8])

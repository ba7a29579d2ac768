"""Words for stamps that cannot be used, the same live and offline."""

from maci2_ros.base.numerics import NS_PER_S


def frozen_stamps(whose: str, stamp_ns: int) -> str:
    return (
        f"the {whose} stamps stay at {stamp_ns / NS_PER_S:.3f} s: have the driver put the time of each "
        "measurement in header.stamp"
    )


def too_fast(whose: str, rate: float, limit: float) -> str:
    return (
        f"the {whose} stamps come at {rate:.0f} Hz, and the limit is {limit:.0f} Hz: lower the rate, or "
        "check that they are in nanoseconds"
    )


def different_clocks(image_ns: int, imu_ns: int) -> str:
    return (
        f"the images are stamped near {image_ns / NS_PER_S:.1f} s and "
        f"the IMU near {imu_ns / NS_PER_S:.1f} s, "
        "so they are on different clocks: have both drivers stamp with "
        "one, and give both the same use_sim_time"
    )

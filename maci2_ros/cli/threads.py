"""Keeps the numerical libraries from spinning worker threads on problems too small for them."""

import os

from maci2_ros.configuration.settings import MAX_IMAGE_SIDE


def use_one_thread() -> None:
    """Call before NumPy and OpenCV are imported. Child processes inherit it."""
    for variable in ("OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ.setdefault(variable, "1")
    os.environ.setdefault("OPENCV_LOG_LEVEL", "OFF")  # A bad image is reported by us, once.
    os.environ.setdefault("OPENCV_IO_MAX_IMAGE_PIXELS", str(MAX_IMAGE_SIDE**2))

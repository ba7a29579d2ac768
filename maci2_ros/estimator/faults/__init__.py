"""Detectors: measurements in, a reason out. They say why there is no state."""

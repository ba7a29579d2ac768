"""Recordings and calibration files."""

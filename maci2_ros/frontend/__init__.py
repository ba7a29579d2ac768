"""Stereo images in, relative poses with their covariance out."""

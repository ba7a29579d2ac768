"""Finds keypoints, and follows them from image to image."""

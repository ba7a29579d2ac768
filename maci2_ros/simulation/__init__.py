"""Rendered images and simulated IMUs with exact ground truth."""

"""Rotations, camera models and the rig."""

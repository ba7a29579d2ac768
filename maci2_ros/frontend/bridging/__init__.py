"""Finds the motion across lost vision, by matching against the keyframes from before it."""

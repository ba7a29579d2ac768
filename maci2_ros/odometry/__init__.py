"""Pose and twist at each IMU sample, by dead reckoning from the newest state. docs/odometry.md explains."""

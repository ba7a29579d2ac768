"""Seeded rigs of every kind, simulated as relative poses and IMU samples, or rendered.

The sensors are modelled from datasheets and physics, and share nothing with the estimator's model of them.
"""

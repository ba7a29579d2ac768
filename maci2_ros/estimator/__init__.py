"""Relative poses and preintegrations in, accepted states out."""

"""The first guess from no guess, and what the motion has shown of the calibration."""

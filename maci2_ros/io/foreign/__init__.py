"""Other programs' calibration files, each rewritten as a Kalibr camchain."""

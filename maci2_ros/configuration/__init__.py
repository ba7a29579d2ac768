"""What a user can set, and which calibration and settings are in force."""

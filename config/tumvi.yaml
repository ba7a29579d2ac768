# The TUM-VI rig, for the data set's calibrated 512x512 recordings.
/**:
  ros__parameters:
    calibration: tumvi
    # The data set has already removed the IMU's constant errors.
    accel_bias_sigma: 0.08
    gyro_bias_sigma: 0.01

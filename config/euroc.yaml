# The EuRoC MAV's VI-Sensor.
/**:
  ros__parameters:
    calibration: euroc
    # Its biases are about 0.14 m/s² and 0.08 rad/s long.
    accel_bias_sigma: 0.1
    gyro_bias_sigma: 0.05

# VBR's sequences. Each brings its own vbr_calib.yaml. Untried on the data set itself.
/**:
  ros__parameters:
    left_topic: /camera_left/image_raw
    right_topic: /camera_right/image_raw
    imu_topic: /imu/data
    # An SBG Ellipse, calibrated at the factory.
    accel_bias_sigma: 0.1
    # Half of VBR's success threshold. At a car's speed, stereo scale alone is worth 0.05 m/s.
    max_velocity_sigma: 0.15

# VBR's sequences. Each brings its own vbr_calib.yaml. Untried on the data set itself.
/**:
  ros__parameters:
    left_topic: /camera_left/image_raw
    right_topic: /camera_right/image_raw
    imu_topic: /imu/data
    # An SBG Ellipse, calibrated at the factory.
    accel_bias_sigma: 0.1

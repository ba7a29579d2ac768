# Stereolabs ZED cameras with an IMU, with zed_wrapper. Not tried on hardware: the names are from the driver's source.
# In the driver's common_stereo.yaml, set video.publish_left_right and video.publish_gray to true, and
# sensors.sensors_pub_rate to 400. Launch it with publish_imu_tf:=true.
/**:
  ros__parameters:
    calibration: driver
    left_topic: /zed/zed_node/left/gray/rect/image
    right_topic: /zed/zed_node/right/gray/rect/image
    imu_topic: /zed/zed_node/imu/data

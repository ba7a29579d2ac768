# Luxonis OAK-D, with depthai_ros_driver 2.10. Not tried on hardware: the names are from the driver's source.
# In the driver's parameters, set left.i_publish_topic and right.i_publish_topic to true,
# and on a Pro, camera.i_laser_dot_brightness to 0.
/**:
  ros__parameters:
    calibration: driver
    left_topic: /oak/left/image_raw
    right_topic: /oak/right/image_raw
    imu_topic: /oak/imu/data

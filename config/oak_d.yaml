# Luxonis OAK-D. Checked against the source of depthai-ros 3.3.0, 3.2.1 and 2.12.2, and not tried on hardware.
#   ros2 launch depthai_ros_driver driver.launch.py camera_model:=OAK-D-PRO params_file:=driver.yaml
# Give your own model: the default is a Pro, with a Pro's geometry. In driver.yaml:
#   /**:
#     ros__parameters:
#       left: {i_publish_topic: true}
#       right: {i_publish_topic: true}
#       driver: {r_laser_dot_intensity: 0.0}  # Version 3's projector.
#       camera: {i_laser_dot_brightness: 0}   # Version 2's.
# On Jazzy, version 3 is the package depthai_ros_driver_v3. depthai_ros_driver is version 2, with camera.launch.py.
/**:
  ros__parameters:
    calibration: driver
    left_topic: /oak/left/image_raw
    right_topic: /oak/right/image_raw
    imu_topic: /oak/imu/data

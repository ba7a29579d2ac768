# Stereolabs ZED cameras with an IMU, with zed_wrapper 5.1 or later: earlier ones name the topics otherwise.
# Checked against the source of 5.4.1, and not tried on hardware.
#   ros2 launch zed_wrapper zed_camera.launch.py camera_model:=zed2i publish_imu_tf:=true enable_ipc:=false \
#       ros_params_override_path:=driver.yaml
# Give your own model. With IPC on, the driver sends the IMU's transform to /tf, not /tf_static. In driver.yaml:
#   /**:
#     ros__parameters:
#       video: {publish_left_right: true, publish_gray: true}
#       sensors: {sensors_pub_rate: 400.0}  # An integer is refused.
/**:
  ros__parameters:
    calibration: driver
    left_topic: /zed/zed_node/left/gray/rect/image
    right_topic: /zed/zed_node/right/gray/rect/image
    imu_topic: /zed/zed_node/imu/data

# RealSense D435i and D455. Checked against the source of realsense2_camera 4.58.2, and not tried on hardware.
#   ros2 launch realsense2_camera rs_launch.py enable_infra1:=true enable_infra2:=true \
#       enable_gyro:=true enable_accel:=true unite_imu_method:=2
#   ros2 param set /camera/camera depth_module.emitter_enabled 0
/**:
  ros__parameters:
    calibration: driver
    left_topic: /camera/camera/infra1/image_rect_raw
    right_topic: /camera/camera/infra2/image_rect_raw
    imu_topic: /camera/camera/imu

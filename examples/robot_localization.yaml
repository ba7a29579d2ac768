# Starts robot_localization's filter from /maci2/odometry. Its set_pose service would zero the velocity.
#   ros2 run robot_localization ekf_node --ros-args --params-file robot_localization.yaml
# TF must join base_link to the IMU's frame.
ekf_filter_node:
  ros__parameters:
    world_frame: odom
    odom_frame: odom
    base_link_frame: base_link
    odom0: /maci2/odometry
    odom0_pose_use_child_frame: true  # The pose is the IMU's, not base_link's.
    # Roll, pitch and velocity. Position and yaw start anew with each epoch, so they are left out.
    odom0_config: [false, false, false,
                   true,  true,  false,
                   true,  true,  true,
                   false, false, false,
                   false, false, false]

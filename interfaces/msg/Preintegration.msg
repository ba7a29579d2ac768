# What the IMU felt from one keyframe to the next, gravity not removed, in its frame at the start.

std_msgs/Header header          # The end keyframe's stamp, on the camera's clock; the IMU's frame.
builtin_interfaces/Time start   # The start keyframe's stamp. Both stamps equal the RelativePose's.
uint64 track_id
uint32 sequence                 # How many this node has published before.

# The corrected samples, integrated with zero bias.
geometry_msgs/Vector3 delta_position
geometry_msgs/Quaternion delta_rotation
geometry_msgs/Vector3 delta_velocity

# Errors are (position, rotation, velocity), with R_true = delta_rotation * exp(error). Row-major.
float64[81] covariance
float64[54] bias_jacobian       # 9 x 6, by the gyro bias and then the accelerometer bias.

# The N samples that span the interval. Each has six channels: rad/s, then m/s^2.
float64[] times                 # N: seconds from the interval's start, the time offset applied.
float64[] raw                   # N x 6.
float64[] corrected             # N x 6: after the IMU model.
float64[] noise                 # N x 6: squared noise densities, in (unit / sqrt(Hz))^2.
float64[9] initial_variance     # The diagonal that the covariance's propagation starts from.

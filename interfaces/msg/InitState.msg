# The IMU's state at one keyframe. It holds only at its stamp. Check `valid` first.
# The world is z-up, with its origin at the epoch's first keyframe.

std_msgs/Header header               # The keyframe's time, on the IMU's clock; the world frame.
string child_frame_id                # The IMU's frame.
int64 stamp_ns                       # header.stamp in nanoseconds.

bool valid                           # False withdraws the last state; the numbers are then zero.
string reason                        # If not valid: a code, such as "tracking_lost", for programs.
string status                        # If not valid: the cause and the cure, for people.
uint32 epoch                         # Rises whenever the world frame restarts.

geometry_msgs/Vector3 gravity        # In the IMU frame, m/s^2, pointing down.
geometry_msgs/Vector3 velocity       # Of the IMU, in the IMU frame, m/s.
geometry_msgs/Quaternion orientation # IMU to world.
geometry_msgs/Point position         # Of the IMU in the world, m.
geometry_msgs/Vector3 gyro_bias      # To subtract from the raw samples, rad/s.
geometry_msgs/Vector3 accel_bias     # To subtract from the raw samples, m/s^2. With what the gain makes of gravity.
float64[16] t_imu_cam                # T_imu_cam, 4 x 4, row-major: left camera to IMU.
float64 time_offset                  # t_imu = t_cam + time_offset, in seconds.

float64 gravity_sigma_deg            # The expected RMS error of gravity's direction. Degrees, until the rig turns.
float64 velocity_sigma               # The expected RMS error of the velocity vector, m/s.

# 22 x 22, row-major. Rotations are perturbed on the left, R_true = exp(error) * R; the rest add.
#    0- 2  position, world frame           12-14  accel_bias, IMU frame
#    3- 5  orientation, world axes         15-17  T_imu_cam's translation, IMU frame
#    6- 8  velocity, IMU frame             18-20  T_imu_cam's rotation, IMU axes
#    9-11  gyro_bias, IMU frame            21     time_offset
# Gravity's error is that of the orientation about x and y.
float64[484] covariance

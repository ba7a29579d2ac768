# A state as dead reckoning needs it. The initializer sends it to the IMU node while fast_odometry is wanted.

std_msgs/Header header          # The keyframe's time, on the IMU's clock; the world frame.
string reason                   # If not empty, there is no state: one of InitState's codes. The rest is zero.
uint32 epoch

geometry_msgs/Pose pose         # Of the IMU in the epoch's world.
geometry_msgs/Vector3 velocity  # In the IMU frame.

# truth = inverse_gain * (sample - bias), for a sample that has been through the IMU model. Gyro first.
bool learned                    # False for the raw model, which also replaces a learned one that does not fit.
float64[6] bias
float64[36] inverse_gain        # 6 x 6, row-major.
float64[6] noise_scales         # The noise's variance over the model's.
float64[6] walk                 # The variance that each bias gains in a second.

# 33 x 33, row-major: InitState's first nine; the biases; the gyro's and the accelerometer's 3 x 3 gains.
float64[1089] covariance

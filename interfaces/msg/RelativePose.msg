# The left camera's motion from one keyframe to the next.

std_msgs/Header header          # The end keyframe's stamp, on the camera's clock; the left camera's frame.
builtin_interfaces/Time start   # The start keyframe's stamp.
uint64 track_id                 # Changes when the frontend restarts or the clock jumps.

bool valid                      # False when tracking was lost. The IMU then bridges the interval.
string lost                     # Why, for people.
string reason                   # Why, as one of InitState's codes. Any other counts as "tracking_lost".
uint32 inliers

geometry_msgs/Pose pose         # T_start_end: the end camera in the start camera's frame.

# Errors are (x, y, z, rotation about x, y, z) in the end frame: T_true = T_start_end * exp(error).
# Matrices are row-major. covariance = match_covariance + shared_jacobian * shared_jacobian^T.
# K is 15. Another frontend may fill `covariance` alone, and leave the shared arrays empty.
float64[36] covariance
float64[36] match_covariance    # The part that is new in each interval.
float64[] shared_jacobian       # 6 x K: the effect of K unit-variance errors s that all intervals share.

# What the matches say of s: it costs s^T * shared_information * s + 2 * shared_gradient^T * s.
float64[] shared_information    # K x K.
float64[] shared_gradient       # K.

# With one camera, lengths are in a unit of their own, and later images improve on earlier poses.
bool one_camera                 # If false, lengths are in metres, and the rest is empty.
float64[] revised_poses         # N x 4 x 4: T_start_end of the N intervals before this one, oldest first.
float64[] revised_covariances   # N x 6 x 6: their match_covariance.
float64[] revised_jacobians     # N x 6 x 15: their shared_jacobian. They take this message's shared information and gradient.
float64 unit_variance           # Of the unit's logarithm, against the intervals before those. Infinite: a new unit.

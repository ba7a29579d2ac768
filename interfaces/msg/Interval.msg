# A keyframe interval, sent before its RelativePose is ready, so that the IMU node can work meanwhile.

std_msgs/Header header          # The end keyframe's stamp, on the camera's clock; the left camera's frame.
builtin_interfaces/Time start   # The start keyframe's stamp.
uint64 track_id

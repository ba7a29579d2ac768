"""IMU samples in, preintegrated intervals out."""

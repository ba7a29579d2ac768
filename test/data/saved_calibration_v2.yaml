cam0:
  T_cam_imu:
  - [0.0, -1.0, 0.0, 0.0625]
  - [0.0, 0.0, -1.0, 0.5]
  - [1.0, 0.0, 0.0, -0.25]
  - [0.0, 0.0, 0.0, 1.0]
  camera_model: pinhole
  intrinsics: [400.0, 401.0, 320.0, 240.0]
  distortion_model: radtan
  distortion_coeffs: [-0.1, 0.02, 0.0, 0.0, 0.004]
  resolution: [640, 480]
  rostopic: /cam0/image_raw
  timeshift_cam_imu: 0.012
  cam_overlaps: [1]
  maci2:
    format_version: 2
    translation_sigma: [0.003, 0.004, 0.5]
    rotation_sigma: [0.002, 0.0025, 0.001]
    timeshift_sigma: 0.0002
    calibration_covariance:
    - [9e-06, 0.0, 0.0, 3e-06, 0.0, 0.0, 0.0]
    - [0.0, 1.6e-05, 0.0, 0.0, 0.0, 0.0, 0.0]
    - [0.0, 0.0, 0.25, 0.0, 0.0, 0.0, 0.0]
    - [3e-06, 0.0, 0.0, 4e-06, 0.0, 0.0, 0.0]
    - [0.0, 0.0, 0.0, 0.0, 6.25e-06, 0.0, 0.0]
    - [0.0, 0.0, 0.0, 0.0, 0.0, 1e-06, 0.0]
    - [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 4e-08]
    accel_bias: [0.1, -0.2, 0.05]
    accel_bias_sigma: [0.03, 0.02, 0.01]
    imu_intrinsics:
    - [1.02, 0.0, 0.0, 0.0, 0.0, 0.0]
    - [0.0, 0.97, 0.0, 0.0, 0.0, 0.0]
    - [0.0, 0.0, 1.0, 0.0, 0.0, 0.0]
    - [0.0, 0.0, 0.0, 1.01, 0.0, 0.0]
    - [0.0, 0.0, 0.0, 0.0, 1.0, 0.0]
    - [0.0, 0.0, 0.0, 0.0, 0.0, 0.99]
    baseline_scale: 1.04
    imu0: {gyroscope_noise_density: 0.0002, accelerometer_noise_density: 0.002, gyroscope_random_walk: 2e-05, accelerometer_random_walk: 0.003, rostopic: /imu0, update_rate: 200.0}
cam1:
  T_cam_imu:
  - [0.0, -1.0, 0.0, -0.0625]
  - [0.0, 0.0, -1.0, 0.5]
  - [1.0, 0.0, 0.0, -0.25]
  - [0.0, 0.0, 0.0, 1.0]
  camera_model: pinhole
  intrinsics: [400.0, 401.0, 320.0, 240.0]
  distortion_model: radtan
  distortion_coeffs: [-0.1, 0.02, 0.0, 0.0, 0.004]
  resolution: [640, 480]
  rostopic: /cam1/image_raw
  timeshift_cam_imu: 0.012
  T_cn_cnm1:
  - [1.0, 0.0, 0.0, -0.125]
  - [0.0, 1.0, 0.0, 0.0]
  - [0.0, 0.0, 1.0, 0.0]
  - [0.0, 0.0, 0.0, 1.0]
  cam_overlaps: [0]

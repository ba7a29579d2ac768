# Figures from the TUM-VI data set (Schubert et al., IROS 2018, CC BY 4.0).
cam0:
  rostopic: /cam0/image_raw
  resolution: [512, 512]
  camera_model: pinhole
  intrinsics: [190.9784772, 190.9733071, 254.9317061, 256.8974429]
  distortion_model: equidistant
  distortion_coeffs: [0.0034823894, 0.0007150348, -0.0020532361, 0.0002029367]
  T_cam_imu:
    - [-0.99952503787, 0.0296153438859, -0.00852232821165, 0.0472798822491]
    - [0.00750191850741, -0.0343973606139, -0.99938007925, -0.0474432321434]
    - [-0.0298901303164, -0.99896934537, 0.0341588512739, -0.0681999605066]
    - [0, 0, 0, 1]
  timeshift_cam_imu: 0.0  # The data set's stamps are synchronized.
cam1:
  rostopic: /cam1/image_raw
  resolution: [512, 512]
  camera_model: pinhole
  intrinsics: [190.4423697, 190.4344385, 252.5994972, 254.9172306]
  distortion_model: equidistant
  distortion_coeffs: [0.0034003171, 0.0017662782, -0.0026631257, 0.0003299517]
  T_cam_imu:
    - [-0.999511048498, 0.0302991163766, -0.00772188302873, -0.0536974346889]
    - [0.00810407926382, 0.0125116437202, -0.999888885162, -0.0461317379236]
    - [-0.0301991362459, -0.999462566742, -0.0127510725739, -0.071492612842]
    - [0, 0, 0, 1]
imu0:
  rostopic: /imu0
  gyroscope_noise_density: 0.00016
  accelerometer_noise_density: 0.0028
  gyroscope_random_walk: 0.000022
  accelerometer_random_walk: 0.00086

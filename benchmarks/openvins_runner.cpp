// Runs OpenVINS on an ASL folder, for openvins.py. Link it with OpenVINS's library, built without ROS.
//   openvins_runner ESTIMATOR_CONFIG CAMERAS FOLDER OUTPUT [LINE_OF_TO_OPENVINS]
// CAMERAS is 1 or 2. The config must agree: for one, it has max_cameras: 1 and use_stereo: false.
// It writes the pose at each IMU sample, as OpenVINS's odomimu topic has it, in TUM's format.
#include <fstream>
#include <iomanip>
#include <iostream>
#include <sstream>

#include "../examples/openvins_handover.h"
#include "state/Propagator.h"
#include "utils/sensor_data.h"

using Row = std::vector<std::string>;

static std::vector<Row> rows(const std::string &folder) {
  std::vector<Row> table;
  std::ifstream file(folder + "/data.csv");
  for (std::string line; std::getline(file >> std::ws, line);) {
    if (line[0] == '#') continue;
    std::istringstream cells(line.substr(0, line.find('\r')));
    table.emplace_back();
    for (std::string cell; std::getline(cells, cell, ',');) table.back().push_back(cell);
  }
  return table;
}

static double seconds(const Row &row) { return std::stoll(row[0]) * 1e-9; }

static double hand_over(HandedOverVio &vio, const std::string &line) {
  Eigen::Matrix<double, 17, 1> mean;
  Eigen::Matrix<double, 15, 15> covariance;
  std::istringstream numbers(line);
  for (int i = 0; i < mean.size(); i++) numbers >> mean(i);
  for (int i = 0; i < covariance.size(); i++) numbers >> covariance(i);
  if (!numbers) throw std::invalid_argument("the line must come from to_openvins.py --covariance");
  vio.start(mean, covariance);
  return mean(0);
}

int main(int count, char **arguments) {
  if (count < 5) return 2;
  auto parser = std::make_shared<ov_core::YamlParser>(arguments[1]);
  ov_core::Printer::setPrintLevel("ERROR");
  ov_msckf::VioManagerOptions options;
  options.print_and_load(parser);
  if (!parser->successful()) return 2;
  const int sides = std::stoi(arguments[2]);
  if (options.state_options.num_cameras != sides || options.use_stereo != (sides == 2)) {
    std::cerr << arguments[1] << " must have max_cameras: " << sides << " and use_stereo: " << std::boolalpha << (sides == 2) << '\n';
    return 2;
  }
  options.num_opencv_threads = 0;
  options.use_multi_threading_subs = options.use_multi_threading_pubs = false;
  HandedOverVio vio(options);
  const double start = count > 5 ? hand_over(vio, arguments[5]) : 0.0;

  const std::string folder = std::string(arguments[3]) + "/mav0/", cameras[] = {folder + "cam0", folder + "cam1"};
  const std::vector<Row> images[] = {rows(cameras[0]), rows(cameras[1])};
  std::ofstream output(arguments[4]);
  output << std::fixed << std::setprecision(8);
  size_t next = 0;
  for (const Row &row : rows(folder + "imu0")) {
    ov_core::ImuData sample;
    sample.timestamp = seconds(row);
    for (int i = 0; i < 3; i++) sample.wm(i) = std::stod(row[1 + i]), sample.am(i) = std::stod(row[4 + i]);
    if (sample.timestamp < start - 0.1) continue;
    vio.feed_measurement_imu(sample);

    const double reached = sample.timestamp - vio.get_state()->_calib_dt_CAMtoIMU->value()(0);
    for (; next < images[0].size() && seconds(images[0][next]) < reached; next++) {
      ov_core::CameraData frame;
      frame.timestamp = seconds(images[0][next]);
      if (frame.timestamp < start + 0.005) continue;
      for (int side = 0; side < sides; side++) {
        const cv::Mat image = cv::imread(cameras[side] + "/data/" + images[side][next][1], cv::IMREAD_GRAYSCALE);
        frame.sensor_ids.push_back(side);
        frame.images.push_back(image);
        frame.masks.push_back(options.use_mask ? options.masks.at(side) : cv::Mat::zeros(image.size(), CV_8UC1));
      }
      vio.feed_measurement_camera(frame);
    }
    if (next == images[0].size()) break;

    Eigen::Matrix<double, 13, 1> now;
    Eigen::Matrix<double, 12, 12> covariance;
    if (vio.initialized() && vio.get_propagator()->fast_state_propagate(vio.get_state(), sample.timestamp, now, covariance)) {
      output << sample.timestamp;
      for (int i : {4, 5, 6, 0, 1, 2, 3}) output << ' ' << now(i);
      output << '\n';
    }
  }
}

// Starts OpenVINS from a line of `to_openvins.py --covariance`. Use this class in place of its VioManager.
#pragma once

#include "core/VioManager.h"
#include "state/State.h"
#include "state/StateHelper.h"
#include "track/TrackBase.h"

class HandedOverVio : public ov_msckf::VioManager {
public:
  using VioManager::VioManager;

  // Call it before any data. Then feed the IMU from just before the state's time, and the images after it.
  void start(const Eigen::Matrix<double, 17, 1> &mean, const Eigen::Matrix<double, 15, 15> &covariance) {
    initialize_with_gt(mean);
    ov_msckf::StateHelper::set_initial_covariance(state, covariance, {state->_imu});
    // Only its own initializer lifts the start-up limit, init_max_features.
    trackFEATS->set_num_features(params.num_pts / params.state_options.num_cameras);
  }
};

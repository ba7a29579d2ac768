"""Waits for a valid state that is certain enough from the running nodes, and prints it."""

import rclpy
from maci2_interfaces.msg import InitState
from rclpy.qos import DurabilityPolicy, QoSProfile

# What your robot can start on. Until an unknown IMU has been tilted, gravity is known to about 5 deg.
MAX_GRAVITY_SIGMA_DEG, MAX_VELOCITY_SIGMA = 2.0, 0.1


def usable(state):
    certain = state.gravity_sigma_deg <= MAX_GRAVITY_SIGMA_DEG and state.velocity_sigma <= MAX_VELOCITY_SIGMA
    return state.valid and certain


def wait_for_state(node):
    """The topic is latched, so a state that already stands comes at once."""
    received = []
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    subscription = node.create_subscription(InitState, "/maci2/init_state", received.append, latched)
    while not (received and usable(received[-1])):
        rclpy.spin_once(node)
    node.destroy_subscription(subscription)
    return received[-1]


if __name__ == "__main__":
    rclpy.init()
    state = wait_for_state(rclpy.create_node("wait_for_state"))
    down, velocity = state.gravity, state.velocity
    print(f"stamp     {state.stamp_ns} ns")
    print(f"gravity   {down.x:.4f} {down.y:.4f} {down.z:.4f} m/s², to {state.gravity_sigma_deg:.2f} deg")
    print(f"velocity  {velocity.x:.4f} {velocity.y:.4f} {velocity.z:.4f} m/s, to {state.velocity_sigma:.4f}")

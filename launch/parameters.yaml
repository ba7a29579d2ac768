# What init.launch.py gives the nodes. A rig's own settings are in its config.
/**:
  ros__parameters:
    # Every node reads the same files, and would find the same mistake.
    report_bad_setup: false
/**/initializer:
  ros__parameters:
    report_bad_setup: true

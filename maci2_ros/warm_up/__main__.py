"""`python -m maci2_ros.warm_up` compiles ahead of the first start. That takes minutes, once."""

from maci2_ros.configuration.request import configure
from maci2_ros.pipeline.frontend import warm_up_frontend
from maci2_ros.pipeline.initializer import warm_up_initializer
from maci2_ros.pipeline.odometer import warm_up_odometer

if __name__ == "__main__":
    default = configure()
    warm_up_frontend(default.settings)
    warm_up_initializer(default.rig, default.settings)
    warm_up_odometer(default.rig, default.settings)

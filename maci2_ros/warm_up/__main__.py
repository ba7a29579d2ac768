"""`python -m maci2_ros.warm_up` compiles ahead of the first start. That takes minutes, once."""

from maci2_ros.configuration.request import configure
from maci2_ros.pipeline.frontend import warm_up_frontend
from maci2_ros.pipeline.initializer import warm_up_initializer
from maci2_ros.pipeline.odometer import warm_up_odometer

if __name__ == "__main__":
    for setup in (configure(), configure(cameras="cam0")):
        warm_up_frontend(setup.settings)
        warm_up_initializer(setup.rig, setup.settings)
        warm_up_odometer(setup.rig, setup.settings)

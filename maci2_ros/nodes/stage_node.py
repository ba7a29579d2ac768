"""A node that runs one stage of the pipeline, and starts it again when a driver's calibration comes."""

from maci2_ros.base.errors import InputError
from maci2_ros.configuration.request import Configuration
from maci2_ros.configuration.settings import DRIVER, USE_ONE_CAMERA
from maci2_ros.io.archives import free_temporary_space
from maci2_ros.io.calibration_export import camchain
from maci2_ros.io.driver_calibration import name_info_topics
from maci2_ros.nodes.base import Maci2Node
from maci2_ros.nodes.driver_input import DriverInput


class StageNode(Maci2Node):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        free_temporary_space()
        self._driver = DriverInput(self, self.settings, self._on_driver) if self.follows_driver else None
        self.from_driver, self._refusal = False, ""

    def start(self) -> None:
        """Make the stage anew, from `self.configuration`."""
        raise NotImplementedError

    def check(self) -> None:
        """Called a few times a second, to check on the inputs."""
        raise NotImplementedError

    @property
    def uncalibrated(self) -> str:
        """Why the configuration is only a stand-in, with which no data may be taken; or nothing."""
        driver = self._driver
        if self._refusal or self.from_driver or driver is None:
            return self._refusal
        if not (driver.published or driver.collected.infos or self.request.settings.calibration == DRIVER):
            return ""
        topics = name_info_topics(self.request.settings)
        alone = "" if self.settings.mono else f"; or, {USE_ONE_CAMERA}"
        cure = f"if there is none, give a calibration file{alone}"
        return f"waiting for the driver's CameraInfo on {topics}: {cure}"

    @property
    def expects_input(self) -> bool:
        """With a recording, only while it plays."""
        return not self.options.bag or bool(self.peers(self.settings.imu_topic)[0])

    def watch(self) -> None:
        if self._driver:
            self._driver.refresh()
        self.check()

    def _on_driver(self) -> None:
        assert self._driver is not None
        try:
            if (calibration := self._driver.collected.result()) is None:
                return
            configuration = self.request.resolve(calibration)
        except InputError as error:
            self._refusal = str(error)
            return
        changed = not self.from_driver or _content(configuration) != _content(self.configuration)
        self.from_driver, self._refusal = True, ""
        if changed:
            self.configuration = configuration
            self.start()


def _content(configuration: Configuration) -> object:
    return camchain(configuration.rig, configuration.settings), configuration.settings

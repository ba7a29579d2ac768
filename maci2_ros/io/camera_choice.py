"""Which of a calibration's cameras are in use, and on which topics."""

from collections.abc import Callable, Mapping

from maci2_ros.base.errors import InputError
from maci2_ros.configuration.settings import Settings


def usual_topic(camera: int) -> str:
    return f"/cam{camera}/image_raw"


def choose_cameras(topics: Mapping[int, str], settings: Settings, where: str) -> tuple[int, ...]:
    """`topics` has each camera's, by its number. The default topics may mean that none were given."""
    if numbers := settings.camera_numbers:
        if not set(numbers) <= topics.keys():
            raise InputError(f"{where} has only {_listed(topics)}: cameras must name one or two of those")
        return numbers
    if len(topics) == 1:
        return tuple(topics)
    if len(topics) > 2 and (matched := matching_cameras(topics, settings)):
        return matched
    if settings.image_topics != Settings().image_topics:
        require_first_two(topics, settings, where)
    return 0, 1


def require_first_two(topics: Mapping[int, str], settings: Settings, where: str) -> None:
    """Of three or more cameras, cam0 and cam1 are right only for their own topics, or if they are named."""
    if len(topics) > 2 and not settings.cameras and matching_cameras(topics, settings) != (0, 1):
        raise InputError(
            f"{where} has {_listed(topics)}, and {' and '.join(settings.image_topics)} are not two of those "
            "topics: give both left_topic and right_topic, or say which cameras they are, as in "
            'cameras "cam2 cam3"'
        )


def _listed(topics: Mapping[int, str]) -> str:
    return ", ".join(f"cam{number} on {topic}" for number, topic in topics.items())


def matching_cameras(topics: Mapping[int, str], settings: Settings) -> tuple[int, int] | None:
    """The two whose topics are the settings', if there is no doubt."""
    for same in (_same_topic, _same_but_for_a_namespace, _same_camera):
        left, right = (
            _cameras_on(topic, topics, same) for topic in (settings.left_topic, settings.right_topic)
        )
        if settings.side_by_side and len(left) == 2:
            return left[0], left[1]
        if len(left) == len(right) == 1 and left != right:
            return left[0], right[0]
    return None


def _cameras_on(topic: str, topics: Mapping[int, str], same: Callable[[str, str], bool]) -> list[int]:
    def plain(name: str) -> str:
        return "/" + name.removesuffix("/compressed").strip("/")

    return [number for number, own in topics.items() if same(plain(topic), plain(own))]


def _same_topic(a: str, b: str) -> bool:
    return a == b


def _same_but_for_a_namespace(a: str, b: str) -> bool:
    return a.endswith(b) or b.endswith(a)


def _same_camera(a: str, b: str) -> bool:
    """As image_raw and image_mono are."""
    return a.rpartition("/")[0] == b.rpartition("/")[0] != ""

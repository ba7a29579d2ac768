"""Which of a calibration's cameras are in use, and on which topics."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from maci2_ros.base.errors import InputError
from maci2_ros.configuration.settings import TOPICS, Settings

_INFO_TOPICS = "left_info_topic", "right_info_topic"


class OnlyOneCamera(InputError):
    """A recording has one camera where the settings ask for two."""

    def __init__(self, where: object, number: int) -> None:
        self.camera = f"cam{number}"
        super().__init__(
            f"{where} has only one camera's images: to use it alone, set cameras to {self.camera}"
        )


def camera_on(side: int, settings: Settings) -> int:
    """Which of a pair has the left topic's images, side 0, or the right topic's."""
    return settings.camera_sources[side ^ settings.swap_cameras]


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


def camera_settings(numbers: tuple[int, ...], topics: Mapping[int, str]) -> dict[str, str]:
    """The settings that select these cameras. One camera's topic has the place that it has in a pair."""
    pair = numbers if len(numbers) == 2 else sorted((numbers[0], numbers[0] ^ 1))
    # A partner that does not exist must not share the topic, as two views in one image do.
    named = [topics.get(k, "" if usual_topic(k) in topics.values() else usual_topic(k)) for k in pair]
    return dict(zip(TOPICS, named, strict=True)) | {"cameras": " ".join(f"cam{k}" for k in numbers)}


def with_lone_topic(given: Mapping[str, Any], camera: int) -> dict[str, Any]:
    """An image topic that is given alone is the one camera's, under either name."""
    own, other = camera % 2, 1 - camera % 2
    named = [side for side in (own, other) if given.get(TOPICS[side])]
    if len(named) != 1:
        return dict(given)
    moved = {
        names[own]: given[names[named[0]]] for names in (TOPICS, _INFO_TOPICS) if names[named[0]] in given
    }
    return {**given, **moved, TOPICS[other]: "", _INFO_TOPICS[other]: ""}


def on_own_topic(topics: Mapping[int, str], settings: Settings, left_first: bool, where: str) -> Settings:
    """For one camera: with the pair's topics exchanged, if the calibration has it on the other of them.

    Where the calibration is of a pair with the left camera first, such topics mend exchanged cables.
    """
    (camera,) = settings.camera_numbers or ()
    pair = settings.left_topic, settings.right_topic
    own, other = (_cameras_on(pair[k % 2], topics, _same_but_for_a_namespace) for k in (camera, camera + 1))
    if camera in own or (left_first and all(pair)):
        return settings
    if camera in other:
        return replace(settings, left_topic=pair[1], right_topic=pair[0])
    if own and not all(pair):
        raise InputError(
            f"{where} has {_listed(topics)}, so {pair[camera % 2]} is not cam{camera}'s: set cameras to "
            f"cam{own[0]}, or give both left_topic and right_topic"
        )
    return settings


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

    return [number for number, own in topics.items() if topic and same(plain(topic), plain(own))]


def _same_topic(a: str, b: str) -> bool:
    return a == b


def _same_but_for_a_namespace(a: str, b: str) -> bool:
    return a.endswith(b) or b.endswith(a)


def _same_camera(a: str, b: str) -> bool:
    """As image_raw and image_mono are."""
    return a.rpartition("/")[0] == b.rpartition("/")[0] != ""

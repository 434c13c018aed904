import numpy as np
import pytest

from edgeheads import Detections
from tests.support.scenes import HEAD_SIZE, render_frame
from tests.temporal.scenes import get_frame_times, make_detections, run_tracker

FPS = 4
SITE = np.array([160, 180])
LEARNED_SECONDS = 70


def is_site_reported(get_center=lambda time: SITE, score=0.5, has_walkers=True, edit_image=None, start_time=0, gap=0):
    """Return whether a head that is at `get_center(time)` is reported in each frame, while people walk above it."""
    steps = []
    for time in get_frame_times(start_time + 100, FPS):
        centers, scores = ([get_center(time)], [score]) if time >= start_time else ([], [])
        if has_walkers and time % 10 < 4:
            centers, scores = [*centers, (50 + 2 * HEAD_SIZE * (time % 10), 60)], [*scores, 0.9]
        image = render_frame(*centers)
        if edit_image:
            edit_image(image, time)
        steps.append(
            (
                image,
                make_detections(*centers, score=scores) if centers else Detections.empty(),
                time + gap * (time > 0.5),
            )
        )
    return np.array([(heads.centres[:, 1] > 120).any() for heads in run_tracker(steps)])[start_time * FPS :]


def test_rigid_low_score_detection_is_suppressed_after_one_minute():
    is_reported = is_site_reported()
    assert is_reported[: 55 * FPS].all() and not is_reported[LEARNED_SECONDS * FPS :].any()


def turn_head(image, time):
    if time % 8 > 6:
        head = image[SITE[1] - 12 : SITE[1] + 12, SITE[0] - 12 : SITE[0] + 12]
        head[:, :12] //= 3


@pytest.mark.parametrize(
    "person",
    [
        {"get_center": lambda time: SITE - (max(2 - time, 0) * 2 * HEAD_SIZE, 0)},
        {"score": 0.8},
        {"has_walkers": False},
        {"edit_image": turn_head},
        {"start_time": 40},
        {"gap": 10},
    ],
    ids=["walked in", "confident", "still room", "turns head", "appeared later", "after outage"],
)
def test_still_person_is_never_suppressed(person):
    assert is_site_reported(**person)[FPS:].all()


def test_person_in_front_of_fixture_is_reported():
    def cover_fixture(image, time):
        if time >= 75:
            turn_head(image, 7)

    is_reported = is_site_reported(edit_image=cover_fixture)
    assert not is_reported[LEARNED_SECONDS * FPS : 75 * FPS].any() and is_reported[75 * FPS :].all()


def test_fixture_is_learned_although_its_box_jitters():
    rng, steps = np.random.default_rng(0), []
    for time in get_frame_times(80, FPS):
        walker = (50 + 2 * HEAD_SIZE * abs(time % 8 - 4), 60)
        detections = make_detections(SITE + rng.uniform(-2, 2, 2), walker, score=(0.5, 0.9))
        steps.append((render_frame(SITE, walker), detections, time))
    assert [len(heads) for heads in run_tracker(steps)[LEARNED_SECONDS * FPS :]] == [1] * 10 * FPS

import cv2
import numpy as np
import pytest

from edgeheads import InputError, Zone
from edgeheads.counting import ZoneVisit
from tests.counting.frames import make_frame

LEFT_HALF = [(0, 0), (0.5, 0), (0.5, 1), (0, 1)]
RIGHT_HALF = [(0.5, 0), (1, 0), (1, 1), (0.5, 1)]


def test_update_reports_occupancy_and_dwell():
    zone = Zone(LEFT_HALF)
    assert zone.update(make_frame(0, {})) == 0
    assert zone.update(make_frame(1, {1: (100, 100), 2: (900, 100), -1: (200, 200)})) == 2
    assert zone.update(make_frame(2, {2: (400, 100)})) == 1
    zone.update(make_frame(2.5, {1: (100, 100), 2: (400, 100)}))
    assert (zone.dwell, zone.visits) == ({1: 1.5, 2: 0.5}, 0)
    zone.update(make_frame(4, {1: (100, 100)}))
    zone.update(make_frame(5, {1: (100, 100)}))
    assert (zone.dwell, zone.visits, zone.mean_dwell) == ({1: 4}, 1, 0.5)
    zone.update(make_frame(10, {1: (100, 100)}))  # a low frame rate is not an absence
    assert zone.dwell == {1: 9}
    zone.update(make_frame(20, {1: (100, 100)}, gap=10.0))
    assert (zone.dwell, zone.visits, zone.mean_dwell) == ({1: 0}, 2, 4.75)


def test_ended_visits_holds_only_visits_completed_by_last_update():
    zone, both, second = Zone(LEFT_HALF), {1: (100, 100), 2: (200, 100)}, {2: (200, 100)}
    ended_visits = []
    for time, centers, gap in [
        (1, both, 0),
        (2.5, both, 0),
        (4, second, 0),
        (5, second, 0),
        (6, second, 0),
        (9, {}, 3),
    ]:
        zone.update(make_frame(time, centers, gap=gap))
        ended_visits.append(zone.ended_visits)
    assert ended_visits == [(), (), (), (ZoneVisit(1, 1, 1.5),), (), (ZoneVisit(2, 1, 5),)]


def test_state_size_is_bounded():
    zone = Zone(LEFT_HALF)
    for index in range(3000):
        zone.update(make_frame(index, {index: (400, 200), index - 1: (600, 200)}))
    assert zone.count == 1
    assert len(zone._active_visits) < 10


def test_concave_polygon_matches_opencv():
    rng = np.random.default_rng(1)
    star = rng.uniform(0.05, 0.5, 13) * np.exp(2j * np.pi * np.arange(13) / 13)
    vertices, points = 0.5 + np.c_[star.real, star.imag], rng.random((2000, 2)) * (1000, 400)
    heads = make_frame(0, dict(enumerate(points))).heads
    contour = (vertices * (1000, 400)).astype(np.float32)
    expected = [cv2.pointPolygonTest(contour, point, False) > 0 for point in heads.centres.tolist()]
    assert Zone(vertices).contains(heads, (400, 1000)).tolist() == expected
    assert 100 < sum(expected) < 1900


@pytest.mark.parametrize(
    "vertices",
    [LEFT_HALF[::-1], [*LEFT_HALF, (0, 0)], [(0, 0), (0.1, 0), (0.3, 0), (0.5, 0), (0.5, 0), (0.5, 1), (0, 1)]],
    ids=["reversed", "closed", "redundant vertices"],
)
def test_equivalent_polygons_give_same_count(vertices):
    assert Zone(vertices).update(make_frame(0, {1: (100, 100), 2: (400, 300), 3: (600, 200)})) == 2


def test_head_on_common_edge_is_in_exactly_one_zone():
    frame = make_frame(0, dict(enumerate([(500, 200), (0, 0), (1000, 400), (500, 400)])))
    assert Zone(LEFT_HALF).update(frame) + Zone(RIGHT_HALF).update(frame) == 4


@pytest.mark.parametrize(
    ("vertices", "message"),
    [
        ([(0, 0), (1, 1)], "three"),
        ([(0, 0), (0.5, 0.5), (1, 1)], "collinear"),
        ([(0, 0), (1, 0), (0, 1), (1, 1)], "in order"),
        ([], "pairs"),
    ],
)
def test_invalid_polygon_is_rejected(vertices, message):
    with pytest.raises(InputError, match=message):
        Zone(vertices)

from itertools import islice

import numpy as np
import pytest

from edgeheads.evaluation.crossings import derive_crossings
from edgeheads.synthesis.crowd import Traffic, simulate_crowd
from edgeheads.synthesis.textures import create_texture_library

FRAME_SECONDS = 0.1


def simulate(**settings):
    """Return rows of time, track id, x and y for the pedestrians who left within a minute."""
    traffic = Traffic(line_y=0, y_limits=(-3, 3), half_width=1, arrival_rate=0.4, **settings)
    crowd = simulate_crowd(np.random.default_rng(0), create_texture_library(), traffic, FRAME_SECONDS)
    rows = np.array(
        [
            (index * FRAME_SECONDS, pedestrian.track_id, *pedestrian.position)
            for index, pedestrians in enumerate(islice(crowd, 600))
            for pedestrian in pedestrians
        ]
    )
    return rows[~np.isin(rows[:, 1], rows[rows[:, 0] > 59.85, 1])]


def count_crossings_by_track(rows):
    tracks = (rows[rows[:, 1] == track_id] for track_id in np.unique(rows[:, 1]))
    return [len(derive_crossings(track, [(-9, 0), (9, 0)], "door", 0.1)) for track in tracks]


def test_each_pedestrian_crosses_once():
    counts = count_crossings_by_track(simulate())
    assert len(counts) > 20 and set(counts) == {1}


def test_turning_pedestrians_cross_twice_or_never():
    assert set(count_crossings_by_track(simulate(turn_probability=1))) == {0, 2}


@pytest.mark.parametrize(("linger_probability", "is_lingering"), [(0, False), (1, True)])
def test_lingering_pedestrians_stay_near_line(linger_probability, is_lingering):
    rows = simulate(linger_probability=linger_probability)
    seconds_near_line = (np.abs(rows[:, 3]) < 0.8).sum() * FRAME_SECONDS / len(np.unique(rows[:, 1]))
    assert (seconds_near_line > 3) == is_lingering

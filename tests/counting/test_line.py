import numpy as np
import pytest

from edgeheads import InputError, LineCounter
from tests.counting.frames import make_frame

CENTER_LINE = ((0.5, 0), (0.5, 1))


def count_crossings(path, line=CENTER_LINE, track_id=1, **frame_options):
    """Return the in and out totals of one track at 10 fps. None in `path` is a frame without the track."""
    counter = LineCounter(*line)
    for index, point in enumerate(path):
        counter.update(make_frame(index / 10, {} if point is None else {track_id: point}, **frame_options))
    return counter.in_count, counter.out_count


def make_horizontal_path(*xs):
    return [None if x is None else (x, 200) for x in xs]


@pytest.mark.parametrize(
    ("xs", "expected_totals"),
    [
        ([], (0, 0)),
        ([400, 600], (1, 0)),
        ([600, 400], (0, 1)),
        ([400, 500, 500, 600], (1, 0)),
        ([400, 500, 400], (0, 0)),
        (range(400, 600), (1, 0)),
        ([400, None, None, None, 600], (1, 0)),
        ([400, 600, 400, 600, 400], (2, 2)),
        ([400, *[492, 508] * 50, 400], (0, 0)),
        ([400, *[492, 508] * 50, 600], (1, 0)),
        ([492, 508] * 50, (0, 0)),
    ],
)
def test_crossings_are_counted_and_jitter_is_ignored(xs, expected_totals):
    assert count_crossings(make_horizontal_path(*xs)) == expected_totals


def test_hysteresis_margin_scales_with_head_size():
    assert count_crossings(make_horizontal_path(*[470, 530] * 5), size=200) == (0, 0)
    assert count_crossings(make_horizontal_path(400, 600), size=200) == (1, 0)


def test_direction_depends_on_endpoint_order():
    assert count_crossings(make_horizontal_path(400, 600), ((0.5, 1), (0.5, 0))) == (0, 1)
    assert count_crossings([(500, 300), (500, 100)], ((0, 0.5), (1, 0.5))) == (1, 0)


@pytest.mark.parametrize(
    ("path", "expected_totals"),
    [
        ([(400, 50), (600, 50)], (0, 0)),
        ([(400, 350), (600, 350)], (0, 0)),
        ([(400, 200), (400, 50), (600, 50), (600, 200)], (0, 0)),
        ([(400, 200), (400, 50), (600, 50), (600, 200), (400, 200)], (0, 1)),
        ([(400, 50), (600, 350)], (1, 0)),
        ([(400, 200), (502, 200), (502, 20), (600, 20)], (1, 0)),
        ([(400, 20), (502, 20), (502, 200), (600, 200)], (0, 0)),
    ],
)
def test_only_crossings_between_endpoints_are_counted(path, expected_totals):
    assert count_crossings(path, ((0.5, 0.25), (0.5, 0.75))) == expected_totals


def test_totals_are_independent_of_frame_rate():
    xs = 500 + 200 * np.cos(np.linspace(0, 6 * np.pi, 241)) + np.random.default_rng(0).normal(0, 2, 241)
    assert {count_crossings(make_horizontal_path(*xs[::step])) for step in (1, 2, 3, 8)} == {(3, 3)}


def test_untracked_heads_are_not_counted_and_log_one_warning(caplog):
    assert count_crossings(make_horizontal_path(400, 600) * 60, track_id=-1) == (0, 0)
    assert caplog.text.count("no ids") == 1


def test_crossing_does_not_span_outage_or_resolution_change():
    counter = LineCounter(*CENTER_LINE)
    counter.update(make_frame(0, {1: (400, 200)}))
    assert counter.update(make_frame(3, {1: (600, 200)}, gap=3.0)) == []
    assert counter.update(make_frame(3.1, {1: (600, 200)}, shape=(800, 2000))) == []
    assert counter.update(make_frame(3.2, {1: (1200, 200)}, shape=(800, 2000))) == [(1, "in", 3.2)]


@pytest.mark.parametrize(("absence_seconds", "expected_totals"), [(4, (1, 0)), (6, (0, 0)), (11, (0, 0))])
def test_track_reappearing_across_line_is_counted_only_within_timeout(absence_seconds, expected_totals):
    assert count_crossings(make_horizontal_path(400, *[None] * 10 * absence_seconds, 600)) == expected_totals


def test_low_frame_rate_does_not_expire_crossing_state():
    counter = LineCounter(*CENTER_LINE)
    counter.update(make_frame(0, {1: (400, 200)}))
    assert counter.update(make_frame(60, {1: (600, 200)})) == [(1, "in", 60)]


def test_state_size_is_bounded():
    counter = LineCounter(*CENTER_LINE)
    for index in range(3000):
        counter.update(make_frame(index, {index: (400, 200), index - 1: (600, 200)}))
    assert counter.in_count == 2999
    assert len(counter._track_states) < 100


@pytest.mark.parametrize(
    ("start", "end", "message"),
    [
        ((320, 0), (320, 480), "fractions"),
        ((0.5, 0.5), (0.5, 0.5), "different"),
        ((float("nan"), 0), (1, 1), "fractions"),
        (0.5, (1, 1), "pairs"),
    ],
)
def test_invalid_endpoints_are_rejected(start, end, message):
    with pytest.raises(InputError, match=message):
        LineCounter(start, end)

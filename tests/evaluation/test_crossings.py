"""Matching, scoring, derivation and the CSV format of line crossings."""

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from edgeheads.evaluation.crossings import (
    CrossingScore,
    LineCrossing,
    derive_crossings,
    format_crossings,
    match_crossings,
    read_crossings,
    score_crossings,
)
from edgeheads.utils.errors import InputError

HEADER = "time,line,direction\n"


@pytest.fixture
def read_content(tmp_path):
    def write_and_read(content):
        path = tmp_path / "crossings.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_crossings(path)

    return write_and_read


@pytest.mark.parametrize("seed", range(5))
def test_matching_is_maximum_and_one_to_one(seed):
    generator = np.random.default_rng(seed)
    counted, truth = (
        [LineCrossing(time, generator.choice(["a", "b"]), generator.choice(["in", "out"])) for time in times]
        for times in generator.uniform(0, 20, (2, 60))
    )
    is_feasible = np.array([[a[1:] == b[1:] and abs(a.time - b.time) <= 1 for b in truth] for a in counted])
    rows, columns = zip(*match_crossings(counted, truth), strict=True)
    assert is_feasible[rows, columns].all()
    assert len(rows) == len(set(rows)) == len(set(columns))
    assert len(rows) == is_feasible[linear_sum_assignment(is_feasible, maximize=True)].sum()


@pytest.mark.parametrize(("first", "second", "expected_count"), [(2.2, 1.2, 1), (1.2, 2.2, 1), (2.21, 1.2, 0)])
def test_tolerance_includes_exactly_one_second(first, second, expected_count):
    assert len(match_crossings([LineCrossing(first, "a", "in")], [LineCrossing(second, "a", "in")])) == expected_count


def test_score_penalizes_double_counts_and_misses():
    counted, truth = ([LineCrossing(time, "a", "in") for time in times] for times in ([1, 1.2], [1, 5, 9]))
    score = score_crossings(counted, truth)
    assert (score.precision, score.recall, score.f1) == (1 / 2, 1 / 3, 2 / 5)
    assert score + CrossingScore(1, 1, 1) == CrossingScore(2, 3, 4)
    assert score_crossings([], []).f1 == 1


def test_derivation_ignores_jitter_and_passages_beside_the_segment():
    paths = {1: (50, [70, 52, 48, 52, 30, 70]), 2: (50, [70, 48, 70]), 3: (150, [70, 30])}
    tracks = [(time, track_id, x, y) for track_id, (x, ys) in paths.items() for time, y in enumerate(ys)]
    assert derive_crossings(tracks[::-1], [(0, 50), (100, 50)], "a", margin=5) == [(4, "a", "in"), (5, "a", "out")]


def test_names_survive_a_round_trip_and_are_not_formulas(read_content):
    crossings = [LineCrossing(1.25, name, "in") for name in ("=1+1", 'a, "b"; c', "Tür", "'quoted'", "#1")]
    assert "1.25,'=1+1,in\n" in format_crossings(crossings)
    assert read_content(format_crossings(crossings)) == crossings


@pytest.mark.parametrize(
    "content",
    [
        "\ufefftime,line,direction\r\n75.5,door,in\r\n",
        "time,line,direction\r75.5,door,in",
        "sep=;\nTime;Line;Direction\n75,5;door;IN\n;;\n",
        "\ttime\tline\tdirection\n\t75.5\tdoor\tin\n1\t\t\t\n",
        'Monday, front door\n\n# a comment\n Direction , Note, Time (s), LINE\nin , "a, b", 75.5 s, door\n',
        'note,time,line,direction\n"two\nrows",1:15.5,door,in\n',
        f'{HEADER}"0:01:15,5",door,in\n{HEADER}',
    ],
)
def test_typed_and_spreadsheet_files_are_read(read_content, content):
    assert read_content(content) == [(75.5, "door", "in")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "header time,line,direction"),
        ("time,line\n1,door\n", "header time,line,direction"),
        ("time,line,direction,Time\n", "more than one column named 'time'"),
        (HEADER.encode("utf-16"), "save it as UTF-8"),
        (f"{HEADER}\n1,door,up\n", "line 3: direction .* not 'up'"),
        (f"{HEADER}1,door\n", "line 2: direction"),
        (f"{HEADER}1,,in\n", "line 2: the name of the line is empty"),
        (f'{HEADER}"1,234",door,in\n', "ambiguous: write 1234 or 1.234"),
        (f'{HEADER}1,door,in,"unclosed\n2,door,in\n', "line 2: .*quote"),
        *[(f"{HEADER}{time},door,in\n", "line 2: time must be") for time in ("", "nan", "-1", "1:75", "soon")],
    ],
)
def test_invalid_files_name_the_cause(read_content, content, message):
    with pytest.raises(InputError, match=f"crossings.csv.*{message}"):
        read_content(content)

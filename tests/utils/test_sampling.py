import numpy as np

from edgeheads.utils.sampling import TimelineSampler, select_evenly


def sample_times(count, capacity, get_priority):
    created, evicted = [], []
    sampler = TimelineSampler(capacity, evicted.append)
    for time in range(count):
        sampler.add_item(time, get_priority(time), lambda time=time: created.append(time) or time)
        assert len(sampler.items) <= capacity
    assert sorted(evicted + sampler.items) == created
    return sampler.items, created


def test_long_sequence_is_covered_evenly_and_few_items_are_created():
    times, created = sample_times(10_000, 20, lambda time: 0)
    assert len(times) == 20 and np.diff([*times, 10_000]).max() <= 2.1 * 10_000 / 20
    assert len(created) < 300


def test_items_with_higher_priority_are_retained():
    times, _ = sample_times(1000, 10, lambda time: time % 50 == 7)
    assert all(time % 50 == 7 for time in times) and times[-1] - times[0] >= 800


def test_select_evenly_includes_both_ends():
    assert select_evenly(range(101), 3) == [0, 50, 100]
    assert [select_evenly(items, 3) for items in ("", "a", "ab")] == [[], ["a"], ["a", "b"]]

"""The ordered parallel map."""

from edgeheads.utils.concurrency import map_ordered


def test_map_ordered_keeps_order_and_bounds_read_ahead():
    items = iter(range(1000))
    results = map_ordered(str, items, workers=2)
    assert [next(results) for _ in range(3)] == ["0", "1", "2"]
    results.close()
    assert next(items) < 10

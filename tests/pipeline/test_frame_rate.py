"""The warning for a frame rate that is too low for tracking."""

import pytest

from edgeheads.pipeline.frame_rate import LowFrameRateMonitor
from tests.support.scenes import FakeDetector, render_crossing


@pytest.mark.parametrize(("fps", "temporal", "warning_count"), [(1, True, 1), (2, True, 0), (1, False, 0)])
def test_low_frame_rate_is_reported_once(caplog, fps, temporal, warning_count):
    list(FakeDetector().stream(render_crossing(8), fps=fps, temporal=temporal))
    assert caplog.text.count("tracking at") == caplog.text.count(f"tracking at {fps} fps") == warning_count


def test_outage_is_not_low_frame_rate(caplog):
    monitor = LowFrameRateMonitor("camera", is_recording=True)
    for time in (0, 0.1, 60, 60.1, 60.2):
        monitor.add_frame(time)
    assert not caplog.records

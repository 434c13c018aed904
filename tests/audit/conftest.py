import pytest

from edgeheads.audit import audit_recording
from edgeheads.counting import LineCounter
from edgeheads.pipeline.options import StreamOptions
from tests.support.scenes import FakeDetector, render_round_trip


@pytest.fixture
def run_audit(tmp_path):
    """Audit 40 frames at 10 fps. A head at y = 1/3 passes the center rightward at 0.95 s, and leftward at 2.95 s."""

    def run(source=None, names=("door",), fps=10, **arguments):
        lines = [LineCounter((0.5, 0), (0.5, 1), name) for name in names]
        source = render_round_trip() if source is None else source
        return audit_recording(FakeDetector(), source, lines, tmp_path, options=StreamOptions(fps=fps), **arguments)

    return run

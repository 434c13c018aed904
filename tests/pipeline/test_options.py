import subprocess
import sys

import pytest

from edgeheads.pipeline.options import StreamOptions
from edgeheads.utils.errors import InputError


@pytest.mark.parametrize(
    ("name", "value"),
    [("detect_every", 0), ("detect_every", 1.5), ("lookahead", -1), ("lookahead", 11), ("fps", 0), ("fps", "30")],
)
def test_invalid_stream_option_is_named_with_its_value(name, value):
    with pytest.raises(InputError, match=f"^{name} must be .*, not {value!r}$"):
        StreamOptions(**{name: value})


@pytest.mark.parametrize("option", [{"detect_every": 2}, {"lookahead": 0.5}], ids=str)
def test_tracking_options_require_temporal(option):
    StreamOptions(**option)
    with pytest.raises(InputError, match="need the temporal tracker"):
        StreamOptions(temporal=False, **option)


def test_importing_options_loads_no_numerical_library():
    program = "import sys, edgeheads.pipeline.options; print({'numpy', 'cv2', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"

import json
from dataclasses import replace

import pytest

from edgeheads.model.architecture import NANO
from edgeheads.model.manifest import Manifest
from edgeheads.utils.errors import InputError

MANIFEST = Manifest(NANO, ((10.0, 12.0), (24.0, 28.0), (70.0, 80.0)))


def test_manifest_round_trips():
    manifest = replace(MANIFEST, size=960, conf=0.4)
    assert Manifest.from_json(manifest.to_json().encode("utf-8-sig"), "model.json") == manifest


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"format_version": 2}, "newer edgeheads"),
        ({"cnof": 1}, "cnof"),
        ({"anchors": [[1, 2]]}, "1 anchors"),
        ({"conf": 35}, "conf"),
        ({"size": "big"}, "size"),
    ],
)
def test_invalid_manifest_error_gives_origin_and_cause(overrides, cause):
    with pytest.raises(InputError, match=f"custom.json.*{cause}"):
        Manifest.from_json(json.dumps(json.loads(MANIFEST.to_json()) | overrides), "custom.json")

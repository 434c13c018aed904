import math
from dataclasses import FrozenInstanceError

import pytest

from edgeheads import InputError, TemporalConsistency
from edgeheads.model.manifest import Manifest
from edgeheads.temporal import FlowSettings, Lookahead, TrackerConfig
from edgeheads.temporal.config import DEFAULT_CONF
from tests.temporal.scenes import (
    CONF,
    SEAT,
    get_frame_times,
    get_walker_center,
    is_single_head_at,
    make_step,
    run_tracker,
)


def test_default_conf_matches_manifest():
    assert Manifest.temporal_conf == DEFAULT_CONF


def test_config_is_immutable():
    with pytest.raises(FrozenInstanceError):
        TrackerConfig().track_start_score = 0.5


def test_both_apis_use_config():
    config, step = TrackerConfig(min_detection_score=0.95), make_step(0, SEAT)
    assert run_tracker([step])[0] and not run_tracker([step], config)[0]
    assert Lookahead(0, CONF).push(*step, None)[0][1] and not Lookahead(0, CONF, config).push(*step, None)[0][1]


def test_zero_warps_disable_flow():
    zero_flow = FlowSettings(warp_count=0, finest_warp_count=0)
    steps = [make_step(t, get_walker_center(t)) for t in get_frame_times(1, 10)]
    steps = [(image, None if t else detections, t) for image, detections, t in steps]
    assert is_single_head_at(run_tracker(steps)[-1], get_walker_center(0.9), tolerance=2)
    heads = run_tracker(steps, TrackerConfig(patch_flow=zero_flow, camera_flow=zero_flow))[-1]
    assert (heads.centres[:, 0] < get_walker_center(0.3)[0]).all()


def test_patch_and_descriptor_shapes_are_configurable():
    config = TrackerConfig(
        patch_side_pixels=25,
        template_side_pixels=15,
        flow_window_side_pixels=9,
        template_search_radius_pixels=2,
        appearance_row_count=3,
        thumbnail_width_pixels=40,
    )
    steps = (make_step(t, get_walker_center(t), is_missed=t > 1.5) for t in get_frame_times(2, 10))
    assert is_single_head_at(run_tracker(steps, config)[-1], get_walker_center(1.9), tolerance=2)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("size_ema_seconds", 0),
        ("size_ema_seconds", math.nan),
        ("min_detection_score", 0),
        ("track_start_score", 30),
        ("track_start_score", "0.3"),
        ("kalman_fallback_cost", -1),
        ("initial_hit_fraction", 0),
        ("association_neighbor_count", 2.5),
        ("association_neighbor_count", 0),
        ("template_side_pixels", 11),
        ("flow_window_side_pixels", 18),
        ("patch_flow", None),
    ],
)
def test_invalid_value_is_rejected(name, value):
    with pytest.raises(InputError, match=f"{name} must be .*, not {value!r}"):
        TrackerConfig(**{name: value})


def test_config_of_wrong_type_is_rejected():
    with pytest.raises(InputError, match="config must be a TrackerConfig or None, not dict"):
        TemporalConsistency(config={"track_start_score": 0.5})

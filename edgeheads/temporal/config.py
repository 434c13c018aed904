"""Every parameter of the tracker."""

from __future__ import annotations

from dataclasses import dataclass, fields
from numbers import Integral

from edgeheads.kernels.optical_flow import FlowSettings
from edgeheads.temporal.validation import is_finite_number
from edgeheads.utils.errors import InputError

FEED_CONF = 0.03
"""The detector threshold to use for tracking. Low-confidence detections sustain existing tracks."""

DEFAULT_CONF = 0.35
"""The default minimum score of a reported track."""

# The range of a float field follows from the last word of its name. A field in neither group must be positive.
_AT_MOST_ONE = ("_score", "_fraction", "_correlation")
_MAY_BE_ZERO = ("_cost", "_weight", "_exponent", "_fraction", "_correlation", "_gray_levels", "_factor")


@dataclass(frozen=True, kw_only=True)
class TrackerConfig:
    """Parameters of `TemporalConsistency` and `Lookahead`, grouped by the module that reads them.

    A name ends with its unit. A head size is the mean of a box's width and height, so one set of values suits any
    resolution, camera distance and frame rate. `*_ema_seconds` is the time constant of an exponential moving average.
    A cost is a negative log-likelihood. Scores, fractions and correlations are at most 1.

    Raises:
        InputError: If a value has the wrong type or is out of range.
    """

    # Track life cycle (tracker.py, termination.py)
    min_detection_score: float = FEED_CONF
    """Detections below this score are ignored."""
    track_start_score: float = 0.3
    track_start_conf_fraction: float = 0.7
    """An unmatched detection starts a track at `track_start_score`, or at this fraction of `conf` if that is lower."""
    min_interval_seconds: float = 1e-3
    """The lower bound of every time step, because frames can have equal times."""
    max_frame_interval_seconds: float = 3.0
    """A longer interval between two frames ends every track."""
    min_hit_fraction: float = 0.15
    """A track ends when its hit ratio falls to this value."""
    duplicate_track_distance_head_sizes: float = 0.5
    duplicate_track_score_fraction: float = 0.6
    duplicate_track_age_seconds: float = 0.5
    """An undetected track ends when it is this near to a detected one, if its score-weighted age is below this age, and
    that times its mean score is below this fraction of the other's."""
    max_position_std_head_sizes: float = 5.0
    """A track that is not localized ends when the Kalman filter's position uncertainty reaches this value."""

    # Detector observations (observation.py)
    first_observation_interval_seconds: float = 0.1
    """The interval assumed before the first detections of a scene."""
    max_observation_interval_seconds: float = 3.0
    """The most time that one hit or miss represents."""

    # Track history (track_history.py)
    origin_interval_seconds: float = 0.7
    """A newly reported track has its origin at a detection one to two of these intervals earlier, or at its first."""
    arrival_distance_head_sizes: float = 1.5
    """A track that has come this far is no fixture."""

    # Camera motion compensation (camera_motion.py)
    camera_flow: FlowSettings = FlowSettings(min_level_size=6, warp_count=2, finest_warp_count=1, sweep_count=8)
    thumbnail_height_pixels: int = 24
    thumbnail_width_pixels: int = 32
    thumbnail_tap_count: int = 4
    """Samples per thumbnail pixel, along each axis."""
    static_camera_gray_levels: float = 0.7
    static_camera_window_seconds: float = 0.2
    """The camera is static if the median pixel changes by less than `static_camera_gray_levels` within this time."""
    scene_cut_gray_levels: float = 3.0
    scene_cut_correlation: float = 0.5
    """A scene cut has a median change above `scene_cut_gray_levels` and an aligned correlation below this value."""
    illumination_change_fraction: float = 0.08
    """A larger change of the median pixel between two frames is a change of light, which is compensated."""
    residual_motion_ema_seconds: float = 0.5

    # Kalman filter (kalman.py)
    measurement_std_head_sizes: float = 0.1
    """Measurement noise of the center of a high-confidence detection."""
    initial_velocity_std_head_sizes_per_second: float = 3.0
    """About walking speed."""
    velocity_noise_std_head_sizes_per_second: float = 0.41
    """Process noise: the change of velocity in one second."""
    position_noise_std_head_sizes: float = 0.25
    """Process noise: the deviation from the constant-velocity path in one second, as a head bobs."""

    # Template tracking (template_tracking.py)
    patch_flow: FlowSettings = FlowSettings(min_level_size=4, warp_count=2, finest_warp_count=1, sweep_count=6)
    patch_side_head_sizes: float = 2.0
    patch_side_pixels: int = 16
    """The resolution to which the region around a head is resampled. The next three fields are in these pixels."""
    template_side_pixels: int = 10
    """The central part of a patch that holds the head and its outline."""
    flow_window_side_pixels: int = 6
    """The central part of a patch that holds no background, over which the flow is averaged."""
    template_search_radius_pixels: int = 1
    patch_tap_count: int = 2
    """Samples per patch pixel, along each axis."""
    flow_batch_size: int = 64
    """Patches per call of the flow solver: few enough to stay in the CPU cache."""
    min_template_correlation: float = 0.8
    """The normalized cross-correlation that a template match must exceed."""
    template_correction_fraction: float = 0.25
    """The fraction of the best match's offset that is applied, because the search is accurate only to a pixel."""
    template_blend_fraction: float = 0.3
    template_blend_seconds: float = 0.2
    """The template takes `template_blend_fraction` of its content from the frames of this much time."""
    template_reset_score_fraction: float = 0.8
    """A detection with at least this fraction of its track's mean score replaces the template."""
    flow_std_head_sizes: float = 0.25
    flow_gate_sigmas: float = 3.0
    """A position further than this from the Kalman prediction is rejected: the flow has followed another object."""
    min_flow_velocity_window_seconds: float = 0.07
    """The least time over which the flow velocity is averaged, because frames can be timestamped in bursts."""

    # Appearance (appearance.py)
    appearance_row_count: int = 5
    appearance_column_count: int = 2
    appearance_tap_count: int = 3
    """Samples per grid cell, along each axis."""
    appearance_width_head_sizes: float = 0.9
    appearance_height_head_sizes: float = 4.0
    appearance_offset_head_sizes: float = 1.5
    """The distance of the grid's center below the head's center."""
    appearance_ema_seconds: float = 2.0

    # Detection filtering (candidates.py)
    duplicate_neighbor_count: int = 6
    duplicate_overlap_fraction: float = 0.5
    duplicate_score_fraction: float = 0.85
    """A box is a nested duplicate if it has less than this fraction of a neighbor's score, and their intersection
    exceeds `duplicate_overlap_fraction` of the smaller area."""

    # Association (association.py)
    association_neighbor_count: int = 6
    """The nearest detections considered for each track, which keeps the cost linear in a crowd."""
    association_position_std_head_sizes: float = 0.15
    """The expected distance between a localized track and its detection."""
    association_log_size_std: float = 0.15
    association_degrees_of_freedom: float = 12.0
    """Of the heavy-tailed, Student's t-like distribution of position and size errors."""
    appearance_distance_scale: float = 0.5
    """The mean absolute difference of descriptors, in square roots of color levels, that costs 1."""
    max_appearance_cost: float = 6.0
    """The cap allows for a body that is occluded while its head is not."""
    detection_score_cost_weight: float = 2.5
    """Multiplies -log(score): the lower a detection's score, the better it must fit."""
    kalman_fallback_cost: float = 1.0
    """Added when a detection fits the Kalman prediction, but not the position from template tracking."""
    max_association_cost: float = 16.0
    priority_age_offset_seconds: float = 0.1
    priority_max_age_seconds: float = 1.0
    priority_score_exponent: float = 2.0
    """Track priority is min(score-weighted age + offset, max age) × mean score ** exponent."""

    rejoin_distance_head_sizes: float = 1.0
    rejoin_log_size_ratio: float = 0.5
    rejoin_seconds: float = 1.0
    rejoin_score: float = 0.3
    """A detection that would start a track instead continues one that has at least this mean score and was detected
    within `rejoin_seconds`, if it is this near to its predicted or last detected position, and as large."""

    # Box smoothing (box_smoothing.py)
    size_ema_seconds: float = 0.1

    # Track scoring (track_scoring.py)
    score_memory_seconds: float = 4.0
    """The time constant with which past hits and their scores decay."""
    recent_score_ema_seconds: float = 0.25
    recent_score_fraction: float = 0.3
    """The weight of the recent score in the base score."""
    initial_hit_fraction: float = 0.4
    """The hit ratio of a new track, and so the fraction of its first detection's score that it gets."""
    miss_decay_seconds: float = 0.05
    max_miss_decay_fraction: float = 0.6
    """Hits cancel past misses with the time constant `miss_decay_seconds`, and one hit by at most this fraction."""
    localized_miss_fraction: float = 0.5
    """The weight of a miss while the template still matches."""
    measurement_weight_exponent: float = 2.0
    """A detection's weight is min(score / mean score, 1) ** exponent."""

    # Motion rescoring (motion_rescoring.py)
    motion_odds_ratio: float = 3.5
    """Multiplies the odds of a walking track's score. 1 disables motion rescoring."""
    walking_speed_head_sizes_per_second: float = 0.5
    """The speed at which the motion score is 0.5."""
    residual_motion_factor: float = 4.0
    """A track must also exceed the residual background motion by this factor, to rule out parallax."""
    velocity_ema_seconds: float = 0.3
    motion_score_decay_seconds: float = 5.0
    motion_neighbor_count: int = 10
    body_half_width_head_sizes: float = 1.0
    body_bottom_head_sizes: float = 4.0
    """The bounds of an upright body, from its head's center."""
    body_radius_head_sizes: float = 1.9
    """Seen from above, a body extends this far from its head in any direction."""
    body_velocity_tolerance_head_sizes_per_second: float = 1.0
    body_velocity_tolerance_fraction: float = 0.5
    """A body part's velocity is within these two tolerances of its head's, added in quadrature."""
    body_part_gap_fraction: float = 0.25
    """The body part score is 1 when a track's score is below its head's by this fraction."""
    body_part_ema_seconds: float = 1.0
    body_part_weight: float = 3.0
    """The motion weight is 1 - this × the body part score, so 3 divides the odds by `motion_odds_ratio` twice."""
    crowd_radius_head_sizes: float = 4.0
    crowd_density_heads: float = 1.5
    """This many high-confidence heads within the radius halve the rescoring: in a crowd, heads do walk below heads."""

    # Head size by position (head_size_model.py)
    size_evidence_weight: float = 0.6
    """Multiplies the log-likelihood ratio of a track's size, which is added to the log odds of its score."""
    head_log_size_std: float = 0.15
    """The least spread of true heads at one position."""
    clutter_log_size_std: float = 0.5
    """The further spread of torsos, hands, bags and other false positives."""
    max_size_penalty_cost: float = 3.0
    """The limit of the evidence against a size, so that a confident detection of a small child is still reported."""
    size_sample_score: float = 0.55
    size_sample_distance_head_sizes: float = 4.0
    """A track with at least `size_sample_score` gives one independent sample for each such distance that it walks."""
    head_size_memory_samples: float = 300.0

    # Fixtures (fixtures.py)
    fixture_seconds: float = 60.0
    late_fixture_seconds: float = 1800.0
    """The rigid time that makes a fixture of what has been there from the start, and of what appeared later."""
    fixture_memory_seconds: float = 300.0
    """A site is forgotten after this long without a track that looks like it."""
    fixture_radius_head_sizes: float = 0.3
    min_fixture_correlation: float = 0.9
    max_fixture_score: float = 0.65

    # Lookahead (lookahead.py)
    lookahead_weight_decay_seconds: float = 1.0
    """The time constant with which the weight of a later detection decays."""
    lookahead_score_decay_seconds: float = 1.0
    """The time constant with which the score decays when a track is not detected again."""

    def __post_init__(self) -> None:
        for field in fields(self):
            _validate_field(field.name, getattr(self, field.name), field.default)
        for name in ("initial_hit_fraction", "body_part_gap_fraction"):  # divisors
            if getattr(self, name) == 0:
                raise InputError(f"{name} must be above 0, not 0")
        for name in ("template_side_pixels", "flow_window_side_pixels"):
            margin = self.patch_side_pixels - getattr(self, name)
            if margin < 0 or margin % 2:
                raise InputError(
                    f"{name} must be patch_side_pixels ({self.patch_side_pixels}) minus an even number, "
                    f"not {getattr(self, name)}"
                )


def _validate_field(name: str, value: object, default: object) -> None:
    if isinstance(default, FlowSettings):
        is_valid, expected = isinstance(value, FlowSettings), "a FlowSettings"
    elif isinstance(default, int):
        is_valid, expected = isinstance(value, Integral) and int(value) >= 1, "a positive integer"
    else:
        may_be_zero, is_bounded = name.endswith(_MAY_BE_ZERO), name.endswith(_AT_MOST_ONE)
        is_valid = (
            is_finite_number(value) and (value >= 0 if may_be_zero else value > 0) and (value <= 1 or not is_bounded)
        )
        expected = f"a number in {'[' if may_be_zero else '('}0, {'1]' if is_bounded else 'inf)'}"
    if not is_valid:
        raise InputError(f"{name} must be {expected}, not {value!r}")

"""Multi-object tracking of heads: temporally smoothed boxes, scores and IDs from any detector's output on video."""

from edgeheads.kernels.optical_flow import FlowSettings
from edgeheads.temporal.config import FEED_CONF, TrackerConfig
from edgeheads.temporal.consistency import TemporalConsistency, warm_up
from edgeheads.temporal.flow import optical_flow
from edgeheads.temporal.lookahead import Lookahead

__all__ = ["FEED_CONF", "FlowSettings", "Lookahead", "TemporalConsistency", "TrackerConfig", "optical_flow", "warm_up"]

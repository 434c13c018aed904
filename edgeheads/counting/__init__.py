"""Counters that consume tracked detections: line crossings, and zone occupancy and dwell time."""

from edgeheads.counting.line import Crossing, LineCounter
from edgeheads.counting.zone import Zone, ZoneVisit

__all__ = ["Crossing", "LineCounter", "Zone", "ZoneVisit"]

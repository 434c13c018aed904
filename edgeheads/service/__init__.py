"""Unattended counting: cameras from a config, with results to files and to an MQTT broker.

`supervisor` runs one `camera_worker` per camera. A worker passes each frame through its `counters`, and the resulting
`events` go through its `dispatcher` to the `sinks`.
"""

from edgeheads.service.config import Config, load_config, make_config
from edgeheads.service.supervisor import Service

__all__ = ["Config", "Service", "load_config", "make_config"]

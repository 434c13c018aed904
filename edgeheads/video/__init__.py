"""Video input and output.

Input flows `source` (parse) -> `decoder` (decode) -> `recording_reader` or `live_reader` (queue), and comes out as
`DecodedFrame` objects. `reader_factory` selects the reader. Output goes through `writer`.
"""

from edgeheads.video.reader import Status
from edgeheads.video.source import SourceError
from edgeheads.video.writer import VideoWriter

__all__ = ["SourceError", "Status", "VideoWriter"]

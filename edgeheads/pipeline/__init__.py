"""The detector and the stream, which combine video, inference and tracking."""

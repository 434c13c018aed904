"""Box geometry, non-maximum suppression and anchor clustering."""

"""One parser for each label format."""

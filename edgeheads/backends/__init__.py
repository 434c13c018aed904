"""Runtimes that map a batch of network inputs to raw network outputs."""

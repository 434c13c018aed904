"""Code that the benchmarks share. A script run as `python benchmarks/NAME.py` imports it as `support`."""

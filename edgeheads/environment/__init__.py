"""Detection of the platform, the GPU driver and optional dependencies."""

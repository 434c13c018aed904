"""The DR-Net + MDC model family. Only `blocks` and `network`, the reference implementation, need PyTorch."""

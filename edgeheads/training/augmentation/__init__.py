"""Geometric and photometric augmentation on the training device."""

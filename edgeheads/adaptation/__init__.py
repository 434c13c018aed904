"""Adaptation of a model to one camera, without labels. `workflow.adapt_model` is the entry point.

`recording` records a camera, `segments` samples its frames, `pseudo_labels` labels them from tracks, and `fine_tuning`
trains on those labels. Only `fine_tuning` and `workflow` import PyTorch.
"""

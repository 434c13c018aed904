"""Training: `workflow.train_model` turns labeled images into a model directory.

`config`, `recipe`, `dataset`, `lr_scheduler` and `hard_example_mining` import without PyTorch.
"""

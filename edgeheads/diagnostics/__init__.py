"""The system checks of `edgeheads doctor` and the timings of `edgeheads bench`.

Every module here imports without OpenCV and ONNX Runtime, whose absence `doctor` must be able to report.
"""

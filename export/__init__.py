"""ONNX export, INT8 quantization and validation of the exported files."""

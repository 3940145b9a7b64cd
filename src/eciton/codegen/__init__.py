"""Compiles a forecast model to a step program, and renders it as C, Python or ONNX."""

"""Renderers of the step program: C, Python, ONNX and DOT."""

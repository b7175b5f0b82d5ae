"""Turning a pretrained Transformer into an ONNX file whose matrix products run in int8."""

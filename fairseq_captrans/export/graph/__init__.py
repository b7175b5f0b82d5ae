"""A model and its search as one ONNX graph, so that a program in any language only has to run it."""
